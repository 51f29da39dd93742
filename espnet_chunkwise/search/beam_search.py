"""One chunk-synchronous beam search for every joiner, vectorised over utterances and beams."""

import math
from collections.abc import Callable, Sequence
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
_SLOTS_BETWEEN_GPU_CHECKS = 4

type Threshold = float | Literal["auto"] | None


class BeamSearch:
    """Within a chunk, all hypotheses step through the slots together.

    With `eoc_threshold`, a hypothesis advances if its probability of doing so is above the
    threshold, and emits a label otherwise. With None it does both, and the chunk ends when no
    live hypothesis can enter the beam. "auto" takes the joiner's own rule. A beam of one is
    greedy search.

    Asking whether any hypothesis is still live makes the host wait for a GPU. So there it asks
    only every few slots, and every slot computes all rows, in shapes that never change.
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
        self.check_every = 1 if self._initial.score.is_cpu else _SLOTS_BETWEEN_GPU_CHECKS

    @torch.inference_mode()
    def _initial_beams(self) -> Beams:
        state = self.predictor.initial_state()
        zero = state.new_zeros(1, dtype=torch.long)
        predicted, state = self.predictor.step(zero + BLANK_ID, state)
        projected = self.joiner.project(predicted)
        history = zero.new_zeros(1, MAX_UNDECIDED + self.joiner.max_labels, 3).double()
        beams = Beams(zero.float(), zero, zero, history, state, projected)
        if self.scorers:
            states, bonus = self.scorers.extend([None], [BLANK_ID], projected)
            beams = beams._replace(bonus=bonus, scorer_states=np.fromiter(states, object))
        beams = beams.pick(zero.repeat(self.beam_size))
        beams.score[1:] = _NEVER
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
        beam, counts = self.beam_size, [self.joiner.chunk_count(frames) for frames in frame_counts]
        # Longest first, so that utterances leave from the end of the batch as they finish.
        order = sorted(range(len(states)), key=lambda row: -counts[row])
        running = [states[row] for row in order]
        chunks = self.joiner.prepare(encoded if order == sorted(order) else encoded[order])
        beams = Beams.join([state.beams for state in running])
        first_chunks = beams.history.new_tensor([s.chunk for s in running for _ in range(beam)])

        longest = MAX_UNDECIDED  # a bound on the lengths, which saves looking at them
        for index in range(max(counts)):
            size = len(running)
            beams, slots = self.search_chunk(
                beams, chunks[:size, index], first_chunks[: size * beam] + index
            )
            longest += slots - 1
            if longest > MAX_UNDECIDED:
                longest = self._settle_long(running, beams)
            spans = beams.spans(beam) if counts[order[size - 1]] == index + 1 else []
            while running and counts[order[len(running) - 1]] == index + 1:
                state = running.pop()
                own = beams.between(len(running) * beam, (len(running) + 1) * beam)
                # Copied, so that an idle stream does not keep its whole batch alive.
                state.beams = own.copy() if len(states) > 1 else own
                state.open_span = spans[len(running)]
                state.chunk += index + 1
            if 0 < len(running) < size:
                beams = beams.between(0, len(running) * beam)

    def _settle_long(self, states: Sequence[SearchState], beams: Beams) -> int:
        beam = self.beam_size
        beams.length.masked_fill_(beams.score == _NEVER, 0)
        lengths = beams.length.view(-1, beam).amax(1).tolist()
        for row, length in enumerate(lengths):
            if length > MAX_UNDECIDED:
                own = beams.between(row * beam, (row + 1) * beam)
                states[row].record(own.settle(MAX_UNDECIDED // 2))
        return min(max(lengths), MAX_UNDECIDED)

    def search_chunk(self, live: Beams, chunk: Tensor, chunk_index: Tensor) -> tuple[Beams, int]:
        """The beams after one chunk, and the number of slots that it took."""
        rows = torch.arange(len(live.score), device=chunk.device)
        first_rows = rows[:: self.beam_size, None]
        # Those that advance are noted by their scores alone, and gathered once a chunk.
        slots: list[Beams] = []
        advanced: list[Tensor] = []
        for slot in range(self.joiner.max_labels + 1):
            slots.append(live)
            advancing, staying, label_scores = self._decide(live, chunk, slot)
            advanced.append(advancing)
            if slot == self.joiner.max_labels:
                break
            # The model only lowers scores, so what is below a full beam's worst is given up.
            worst = torch.cat(advanced, 1).topk(self.beam_size)[0][:, -1:]
            is_checked = (slot + 1) % self.check_every == 0
            hopeful = staying > worst
            if is_checked and not hopeful.any():
                break
            staying = staying.where(hopeful, _NEVER)
            log_probs = label_scores()
            candidates = _with_bonus(staying.unsqueeze(2) + log_probs, live)
            best, choices = candidates.flatten(1).topk(self.beam_size)
            survives = best > worst
            if is_checked and not survives.any():
                break
            best = best.where(survives, _NEVER)
            live = self._emit(live, best, choices, log_probs, first_rows, rows, chunk_index)
        return _best_advanced(slots, advanced), len(slots)

    def _decide(
        self, live: Beams, chunk: Tensor, slot: int
    ) -> tuple[Tensor, Tensor, Callable[[], Tensor]]:
        """The score of each hypothesis if it advances and if it stays, [utterances, beam]."""
        score = live.score.view(len(chunk), -1)
        projected = live.projected.view(*score.shape, -1)
        advance, label_scores = self.joiner.step(chunk, slot, projected)
        if slot == self.joiner.max_labels or (self.log_threshold is None and self.beam_size > 1):
            return score + advance, score, label_scores
        if self.log_threshold is None:  # greedy: the likelier of the two
            log_probs = label_scores()
            fires = advance >= _with_bonus(log_probs, live).amax(2)
            label_scores = lambda: log_probs  # noqa: E731
        else:
            fires = advance > self.log_threshold
        return (
            (score + advance).where(fires, _NEVER),
            score.masked_fill(fires, _NEVER),
            label_scores,
        )

    def _emit(
        self,
        live: Beams,
        scores: Tensor,
        choices: Tensor,
        log_probs: Tensor,
        first_rows: Tensor,
        rows: Tensor,
        chunk_index: Tensor,
    ) -> Beams:
        """The hypotheses that `choices` name, each a parent and one more label."""
        width = log_probs.size(2)
        shares = log_probs.softmax(2).flatten(1).gather(1, choices).flatten()
        labels = (choices % width + 1).flatten()
        _, identity, length, history, state, projected, bonus, states = live.pick(
            (choices // width + first_rows).flatten()
        )
        history[rows, length] = torch.stack([labels, chunk_index, shares], 1)
        scores = scores.flatten()
        if self.scorers or (self.check_every == 1 and len(first_rows) > 1):
            # In a batch most utterances are through with the chunk before the last one is.
            [real] = (scores > _NEVER).nonzero(as_tuple=True)
            if len(real):
                predicted, state[real] = self.predictor.step(labels[real], state[real])
                projected[real] = self.joiner.project(predicted)
            if self.scorers and bonus is not None and states is not None and len(real):
                places = real.cpu().numpy()
                extended, bonus[real] = self.scorers.extend(
                    states[places].tolist(), labels[real].tolist(), projected[real]
                )
                states[places] = np.fromiter(extended, object)
        else:
            predicted, state = self.predictor.step(labels, state)
            projected = self.joiner.project(predicted)
        identity = labels.add(identity, alpha=_HASH_MULTIPLIER)
        return Beams(scores, identity, length + 1, history, state, projected, bonus, states)


def _with_bonus(scores: Tensor, live: Beams) -> Tensor:
    return scores if live.bonus is None else scores + live.bonus.view_as(scores)


def _best_advanced(slots: Sequence[Beams], advanced: Sequence[Tensor]) -> Beams:
    """The best of all slots' hypotheses, with equal ones summed.

    Of equal ones the likeliest gives its row, and so the chunks of its labels.
    """
    (utterances, beam), everyone = advanced[0].shape, Beams.join(slots)
    scores = torch.cat(list(advanced), 1)
    rows = torch.arange(len(everyone.score), device=scores.device)
    rows = rows.view(len(slots), utterances, beam).transpose(0, 1).flatten(1)
    if beam > 1 and len(slots) > 1:
        identities = everyone.identity[rows]
        groups = torch.searchsorted(identities.sort()[0], identities)
        top = torch.full_like(scores, _NEVER).scatter_reduce_(1, groups, scores, "amax")
        gaps = (scores - top.gather(1, groups)).nan_to_num_(_NEVER)
        rows = torch.zeros_like(rows).scatter_reduce_(1, groups, rows * (gaps == 0), "amax")
        scores = torch.zeros_like(top).scatter_add_(1, groups, gaps.exp_()).log_().add_(top)
    scores, best = scores.topk(beam)
    return everyone.pick(rows.gather(1, best).flatten())._replace(score=scores.flatten())
