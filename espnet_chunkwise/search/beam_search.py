"""One chunk-synchronous beam search for every joiner, vectorised over utterances and beams."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor

from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.errors import require
from espnet_chunkwise.joiners.base import Joiner
from espnet_chunkwise.predictor import LSTMPredictor
from espnet_chunkwise.search.beams import MAX_UNDECIDED, Beams, Hypothesis, Label

_HASH_MULTIPLIER = 6364136223846793005
_NEVER = -math.inf
MAX_BEAM_SIZE = 1024

type Threshold = float | Literal["auto"] | None


@dataclass
class SearchState:
    """One utterance's search between chunks."""

    beams: Beams
    chunk: int = 0
    settled_labels: list[Label] = field(default_factory=list)
    settled_score: float = 0.0

    def nbest(self, count: int) -> list[Hypothesis]:
        return [
            Hypothesis(self.settled_score + score, self.settled_labels + labels)
            for score, labels in self.beams.hypotheses(0, count)
        ]


class BeamSearch:
    """Within a chunk, all hypotheses step through the slots together.

    With `eoc_threshold`, a hypothesis advances if its probability of doing so is above the
    threshold, and emits a label otherwise. With None it does both, and the chunk ends when no
    live hypothesis can enter the beam. "auto" takes the joiner's own rule. A beam of one is
    greedy search.
    """

    def __init__(
        self,
        predictor: LSTMPredictor,
        joiner: Joiner,
        *,
        beam_size: int = 8,
        eoc_threshold: Threshold = "auto",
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
        self._initial = self._initial_beams()

    @torch.inference_mode()
    def _initial_beams(self) -> Beams:
        zeros = self.predictor.embedding.weight.new_zeros(self.beam_size, self.predictor.state_size)
        counts = torch.zeros(self.beam_size, dtype=torch.long, device=zeros.device)
        predicted, state = self.predictor.step(counts + BLANK_ID, zeros)
        score = torch.full_like(counts, _NEVER, dtype=torch.float32)
        score[0] = 0
        history = counts.new_zeros(self.beam_size, MAX_UNDECIDED + self.joiner.max_labels, 2)
        fields = (score, counts, counts, history, state, self.joiner.project(predicted))
        return Beams(*(tensor[None] for tensor in fields))

    def start(self) -> SearchState:
        return SearchState(self._initial)

    def decode(self, encoded: Tensor, frame_counts: Sequence[int]) -> list[SearchState]:
        """Search whole utterances, given as a padded batch of encoder frames."""
        states = [self.start() for _ in frame_counts]
        self.advance(states, encoded, frame_counts)
        return states

    @torch.inference_mode()
    def advance(
        self, states: Sequence[SearchState], encoded: Tensor, frame_counts: Sequence[int]
    ) -> None:
        """Move each state through its next frames, a whole number of chunks."""
        counts = [frames // self.joiner.chunk_frames for frames in frame_counts]
        # Longest first, so that utterances leave from the end of the batch as they finish.
        order = sorted(range(len(states)), key=lambda row: -counts[row])
        running = [states[row] for row in order]
        chunks = self.joiner.prepare(encoded[order])
        beams = Beams.join([state.beams for state in running], 0)
        first_chunks = torch.tensor([state.chunk for state in running], device=encoded.device)

        for index in range(max(counts) + 1):
            while running and counts[order[len(running) - 1]] == index:
                state = running.pop()
                state.beams = Beams(*(tensor[len(running) :].clone() for tensor in beams))
                state.chunk += index
                beams = Beams(*(tensor[: len(running)] for tensor in beams))
            if not running:
                break
            search_chunk = self._greedy_chunk if self.beam_size == 1 else self._beam_chunk
            size = len(running)
            beams = search_chunk(beams, chunks[:size, index], first_chunks[:size] + index)
            if int(beams.length.max()) > MAX_UNDECIDED:
                for row in (beams.length.amax(1) > MAX_UNDECIDED).nonzero().flatten().tolist():
                    score, labels = beams.settle(row)
                    running[row].settled_score += score
                    running[row].settled_labels += labels

    def _greedy_chunk(self, beams: Beams, chunk: Tensor, chunk_index: Tensor) -> Beams:
        live = torch.ones_like(beams.score, dtype=torch.bool)
        for slot in range(self.joiner.max_labels + 1):
            advance, label_scores = self.joiner.step(chunk, slot, beams.projected)
            stays = live & (slot < self.joiner.max_labels)
            if self.log_threshold is not None:
                stays &= advance <= self.log_threshold
            if stays.any():
                best, labels = label_scores().max(-1)
                if self.log_threshold is None:
                    stays &= best > advance
                advance = torch.where(stays, best, advance)
            beams = beams._replace(score=beams.score + advance * live)
            if not stays.any():
                break
            # Copied, because _emit writes in place and a state may share these tensors.
            beams = self._emit(Beams(*map(torch.clone, beams)), labels + 1, stays, chunk_index)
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

            # Scores only fall, so what is below a full beam's worst can never enter it.
            worst = scores.amin(1, keepdim=True)
            if is_last or not (staying > worst).any():
                break
            candidates = staying[..., None] + label_scores()
            best, choices = candidates.flatten(1).topk(beam)
            survives = best > worst
            if not survives.any():
                break
            width = candidates.size(2)
            parents = live.pick(choices // width)
            parents = parents._replace(score=best.masked_fill(~survives, _NEVER))
            live = self._emit(parents, choices % width + 1, survives, chunk_index)

        scores, ranking = scores.sort(dim=1, descending=True, stable=True)
        return Beams.join(slots, 1).pick(places.gather(1, ranking))._replace(score=scores)

    def _emit(self, beams: Beams, labels: Tensor, emits: Tensor, chunk_index: Tensor) -> Beams:
        """Append a label to each hypothesis where `emits` is true, in place."""
        where = rows, _ = emits.nonzero(as_tuple=True)
        labels = labels[where]
        predicted, beams.predictor[where] = self.predictor.step(labels, beams.predictor[where])
        beams.projected[where] = self.joiner.project(predicted)
        beams.history[*where, beams.length[where]] = torch.stack([labels, chunk_index[rows]], 1)
        beams.identity[where] = beams.identity[where] * _HASH_MULTIPLIER + labels
        beams.length.add_(emits)
        return beams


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
