"""Decoding by CTC: alone, for a model without a joiner, and as a second opinion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F

from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.search.beams import Hypothesis, Label


@dataclass
class CtcState:
    """Answers as a SearchState does. Its chunks are frames, and all its labels are final."""

    chunk: int = 0
    last_id: int = BLANK_ID
    settled_labels: list[Label] = field(default_factory=list)
    settled_score: float = 0.0

    def nbest(self) -> list[Hypothesis]:
        return [self.commit()]

    def stable_count(self) -> int:
        return len(self.settled_labels)

    def emission_span(self) -> tuple[int, int] | None:
        labels = self.settled_labels
        return (labels[0].chunk, labels[-1].chunk) if labels else None

    def commit(self) -> Hypothesis:
        return Hypothesis(self.settled_score, self.settled_labels)

    def restarted(self) -> "CtcState":
        return CtcState(self.chunk, self.last_id)


class CtcSearch:
    """The likeliest label of each frame, collapsed. It reads log-probabilities, not frames."""

    def start(self) -> CtcState:
        return CtcState()

    def decode(self, log_probs: Tensor, frame_counts: Sequence[int]) -> list[CtcState]:
        states = [self.start() for _ in frame_counts]
        self.advance(states, log_probs, frame_counts)
        return states

    def advance(
        self, states: Sequence[CtcState], log_probs: Tensor, frame_counts: Sequence[int]
    ) -> None:
        best = (part.tolist() for part in log_probs.max(-1))
        for state, count, scores, path in zip(states, frame_counts, *best, strict=True):
            found = []
            for score, label in zip(scores[:count], path, strict=False):
                if label not in (BLANK_ID, state.last_id):
                    found.append(Label(label, state.chunk, math.exp(score)))
                state.last_id = label
                state.chunk += 1
            state.settled_labels = state.settled_labels + found
            state.settled_score += sum(scores[:count])


def rescored(hypotheses: list[Hypothesis], log_probs: Tensor, weight: float) -> list[Hypothesis]:
    """Mix each score with the CTC log-likelihood under `log_probs`, [frames, V]. Best first."""
    sequences = [hypothesis.yseq for hypothesis in hypotheses]
    losses = F.ctc_loss(
        log_probs[:, None].expand(-1, len(sequences), -1),
        torch.tensor([label for labels in sequences for label in labels], dtype=torch.long),
        [len(log_probs)] * len(sequences),  # type: ignore[arg-type]
        list(map(len, sequences)),  # type: ignore[arg-type]
        reduction="none",
    )
    if losses.isinf().all():  # too few frames for CTC to have an opinion
        return hypotheses
    mixed = [
        hypothesis._replace(score=(1 - weight) * hypothesis.score - weight * loss)
        for hypothesis, loss in zip(hypotheses, losses.tolist(), strict=True)
        if loss < math.inf
    ]
    return sorted(mixed, key=lambda hypothesis: -hypothesis.score)
