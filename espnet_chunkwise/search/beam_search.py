"""One chunk-synchronous beam search for every joiner, vectorised over utterances and beams."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.errors import require
from espnet_chunkwise.joiners.base import Joining
from espnet_chunkwise.predictor import Predicting
from espnet_chunkwise.search.beams import MAX_UNDECIDED, Beams
from espnet_chunkwise.search.scorers import Scorer, Scorers
from espnet_chunkwise.search.state import SearchState

_HASH_MULTIPLIER = 6364136223846793005
_NEVER = -math.inf
MAX_BEAM_SIZE = 1024

type Threshold = float | Literal["auto"] | None


class BeamSearch:
    """Within a chunk, all hypotheses step through the slots together.

    With `eoc_threshold`, a hypothesis advances if its probability of doing so is above the
    threshold, and emits a label otherwise. With None it does both, and the chunk ends when no
    live hypothesis can enter the beam. "auto" takes the joiner's own rule. A beam of one is
    greedy search.
    """

    def __init__(
        self,
        predictor: Predicting,
        joiner: Joining,
        *,
        beam_size: int = 8,
        eoc_threshold: Threshold = "auto",
        scorers: Sequence[Scorer] = (),
    ):
        threshold = joiner.eoc_threshold if eoc_threshold == "auto" else eoc_threshold
        require(
            isinstance(beam_size, int) and 1 <= beam_size <= MAX_BEAM_SIZE,
            f"beam_size must be from 1 to {MAX_BEAM_SIZE}, not {beam_size!r}",
        )
        require(
            threshold is None or (isinstance(threshold, float) and 0 < threshold < 1),
            f"eoc_threshold must be auto, null, or between 0 and 1, not {threshold!r}",
        )
        self.predictor = predictor
        self.joiner = joiner
        self.beam_size = beam_size
        self.log_threshold = None if threshold is None else math.log(threshold)
        self.scorers = Scorers(scorers) if scorers else None
        self._initial = self._initial_beams()

    @torch.inference_mode()
    def _initial_beams(self) -> Beams:
        state = self.predictor.initial_state()
        zero = state.new_zeros(1, 1, dtype=torch.long)
        predicted, state = self.predictor.step(zero[0] + BLANK_ID, state)
        projected = self.joiner.project(predicted)
        history = zero.new_zeros(1, 1, MAX_UNDECIDED + self.joiner.max_labels, 3).double()
        beams = Beams(zero.float(), zero, zero, history, state[None], projected[None])
        if self.scorers:
            states, bonus = self.scorers.extend([None], [BLANK_ID], projected)
            beams = beams._replace(
                bonus=bonus[None], scorer_states=np.fromiter(states, object)[None]
            )
        beams = beams.pick(zero.expand(1, self.beam_size))
        beams.score[0, 1:] = _NEVER
        return beams

    def start(self) -> SearchState:
        return SearchState(self._initial, self._initial, self.scorers)

    def decode(self, encoded: Tensor, frame_counts: Sequence[int]) -> list[SearchState]:
        """Search whole utterances, given as a padded batch of encoder frames."""
        states = [self.start() for _ in frame_counts]
        self.advance(states, encoded, frame_counts)
        return states

    @torch.inference_mode()
    def advance(
        self, states: Sequence[SearchState], encoded: Tensor, frame_counts: Sequence[int]
    ) -> None:
        """Move each state through its next frames, one or more whole chunks."""
        counts = [self.joiner.chunk_count(frames) for frames in frame_counts]
        # Longest first, so that utterances leave from the end of the batch as they finish.
        order = sorted(range(len(states)), key=lambda row: -counts[row])
        running = [states[row] for row in order]
        chunks = self.joiner.prepare(encoded[order])
        beams = Beams.join([state.beams for state in running], 0)
        first_chunks = torch.tensor([state.chunk for state in running], device=encoded.device)

        search_chunk = self._greedy_chunk if self.beam_size == 1 else self._beam_chunk
        for index in range(max(counts)):
            size = len(running)
            beams = search_chunk(beams, chunks[:size, index], first_chunks[:size] + index)
            if int(beams.length.max()) > MAX_UNDECIDED:
                for row in (beams.length.amax(1) > MAX_UNDECIDED).nonzero().flatten().tolist():
                    running[row].record(beams.settle(row, MAX_UNDECIDED // 2))
            while running and counts[order[len(running) - 1]] == index + 1:
                state = running.pop()
                state.beams = beams.rows(len(running), len(running) + 1)
                state.chunk += index + 1
            if 0 < len(running) < size:
                beams = beams.rows(0, len(running))

    def _greedy_chunk(self, beams: Beams, chunk: Tensor, chunk_index: Tensor) -> Beams:
        beams = beams.rows(0, len(chunk))  # a copy, as _emit writes in place
        live = torch.ones_like(beams.score, dtype=torch.bool)
        for slot in range(self.joiner.max_labels + 1):
            gain, label_scores = self.joiner.step(chunk, slot, beams.projected)
            stays = live & (slot < self.joiner.max_labels)
            if self.log_threshold is not None:
                stays &= gain <= self.log_threshold
            if stays.any():
                log_probs = label_scores()
                best, choices = (log_probs if beams.bonus is None else log_probs + beams.bonus).max(
                    -1
                )
                if self.log_threshold is None:
                    stays &= best > gain
                gain = torch.where(stays, best, gain)
            beams.score.add_(gain * live)
            if not stays.any():
                break
            shares = log_probs.softmax(-1).gather(2, choices[..., None])[..., 0]
            self._emit(beams, stays, choices + 1, shares, chunk_index)
            live = stays
        return beams

    def _beam_chunk(self, live: Beams, chunk: Tensor, chunk_index: Tensor) -> Beams:
        beam = self.beam_size
        # The advanced hypotheses are kept as places in the list of every slot's live ones,
        # so that their large tensors are gathered once a chunk.
        slots: list[Beams] = []
        own_places = torch.arange(beam, device=chunk.device).expand_as(live.score)
        for slot in range(self.joiner.max_labels + 1):
            slots.append(live)
            advance, label_scores = self.joiner.step(chunk, slot, live.projected)
            staying, advancing = live.score, live.score + advance
            is_last = slot == self.joiner.max_labels
            if self.log_threshold is not None and not is_last:
                fires = advance > self.log_threshold
                staying = staying.masked_fill(fires, _NEVER)
                advancing = advancing.masked_fill(~fires, _NEVER)
            arrivals = (advancing, live.identity, own_places + slot * beam)
            if slot == 0:
                scores, identities, places = arrivals
            else:
                scores, identities, places = _merge((scores, identities, places), arrivals)

            # The model only lowers scores, so what is below a full beam's worst is given up.
            worst = scores.amin(1, keepdim=True)
            hopeful = staying > worst
            if is_last or not hopeful.any():
                break
            log_probs = label_scores()
            candidates = staying.masked_fill(~hopeful, _NEVER)[..., None] + log_probs
            if live.bonus is not None:
                candidates += live.bonus
            best, choices = candidates.flatten(1).topk(beam)
            survives = best > worst
            if not survives.any():
                break
            width = candidates.size(2)
            live = live.pick(choices // width)._replace(score=best.masked_fill(~survives, _NEVER))
            shares = log_probs.softmax(-1).flatten(1).gather(1, choices)
            self._emit(live, survives, choices % width + 1, shares, chunk_index)

        scores, ranking = scores.sort(dim=1, descending=True, stable=True)
        return Beams.join(slots, 1).pick(places.gather(1, ranking))._replace(score=scores)

    def _emit(
        self, beams: Beams, emits: Tensor, labels: Tensor, shares: Tensor, chunk_index: Tensor
    ) -> None:
        """Append a label to each hypothesis where `emits` is true, in place."""
        where = rows, _ = emits.nonzero(as_tuple=True)
        labels = labels[where]
        predicted, beams.predictor[where] = self.predictor.step(labels, beams.predictor[where])
        beams.projected[where] = projected = self.joiner.project(predicted)
        entry = torch.stack([labels, chunk_index[rows], shares[where].double()], 1)
        beams.history[*where, beams.length[where]] = entry
        beams.identity[where] = beams.identity[where] * _HASH_MULTIPLIER + labels
        beams.length.add_(emits)
        if self.scorers and beams.bonus is not None and beams.scorer_states is not None:
            mask = emits.cpu().numpy()
            before = beams.scorer_states[mask].tolist()
            states, beams.bonus[where] = self.scorers.extend(before, labels.tolist(), projected)
            beams.scorer_states[mask] = np.fromiter(states, object)


type _Advanced = tuple[Tensor, Tensor, Tensor]


def _merge(kept: _Advanced, arrivals: _Advanced) -> _Advanced:
    """The best of two sets of (scores, identities, places), with equal hypotheses summed.

    Neither set holds a hypothesis twice. Of two equal ones the likelier gives its place, and so
    the chunks of its labels.
    """
    scores, identities, places = (torch.cat(pair, 1) for pair in zip(kept, arrivals, strict=True))
    beam = kept[0].size(1)
    same = identities[:, :, None] == identities[:, None]
    twins = scores[:, None].masked_fill(~same, _NEVER)
    is_likeliest = twins.argmax(2) == torch.arange(2 * beam, device=scores.device)
    scores, best = twins.logsumexp(2).masked_fill(~is_likeliest, _NEVER).topk(beam)
    return scores, identities.gather(1, best), places.gather(1, best)
