"""One Conformer layer, with LayerNorm where the original has BatchNorm."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from espnet_chunkwise.encoder.attention import BlockAttention, Layout

_LEAST_TO_RECOMPUTE = 1024


class Convolution(nn.Module):
    def __init__(self, size: int, kernel_size: int):
        super().__init__()
        self.norm = nn.LayerNorm(size)
        self.expand = nn.Linear(size, 2 * size)
        self.depthwise = nn.Conv2d(size, size, (kernel_size, 1), groups=size)
        self.depthwise_norm = nn.LayerNorm(size)
        self.output = nn.Linear(size, size)

    def forward(self, frames: Tensor, layout: Layout, cache: Tensor) -> tuple[Tensor, Tensor]:
        """`cache` holds the frames before these; what the kernel needs beyond is look-ahead."""
        length = frames.size(1)
        gated = F.glu(self.expand(self.norm(frames)))
        if layout.real is not None:
            ahead = self.depthwise.kernel_size[0] - 1 - cache.size(1)
            gated = F.pad(gated * layout.real, (0, 0, 0, ahead))
        padded = torch.cat([cache, gated], 1)
        # As a channels-last image the frames need no transposed copy.
        mixed = self.depthwise(padded.unsqueeze(2).permute(0, 3, 1, 2))
        mixed = mixed.permute(0, 2, 3, 1).squeeze(2)
        output = self.output(F.silu(self.depthwise_norm(mixed)))
        return output, padded[:, length : length + cache.size(1)]


class FeedForward(nn.Sequential):
    def __init__(self, size: int, hidden_size: int):
        layers = nn.Linear(size, hidden_size), nn.SiLU(), nn.Linear(hidden_size, size)
        super().__init__(nn.LayerNorm(size), *layers)

    def forward(self, frames: Tensor) -> Tensor:
        norm, expand, activation, output = self
        hidden = expand(norm(frames))
        if not hidden.requires_grad or hidden.size(-1) < _LEAST_TO_RECOMPUTE:
            return output(activation(hidden))
        # The activation is a fifth of a layer's memory. Only it is computed again, as the
        # recomputation stops before the product.
        return checkpoint(
            lambda x: output(activation(x)), hidden, use_reentrant=False, preserve_rng_state=False
        )


class ConformerBlock(nn.Module):
    def __init__(self, size: int, heads: int, hidden_size: int, kernel_size: int, dropout: float):
        super().__init__()
        self.first_feed_forward = FeedForward(size, hidden_size)
        self.attention = BlockAttention(size, heads)
        self.convolution = Convolution(size, kernel_size)
        self.second_feed_forward = FeedForward(size, hidden_size)
        self.norm = nn.LayerNorm(size)
        self.dropout_rate = dropout

    def _add(self, frames: Tensor, update: Tensor, scale: float = 1.0) -> Tensor:
        if self.training:
            update = F.dropout(update, self.dropout_rate)
        return frames.add(update, alpha=scale)

    def forward(
        self, frames: Tensor, layout: Layout, attention_cache: Tensor, convolution_cache: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        frames = self._add(frames, self.first_feed_forward(frames), 0.5)
        update, attention_cache = self.attention(frames, layout, attention_cache)
        frames = self._add(frames, update)
        update, convolution_cache = self.convolution(frames, layout, convolution_cache)
        frames = self._add(frames, update)
        frames = self._add(frames, self.second_feed_forward(frames), 0.5)
        return self.norm(frames), attention_cache, convolution_cache
