"""The Conformer and FastConformer, streaming or with full context."""

import torch
from torch import Tensor, nn

from espnet_chunkwise.encoder.attention import Layout, rotations
from espnet_chunkwise.encoder.base import Encoded, Encoder, EncoderState
from espnet_chunkwise.encoder.block import ConformerBlock
from espnet_chunkwise.encoder.subsampling import Stacking, Subsampling
from espnet_chunkwise.errors import require


class ConformerEncoder(Encoder):
    """`forward` and `step` run the same layers, and give the same numbers.

    `chunk_size: null` selects full context and centred convolutions.
    """

    def __init__(
        self,
        input_size: int,
        *,
        output_size: int = 512,
        attention_heads: int = 8,
        linear_units: int = 2048,
        num_blocks: int = 17,
        cnn_module_kernel: int = 15,
        subsampling: int = 4,
        subsampling_channels: int = 256,
        chunk_size: int | None = 15,
        left_context: int = 15,
        intermediate_layer: int | None = None,
        slot_embedding: bool = True,
        dropout_rate: float = 0.1,
    ):
        super().__init__()
        sizes = (output_size, attention_heads, linear_units, num_blocks, subsampling_channels)
        require(min(sizes) > 0 and chunk_size != 0, "sizes and counts must be positive")
        require(
            output_size % (2 * attention_heads) == 0,
            f"output_size ({output_size}) must be a multiple of twice attention_heads "
            f"({attention_heads})",
        )
        require(cnn_module_kernel % 2 == 1, f"cnn_module_kernel ({cnn_module_kernel}) must be odd")
        self.intermediate_layer = (
            (num_blocks + 1) // 2 if intermediate_layer is None else intermediate_layer
        )
        require(
            1 <= self.intermediate_layer <= num_blocks,
            f"intermediate_layer ({intermediate_layer}) must be from 1 to {num_blocks}",
        )
        self.size, self.factor, self.layer_count = output_size, subsampling, num_blocks
        self.heads = attention_heads
        self.chunk_frames = chunk_size
        self.left_context = left_context if chunk_size else 0
        self.convolution_context = (cnn_module_kernel - 1) // (1 if chunk_size else 2)
        require(subsampling in (1, 2, 4, 8), f"subsampling must be 1, 2, 4 or 8, not {subsampling}")
        self.subsampling = (
            Stacking(input_size, output_size, subsampling)
            if subsampling < 4
            else Subsampling(input_size, output_size, subsampling, subsampling_channels)
        )
        self.blocks = nn.ModuleList(
            ConformerBlock(output_size, self.heads, linear_units, cnn_module_kernel, dropout_rate)
            for _ in range(num_blocks)
        )
        self.wants_slot_embedding = slot_embedding

    def initial_state(self, batch: int) -> EncoderState:
        like, layers = next(self.parameters()), len(self.blocks)
        head_shape = (2 * self.heads, self.size // self.heads)
        return EncoderState(
            position=like.new_zeros(batch, dtype=torch.long),
            attention=like.new_zeros(batch, layers, self.left_context, *head_shape),
            convolution=like.new_zeros(batch, layers, self.convolution_context, self.size),
        )

    def forward(self, features: Tensor, frame_counts: Tensor) -> Encoded:
        state = self.initial_state(len(features))
        if self.chunk_frames:
            # Padding starts at a chunk boundary, and no frame sees past its chunk.
            return self.step(features, state)[0]
        frames = self.subsampling(features)
        positions = torch.arange(frames.size(1), device=frames.device)[None]
        real = positions < frame_counts[:, None]
        cos, sin = rotations(positions, self.heads, frames)
        layout = Layout(cos, sin, real[:, None, None], frames.size(1), real[..., None])
        top, intermediate = self._run_blocks(frames, layout, state)[0]
        return Encoded(top * real[..., None], intermediate)

    def step(self, features: Tensor, state: EncoderState) -> tuple[Encoded, EncoderState]:
        assert self.chunk_frames, "an encoder with full context cannot stream"
        frames = self.subsampling(features)
        offsets = torch.arange(frames.size(1), device=frames.device)
        positions = state.position[:, None] + offsets
        window = torch.arange(-self.left_context, self.chunk_frames, device=frames.device)
        visible = positions[:, :: self.chunk_frames].reshape(-1, 1, 1, 1) + window >= 0
        cos, sin = rotations(positions, self.heads, frames)
        return self._run_blocks(frames, Layout(cos, sin, visible, self.chunk_frames, None), state)

    def _run_blocks(
        self, frames: Tensor, layout: Layout, state: EncoderState
    ) -> tuple[Encoded, EncoderState]:
        attention = list(state.attention.to(frames.dtype).unbind(1))
        convolution = list(state.convolution.to(frames.dtype).unbind(1))
        for index, block in enumerate(self.blocks):
            frames, attention[index], convolution[index] = block(
                frames, layout, attention[index], convolution[index]
            )
            if index + 1 == self.intermediate_layer:
                intermediate, frames = frames, self.with_slots(frames)
        position = state.position + frames.size(1)
        state = EncoderState(position, torch.stack(attention, 1), torch.stack(convolution, 1))
        return Encoded(frames, intermediate), state
