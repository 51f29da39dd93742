"""The hypotheses of a batch of utterances, as tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

MAX_UNDECIDED = 128
"""How many of the newest labels the hypotheses of a beam may disagree on. Older ones are
settled, which keeps the cost of a step constant however long the audio is."""


class Label(NamedTuple):
    id: int
    chunk: int
    """The joiner chunk in which it was emitted."""


class Hypothesis(NamedTuple):
    score: float
    """The log-probability, summed over the paths that the search merged."""
    labels: list[Label]

    @property
    def yseq(self) -> list[int]:
        return [label.id for label in self.labels]


class Beams(NamedTuple):
    """Each tensor starts with [utterances, beam]. An empty place has the score -inf."""

    score: Tensor
    identity: Tensor
    """A hash of the labels, by which equal hypotheses find each other."""
    length: Tensor
    history: Tensor
    """[..., width, 2]: the id and the chunk of each label that is not settled yet."""
    predictor: Tensor
    projected: Tensor

    def pick(self, places: Tensor) -> "Beams":
        """Keep the hypotheses at `places`, [utterances, new beam]."""
        utterances, beam = self.score.shape
        offsets = torch.arange(0, utterances * beam, beam, device=places.device)
        flat = (places + offsets[:, None]).flatten()
        return Beams(
            *(
                field.flatten(0, 1).index_select(0, flat).unflatten(0, places.shape)
                for field in self
            )
        )

    @staticmethod
    def join(parts: Sequence["Beams"], dim: int) -> "Beams":
        if len(parts) == 1:
            return parts[0]
        return Beams(*(torch.cat(fields, dim) for fields in zip(*parts, strict=True)))

    def settle(self, row: int) -> Hypothesis:
        """Take the older labels of one utterance's best hypothesis out of the beam, in place.

        Hypotheses that disagree with them are dropped. The best score goes with the labels, so
        that what stays remains small enough for float32.
        """
        score, length, history = self.score[row], self.length[row], self.history[row]
        count = max(int(length[0]) - MAX_UNDECIDED // 2, 0)
        settled = Hypothesis(float(score[0]), [Label(*x) for x in history[0, :count].tolist()])
        agrees = (history[:, :count, 0] == history[0, :count, 0]).all(1)
        keep = agrees & (length >= count) & (length - count <= MAX_UNDECIDED)
        score.copy_((score - settled.score).masked_fill(~keep, -torch.inf))
        length.copy_((length - count) * keep)
        history.copy_(history.roll(-count, 1))
        return settled

    def hypotheses(self, row: int, count: int) -> list[Hypothesis]:
        """The best `count` hypotheses of one utterance, without what was settled."""
        scores, lengths = self.score[row].tolist(), self.length[row].tolist()
        places = [place for place, score in enumerate(scores) if score > -torch.inf][:count]
        return [
            Hypothesis(scores[i], [Label(*x) for x in self.history[row, i, : lengths[i]].tolist()])
            for i in places
        ]
