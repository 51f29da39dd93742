"""What the model asks of an encoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from espnet_chunkwise.errors import require


class Encoded(NamedTuple):
    top: Tensor
    """[batch, frames, size]: what the joiner reads. With full context, padding is zero."""
    intermediate: Tensor
    """The same shape, from the layer where labels still stand at their own frames."""


class EncoderState(NamedTuple):
    """What a stream carries between steps. Each tensor has the batch first."""

    position: Tensor
    attention: Tensor
    convolution: Tensor


class Encoder(nn.Module):
    """Takes features with `factor - 1` earlier frames in front, for a whole number of chunks."""

    size: int
    factor: int
    """Feature frames for each encoder frame."""
    layer_count: int
    intermediate_layer: int
    chunk_frames: int | None = None
    """None is full context, which cannot stream."""
    wants_slot_embedding = True

    def __init__(self) -> None:
        super().__init__()
        self.slot_embedding: nn.Parameter | None = None

    def mark_slots(self, slots: int) -> None:
        """Tell the upper layers each frame's place in the joiner's chunks of `slots` frames."""
        require(
            (self.chunk_frames or slots) % slots == 0,
            f"chunk_size ({self.chunk_frames}) must be a multiple of joiner_conf.chunk_size "
            f"({slots})",
        )
        if self.wants_slot_embedding and slots > 1:
            self.slot_embedding = nn.Parameter(torch.empty(slots, self.size).uniform_(-0.5, 0.5))

    def with_slots(self, frames: Tensor) -> Tensor:
        if self.slot_embedding is None:
            return frames
        by_chunk = frames.unflatten(1, (-1, len(self.slot_embedding)))
        return (by_chunk + self.slot_embedding.to(frames.dtype)).flatten(1, 2)

    def forward(self, features: Tensor, frame_counts: Tensor) -> Encoded:
        """Encode a padded batch. `frame_counts` are in encoder frames."""
        raise NotImplementedError

    def initial_state(self, batch: int) -> EncoderState:
        raise NotImplementedError

    def step(self, features: Tensor, state: EncoderState) -> tuple[Encoded, EncoderState]:
        """Encode the next chunk, or several, of each stream."""
        raise NotImplementedError
