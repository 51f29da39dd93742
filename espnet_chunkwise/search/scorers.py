"""Knowledge from outside the model, added to label scores during the search."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor


class Scorer(Protocol):
    def extend(
        self, states: Sequence[Any], labels: Sequence[int], projected: Tensor
    ) -> tuple[Sequence[Any], Tensor]:
        """Give the states after one more label each, and the bonus for each next one, [n, V - 1].

        A sequence opens with the state None and blank. `projected` is the predictor's output.
        """

    def at_end(self, state: Any) -> float:
        """What to add if the hypothesis ends in this state."""


class Scorers:
    """Several scorers as one, whose state is a tuple of theirs."""

    def __init__(self, scorers: Sequence[Scorer]):
        self.scorers = scorers

    def extend(
        self, states: Sequence[Any], labels: Sequence[int], projected: Tensor
    ) -> tuple[Sequence[Any], Tensor]:
        results = [
            scorer.extend([state and state[index] for state in states], labels, projected)
            for index, scorer in enumerate(self.scorers)
        ]
        bonus = torch.stack([bonus.float().to(projected.device) for _, bonus in results]).sum(0)
        return list(zip(*(own for own, _ in results), strict=True)), bonus

    def at_end(self, state: Any) -> float:
        return sum(scorer.at_end(own) for scorer, own in zip(self.scorers, state, strict=True))
