"""The Chunkwise Aligner (Teo, Moriya and Mimura, arXiv 2605.11422)."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from espnet_chunkwise.errors import require
from espnet_chunkwise.joiners.assignments import IMPOSSIBLE, assignment_sum, open_cells
from espnet_chunkwise.joiners.base import Decision, Joiner, Targets, at_least_float32


class ChunkwiseAligner(Joiner):
    """Frame s of a chunk makes its s-th decision: a label, or the end of the chunk (EOC).

    The loss sums over the ways to deal the labels into chunks that keep each label within `band`
    chunks of its target. A band of zero is the paper's loss; without targets, every way counts.
    """

    moves_labels = True

    def __init__(
        self,
        encoder_size: int,
        predictor_size: int,
        vocab_size: int,
        *,
        chunk_size: int = 15,
        joint_size: int = 640,
        label_smoothing: float = 0.0,
        targets: Literal["word_times", "ctc", "none"] = "word_times",
        band: int | None = None,
        max_labels: int | None = None,
        late_penalty: float = 0.0,
        eoc_threshold: float | None = None,
    ):
        super().__init__()
        require(chunk_size >= 2, f"chunk_size must be at least 2, not {chunk_size}")
        self.chunk_frames = chunk_size
        self.max_labels = chunk_size - 1 if max_labels is None else max_labels
        require(0 < self.max_labels < chunk_size, f"max_labels must be from 1 to {chunk_size - 1}")
        require(band is None or targets != "none", "a band needs targets to lie around")
        self.targets = targets
        self.band = {"word_times": 0, "ctc": 1}.get(targets) if band is None else band
        require(not late_penalty or self.band != 0, "late_penalty needs a band above 0")
        require(
            eoc_threshold is None or 0 < eoc_threshold < 1, "eoc_threshold must be between 0 and 1"
        )
        self.eoc_threshold = eoc_threshold
        self.late_penalty = late_penalty
        self.label_smoothing = label_smoothing
        self.from_encoder = nn.Linear(encoder_size, joint_size)
        self.from_predictor = nn.Linear(predictor_size, joint_size, bias=False)
        self.label_output = nn.Linear(joint_size, vocab_size - 1)
        self.eoc_output = nn.Linear(joint_size, 1)

    def room(self, frames: int) -> float:
        return self.chunk_count(frames) * self.max_labels

    def prepare(self, encoded: Tensor) -> Tensor:
        return self.from_encoder(encoded).unflatten(1, (-1, self.chunk_frames))

    def project(self, predicted: Tensor) -> Tensor:
        return self.from_predictor(predicted)

    def step(self, chunk: Tensor, slot: int, projected: Tensor) -> Decision:
        # A slot is a one-element tensor while an ONNX graph is traced.
        hidden = (chunk[:, slot].reshape(-1, 1, chunk.size(2)) + projected).tanh()
        eoc = at_least_float32(self.eoc_output(hidden))
        advance = F.logsigmoid(eoc)

        def labels() -> Tensor:
            return at_least_float32(self.label_output(hidden)).log_softmax(-1) + (advance - eoc)

        return Decision(advance.squeeze(-1), labels)

    def loss(self, encoded: Tensor, predicted: Tensor, targets: Targets) -> Tensor:
        if self.band == 0:
            return self.path_loss(encoded, predicted, targets)
        return self.summed_loss(encoded, predicted, targets)

    def path_loss(self, encoded: Tensor, predicted: Tensor, targets: Targets) -> Tensor:
        """Cross-entropy along the one given path: U + N joiner evaluations."""
        assert targets.label_chunks is not None
        label_count, chunk_count = targets.labels.size(1), self.chunk_count(encoded.size(1))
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
        label_loss = self._label_loss(hidden[:, :label_count], targets.labels)
        label_loss = label_loss - F.logsigmoid(-eoc[:, :label_count])
        end_loss = -F.logsigmoid(eoc[:, label_count:])
        return (label_loss * real_label).sum(1) + (end_loss * real_chunk).sum(1)

    def summed_loss(self, encoded: Tensor, predicted: Tensor, targets: Targets) -> Tensor:
        """The joiner is evaluated only in the cells that some allowed assignment passes."""
        chunks, projected = self.prepare(encoded), self.project(predicted)
        _, chunk_count, slots, _ = chunks.shape
        ends, emits = open_cells(targets, chunk_count, self.max_labels, self.band)
        # The cells that emit come first, so that the label layer can read a slice.
        emitting = emits.nonzero()
        cells = row, chunk, done, slot = torch.cat([emitting, (ends & ~emits).nonzero()]).unbind(1)
        frame, history = (row * chunk_count + chunk) * slots + slot, row * projected.size(1) + done
        hidden = chunks.flatten(0, 2).index_select(0, frame)
        hidden = hidden.add_(projected.flatten(0, 1).index_select(0, history)).tanh_()
        eoc = at_least_float32(self.eoc_output(hidden)).squeeze(-1)
        end = eoc.new_full(ends.shape, IMPOSSIBLE).index_put(cells, F.logsigmoid(eoc))

        count = len(emitting)
        cells = row, chunk, done, _ = emitting.unbind(1)
        gains = F.logsigmoid(-eoc[:count])
        gains = gains - self._label_loss(hidden[:count], targets.labels[row, done])
        if self.late_penalty:
            # The origin shifts all assignments alike; this one keeps the logged loss readable.
            given = targets.label_chunks
            origin = (targets.chunk_counts[row] - 1) / 2 if given is None else given[row, done]
            gains = gains - self.late_penalty * (chunk - origin)
        emit = eoc.new_full(ends.shape, IMPOSSIBLE).index_put(cells, gains)
        return -assignment_sum(end.masked_fill(~ends, IMPOSSIBLE), emit, targets)

    def _label_loss(self, hidden: Tensor, labels: Tensor) -> Tensor:
        logits = at_least_float32(self.label_output(hidden))
        return F.cross_entropy(
            logits.flatten(0, -2),
            (labels - 1).clamp(min=0).flatten(),
            reduction="none",
            label_smoothing=self.label_smoothing,
        ).view_as(labels)


def _rows(values: Tensor, indices: Tensor) -> Tensor:
    return values.gather(1, indices[..., None].expand(-1, -1, values.size(2)))
