"""Self-attention over blocks of frames, with rotary positions."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True)
class Layout:
    """Where the frames of one call stand. It is worked out once and shared by all layers."""

    cos: Tensor
    sin: Tensor
    visible: Tensor
    """[batch * blocks, 1, 1, keys]: the keys that a block may attend to."""
    block_frames: int
    real: Tensor | None
    """[batch, frames, 1]: false on padding. None where nothing can look ahead into it."""


def rotations(positions: Tensor, head_size: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Cosines and signed sines, [batch, frames, 1, head_size], for positions [batch, frames]."""
    # float64 keeps the angles exact hours into a stream.
    exponents = torch.arange(0, head_size, 2, dtype=torch.float64, device=positions.device)
    angles = positions[..., None, None] * 10000.0 ** (-exponents / head_size)
    cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
    return torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)


class BlockAttention(nn.Module):
    """Each block attends to itself and to the cached frames before it, in linear time."""

    def __init__(self, size: int, heads: int):
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(size)
        self.query_key = nn.Linear(size, 2 * size)
        self.value = nn.Linear(size, size)
        self.output = nn.Linear(size, size)

    def forward(self, frames: Tensor, layout: Layout, cache: Tensor) -> tuple[Tensor, Tensor]:
        """`cache` is [batch, left_context, 2 * heads, head_size]: keys, then values."""
        batch, length, size = frames.shape
        heads, block, left = self.heads, layout.block_frames, cache.size(1)
        frames = self.norm(frames)
        both = self.query_key(frames).unflatten(-1, (2 * heads, -1))
        swapped = both.roll(size // heads // 2, -1)
        query, key = torch.addcmul(both * layout.cos, swapped, layout.sin).split(heads, 2)
        value = self.value(frames).unflatten(-1, (heads, -1))
        memory = torch.cat([cache, torch.cat([key, value], 2)], 1)

        windows = memory
        if length > block:
            windows = memory.unfold(1, left + block, block).permute(0, 1, 4, 2, 3).flatten(0, 1)
        key, value = windows.transpose(1, 2).split(heads, 1)
        query = query.reshape(-1, block, heads, size // heads).transpose(1, 2)
        attended = _attend(query, key, value, layout.visible)
        attended = attended.transpose(1, 2).reshape(batch, length, size)
        return self.output(attended), memory[:, length:]


def _attend(query: Tensor, key: Tensor, value: Tensor, visible: Tensor) -> Tensor:
    if not (query.is_cpu and torch.is_autocast_enabled("cpu")):
        return F.scaled_dot_product_attention(query, key, value, visible)
    # On small blocks the CPU kernel's backward pass is ten times slower in bfloat16.
    with torch.autocast("cpu", enabled=False):
        return F.scaled_dot_product_attention(query.float(), key.float(), value.float(), visible)
