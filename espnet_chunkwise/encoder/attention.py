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


def rotations(positions: Tensor, heads: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Cosines and signed sines, [batch, frames, 2 * heads, head size], for queries and keys."""
    head_size, dtype = like.size(-1) // heads, like.dtype
    # float64 keeps the angles exact hours into a stream.
    exponents = torch.arange(0, head_size, 2, dtype=torch.float64, device=positions.device)
    angles = positions[..., None, None] * 10000.0 ** (-exponents / head_size)
    cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
    # Repeated, not broadcast: products over one long axis are several times as fast.
    return cos.repeat(1, 1, 2 * heads, 2), torch.cat([-sin, sin], -1).repeat(1, 1, 2 * heads, 1)


class BlockAttention(nn.Module):
    """Each block attends to itself and to the cached frames before it, in linear time."""

    def __init__(self, size: int, heads: int):
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(size)
        self.query_key = nn.Linear(size, 2 * size)
        self.value = nn.Linear(size, size)
        self.attend = Attend()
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

        windows = _windows(memory, left, block) if length > block else memory
        key, value = windows.transpose(1, 2).split(heads, 1)
        query = query.reshape(-1, block, heads, size // heads).transpose(1, 2)
        attended = self.attend(query, key, value, layout.visible)
        attended = attended.transpose(1, 2).reshape(batch, length, size)
        return self.output(attended), memory[:, length:]


def _windows(memory: Tensor, left: int, block: int) -> Tensor:
    """Each block with the frames before it: [batch * blocks, left + block, ...]."""
    if not memory.requires_grad:
        return memory.unfold(1, left + block, block).permute(0, 1, 4, 2, 3).flatten(0, 1)
    # The backward pass of unfold is several times as slow as that of shifted slices.
    earlier = -(-left // block)
    blocks = F.pad(memory, (0, 0, 0, 0, earlier * block - left, 0)).unflatten(1, (-1, block))
    count = blocks.size(1) - earlier
    windows = torch.cat([blocks[:, shift : shift + count] for shift in range(earlier + 1)], 2)
    return windows.flatten(0, 1)[:, earlier * block - left :]


def attention_weights(query: Tensor, key: Tensor, visible: Tensor) -> Tensor:
    hidden = query.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
    return hidden.add(query @ key.mT, alpha=query.size(-1) ** -0.5).softmax(-1)


class Attend(nn.Module):
    """A module of its own, so that a plot can hook its inputs."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor) -> Tensor:
        if query.is_cpu and query.requires_grad:  # the CPU's fused kernel is slow backwards
            return attention_weights(query, key, visible) @ value
        return F.scaled_dot_product_attention(query, key, value, visible)
