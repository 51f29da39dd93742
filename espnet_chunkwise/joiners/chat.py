"""The Chunk-wise Attention Transducer (Xu, Bataev, Bartley and Balam, ICASSP 2026)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from espnet_chunkwise.errors import require
from espnet_chunkwise.joiners.lattice import LatticeJoiner


class ChatJoiner(LatticeJoiner):
    """The predictor attends over the frames of a chunk."""

    def __init__(
        self,
        encoder_size: int,
        predictor_size: int,
        vocab_size: int,
        *,
        chunk_size: int = 15,
        attention_heads: int = 4,
        max_labels: int | None = None,
    ):
        super().__init__()
        require(chunk_size > 0 and max_labels != 0, "chunk_size and max_labels must be positive")
        require(
            attention_heads > 0 and predictor_size % attention_heads == 0,
            f"attention_heads ({attention_heads}) must divide the predictor's hidden_size "
            f"({predictor_size})",
        )
        self.chunk_frames = chunk_size
        self.max_labels = max_labels or 2 * chunk_size
        self.heads = attention_heads
        self.query = nn.Linear(predictor_size, predictor_size, bias=False)
        self.key_value = nn.Linear(encoder_size, 2 * predictor_size, bias=False)
        self.output = nn.Linear(predictor_size, vocab_size)

    def prepare(self, encoded: Tensor) -> Tensor:
        """Keys, then values: [batch, N, 2 * heads, chunk_frames + 1, head size]."""
        chunks = self.key_value(encoded).unflatten(1, (-1, self.chunk_frames))
        # The all-zero frame that blank attends to; without a bias it projects to zeros.
        chunks = F.pad(chunks, (0, 0, 0, 1))
        return chunks.unflatten(-1, (2 * self.heads, -1)).transpose(2, 3).contiguous()

    def project(self, predicted: Tensor) -> Tensor:
        query = self.query(predicted) * (predicted.size(-1) // self.heads) ** -0.5
        return torch.cat([query, predicted], -1)

    def attention(self, chunks: Tensor, projected: Tensor) -> Tensor:
        """[batch, N, heads, histories, chunk_frames + 1]"""
        query = projected[:, None].chunk(2, -1)[0].unflatten(-1, (self.heads, -1)).transpose(2, 3)
        return (query @ chunks[:, :, : self.heads].mT).softmax(-1)

    def logits(self, chunks: Tensor, projected: Tensor) -> Tensor:
        context = self.attention(chunks, projected) @ chunks[:, :, self.heads :]
        predicted = projected[:, None].chunk(2, -1)[1]
        return self.output((context.transpose(2, 3).flatten(3) + predicted).relu_())
