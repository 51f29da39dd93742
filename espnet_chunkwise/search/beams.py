"""The hypotheses of a batch of utterances, as tensors."""

from collections.abc import Callable, Sequence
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
    """Each field starts with [utterances, beam], best first. An empty place scores -inf."""

    score: Tensor
    identity: Tensor
    """A hash of the labels, by which equal hypotheses find each other."""
    length: Tensor
    history: Tensor
    """[..., width, 3] in float64: the Label fields of each label that is not settled yet."""
    predictor: Tensor
    projected: Tensor
    bonus: Tensor | None = None
    """[..., V - 1]: what the scorers add for each next label."""
    scorer_states: np.ndarray | None = None
    """Python objects, as ESPnet's language models keep their states."""

    def _map(
        self, on_tensor: Callable[[Tensor], Tensor], on_objects: Callable[[np.ndarray], np.ndarray]
    ) -> "Beams":
        fields: list[Any] = [
            None if f is None else on_tensor(f) if isinstance(f, Tensor) else on_objects(f)
            for f in self
        ]
        return Beams(*fields)

    def pick(self, places: Tensor) -> "Beams":
        """A copy with the hypotheses at `places`, [utterances, new beam]."""
        utterances, beam = self.score.shape
        offsets = torch.arange(0, utterances * beam, beam, device=places.device)
        flat = (places + offsets[:, None]).flatten()
        return self._map(
            lambda field: field.flatten(0, 1).index_select(0, flat).unflatten(0, places.shape),
            lambda field: np.take_along_axis(field, places.cpu().numpy(), 1),
        )

    def rows(self, start: int, stop: int) -> "Beams":
        """A copy of some utterances' beams."""
        return self._map(lambda f: f[start:stop].clone(), lambda f: f[start:stop].copy())

    @staticmethod
    def join(parts: Sequence["Beams"], dim: int) -> "Beams":
        if len(parts) == 1:
            return parts[0]
        fields: list[Any] = [
            torch.cat(f, dim) if isinstance(f[0], Tensor) else np.concatenate(f, dim)
            for f in zip(*parts, strict=True)
            if f[0] is not None
        ]
        return Beams(*fields)

    def settle(self, row: int, undecided: int) -> Hypothesis:
        """Take all but the last `undecided` labels of an utterance's best hypothesis out, in place.

        Hypotheses that disagree with them are dropped. The best score goes with the labels, so
        that what stays remains small enough for float32.
        """
        score, length, history = self.score[row], self.length[row], self.history[row]
        count = max(int(length[0]) - undecided, 0)
        settled = Hypothesis(float(score[0]), _labels(history[0, :count]))
        agrees = (history[:, :count, 0] == history[0, :count, 0]).all(1)
        keep = agrees & (length >= count) & (length - count <= 2 * undecided)
        score.copy_((score - settled.score).masked_fill(~keep, -torch.inf))
        length.copy_((length - count) * keep)
        history.copy_(history.roll(-count, 1))
        return settled

    def hypotheses(self) -> list[Hypothesis]:
        """The hypotheses of the first utterance, by place, without what was settled."""
        places = zip(self.score[0].tolist(), self.length[0].tolist(), self.history[0], strict=True)
        return [Hypothesis(score, _labels(history[:length])) for score, length, history in places]
