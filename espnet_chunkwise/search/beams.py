"""The hypotheses of a batch of utterances, as tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

MAX_UNDECIDED = 128
"""How many of the newest labels the hypotheses of a beam may disagree on. Older ones are
settled, which keeps the cost of a step constant however long the audio is."""


class Label(NamedTuple):
    id: int
    chunk: int
    """The joiner chunk in which it was emitted."""
    probability: float
    """Its probability among the labels, given that one was emitted there."""


class Hypothesis(NamedTuple):
    score: float
    """The log-probability, summed over the paths that the search merged, plus any scorer's."""
    labels: list[Label]

    @property
    def yseq(self) -> list[int]:
        return [label.id for label in self.labels]


def _labels(history: Tensor) -> list[Label]:
    return [Label(int(label), int(chunk), share) for label, chunk, share in history.tolist()]


class Beams(NamedTuple):
    """Each field has a row for each hypothesis: one utterance's beam after another, best first.

    An empty place scores -inf, and its other fields mean nothing.
    """

    score: Tensor
    identity: Tensor
    """A hash of the labels, by which equal hypotheses find each other."""
    length: Tensor
    history: Tensor
    """[rows, width, 3] in float64: the Label fields of each label that is not settled yet."""
    predictor: Tensor
    projected: Tensor
    bonus: Tensor | None = None
    """[rows, V - 1]: what the scorers add for each next label."""
    scorer_states: np.ndarray | None = None
    """Python objects, as ESPnet's language models keep their states."""

    def pick(self, rows: Tensor) -> "Beams":
        """A copy of these rows."""
        states = None if self.scorer_states is None else self.scorer_states[rows.cpu().numpy()]
        fields: list[Any] = [None if f is None else f.index_select(0, rows) for f in self[:-1]]
        fields.append(states)
        return Beams(*fields)

    def between(self, start: int, stop: int) -> "Beams":
        """A view of these rows."""
        fields: list[Any] = [None if field is None else field[start:stop] for field in self]
        return Beams(*fields)

    def copy(self) -> "Beams":
        return self.pick(torch.arange(len(self.score), device=self.score.device))

    @staticmethod
    def join(parts: Sequence["Beams"]) -> "Beams":
        if len(parts) == 1:
            return parts[0]
        fields: list[Any] = [
            torch.cat(f) if isinstance(f[0], Tensor) else np.concatenate(f)
            for f in zip(*parts, strict=True)
            if f[0] is not None
        ]
        return Beams(*fields)

    def settle(self, undecided: int) -> Hypothesis:
        """Take all but the last `undecided` labels of one beam's best hypothesis out, in place.

        Hypotheses that disagree with them are dropped. The best score goes with the labels, so
        that what stays remains small enough for float32.
        """
        score, length, history = self.score, self.length, self.history
        count = max(int(length[0]) - undecided, 0)
        settled = Hypothesis(float(score[0]), _labels(history[0, :count]))
        agrees = (history[:, :count, 0] == history[0, :count, 0]).all(1)
        keep = agrees & (length >= count) & (length - count <= 2 * undecided)
        score.copy_((score - settled.score).masked_fill(~keep, -torch.inf))
        length.copy_((length - count) * keep)
        history.copy_(history.roll(-count, 1))
        return settled

    def spans(self, beam: int) -> list[list[int]]:
        """For each beam's best row, the chunks of its first and last label, in one transfer."""
        length, chunks = self.length[::beam, None], self.history[::beam, :, 1]
        ends = torch.cat([length, chunks[:, :1], chunks.gather(1, (length - 1).clamp(min=0))], 1)
        return [span if count else [] for count, *span in ends.long().tolist()]

    def hypotheses(self) -> list[Hypothesis]:
        """By row, without what was settled."""
        rows = zip(self.score.tolist(), self.length.tolist(), self.history.cpu(), strict=True)
        return [Hypothesis(score, _labels(history[:length])) for score, length, history in rows]
