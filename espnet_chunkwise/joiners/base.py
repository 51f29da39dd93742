"""The one question that every head answers.

In this chunk, at this slot, after these labels: how likely is it to advance, and how likely is
each label?
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from torch import Tensor, nn


class Targets(NamedTuple):
    labels: Tensor
    """[batch, U], padded with blank."""
    label_counts: Tensor
    chunk_counts: Tensor
    label_chunks: Tensor | None = None
    """[batch, U]: each label's chunk, for heads that have `targets`."""


class Decision(NamedTuple):
    advance: Tensor
    """[batch, hypotheses]: the log-probability of moving to the next chunk."""
    labels: Callable[[], Tensor]
    """Gives [batch, hypotheses, V - 1], the log-probability of staying and emitting each id from
    1 on. It is a function so that the search can leave it uncomputed."""


class Joining(ABC):
    """What the search asks of a head, whether torch or onnxruntime runs it."""

    chunk_frames: int
    max_labels: int
    """The most labels that the search may emit in one chunk."""
    eoc_threshold: float | None = None
    """The search rule that the decoding option `auto` stands for."""

    def chunk_count(self, frames: int) -> int:
        return frames // self.chunk_frames

    @abstractmethod
    def prepare(self, encoded: Tensor) -> Tensor:
        """[batch, N * chunk_frames, size] -> [batch, N, ...]: the work done once a chunk."""

    @abstractmethod
    def project(self, predicted: Tensor) -> Tensor:
        """[..., predictor size] -> [..., any size]: the work done once a label."""

    @abstractmethod
    def step(self, chunk: Tensor, slot: int, projected: Tensor) -> Decision:
        """Join one prepared chunk [batch, ...] with hypotheses [batch, hypotheses, size]."""


class Joiner(nn.Module, Joining):
    """Constructors take the encoder's size, the predictor's size and the vocabulary's size."""

    targets: str = "none"
    """Where `Targets.label_chunks` come from: word_times, the model's own ctc head, or none."""
    moves_labels: ClassVar[bool] = False
    """Whether the encoder's top layers must move labels away from their frames."""
    needs_full_context: ClassVar[bool] = False

    def room(self, frames: int) -> float:
        """The most labels that the loss can place in so many frames."""
        return math.inf

    @abstractmethod
    def loss(self, encoded: Tensor, predicted: Tensor, targets: Targets) -> Tensor:
        """The negative log-likelihood of each utterance, [batch]."""


def at_least_float32(values: Tensor) -> Tensor:
    return values.float() if values.itemsize < 4 else values
