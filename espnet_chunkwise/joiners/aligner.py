"""The Chunkwise Aligner (Teo, Moriya and Mimura, arXiv 2605.11422)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from espnet_chunkwise.errors import require
from espnet_chunkwise.joiners.base import Decision, Joiner, Targets, at_least_float32


class ChunkwiseAligner(Joiner):
    """Frame s of a chunk makes its s-th decision: a label, or the end of the chunk (EOC)."""

    needs_times = True
    eoc_threshold = 0.5

    def __init__(
        self,
        encoder_size: int,
        predictor_size: int,
        vocab_size: int,
        *,
        chunk_size: int = 15,
        joint_size: int = 640,
        label_smoothing: float = 0.0,
    ):
        super().__init__()
        require(chunk_size >= 2, f"chunk_size must be at least 2, not {chunk_size}")
        self.chunk_frames = chunk_size
        self.max_labels = chunk_size - 1
        self.label_smoothing = label_smoothing
        self.from_encoder = nn.Linear(encoder_size, joint_size)
        self.from_predictor = nn.Linear(predictor_size, joint_size, bias=False)
        self.label_output = nn.Linear(joint_size, vocab_size - 1)
        self.eoc_output = nn.Linear(joint_size, 1)

    def prepare(self, encoded: Tensor) -> Tensor:
        return self.from_encoder(encoded).unflatten(1, (-1, self.chunk_frames))

    def project(self, predicted: Tensor) -> Tensor:
        return self.from_predictor(predicted)

    def step(self, chunk: Tensor, slot: int, projected: Tensor) -> Decision:
        # A slot is a one-element tensor while an ONNX graph is traced.
        hidden = (chunk[:, slot].reshape(-1, 1, chunk.size(2)) + projected).tanh()
        eoc = at_least_float32(self.eoc_output(hidden))

        def labels() -> Tensor:
            return at_least_float32(self.label_output(hidden)).log_softmax(-1) + F.logsigmoid(-eoc)

        return Decision(F.logsigmoid(eoc).squeeze(-1), labels)

    def loss(self, encoded: Tensor, predicted: Tensor, targets: Targets) -> Tensor:
        """Cross-entropy along the one given path: U + N joiner evaluations."""
        assert targets.label_chunks is not None
        label_count, chunk_count = targets.labels.size(1), encoded.size(1) // self.chunk_frames
        label_index = torch.arange(label_count, device=encoded.device)
        chunk_index = torch.arange(chunk_count, device=encoded.device)
        real_label = label_index < targets.label_counts[:, None]
        real_chunk = chunk_index < targets.chunk_counts[:, None]

        label_chunks = targets.label_chunks * real_label
        in_chunk = torch.zeros_like(real_chunk, dtype=torch.long)
        in_chunk.scatter_add_(1, label_chunks, real_label.long())
        labels_so_far = in_chunk.cumsum(1)
        label_slots = (
            label_index - (labels_so_far - in_chunk).gather(1, label_chunks)
        ) * real_label

        # The first U columns emit the labels, and the last N end the chunks.
        frames = torch.cat(
            [
                label_chunks * self.chunk_frames + label_slots,
                chunk_index * self.chunk_frames + in_chunk,
            ],
            1,
        )
        projected = self.project(predicted)
        history = torch.cat([projected[:, :-1], _rows(projected, labels_so_far)], 1)
        hidden = (self.from_encoder(_rows(encoded, frames)) + history).tanh()

        eoc = at_least_float32(self.eoc_output(hidden)).squeeze(-1)
        logits = at_least_float32(self.label_output(hidden[:, :label_count]))
        label_loss = F.cross_entropy(
            logits.flatten(0, 1),
            (targets.labels - 1).clamp(min=0).flatten(),
            reduction="none",
            label_smoothing=self.label_smoothing,
        ).view_as(real_label) - F.logsigmoid(-eoc[:, :label_count])
        end_loss = -F.logsigmoid(eoc[:, label_count:])
        return (label_loss * real_label).sum(1) + (end_loss * real_chunk).sum(1)


def _rows(values: Tensor, indices: Tensor) -> Tensor:
    return values.gather(1, indices[..., None].expand(-1, -1, values.size(2)))
