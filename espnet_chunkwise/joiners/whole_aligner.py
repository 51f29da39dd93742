"""The original Aligner, as a baseline: the whole utterance is one chunk."""

import torch
from torch import Tensor

from espnet_chunkwise.joiners.aligner import ChunkwiseAligner
from espnet_chunkwise.joiners.base import Decision, Targets


class WholeAligner(ChunkwiseAligner):
    """Frame u emits label u, and the frame after the last label ends the sentence."""

    needs_full_context = True

    def __init__(
        self,
        encoder_size: int,
        predictor_size: int,
        vocab_size: int,
        *,
        joint_size: int = 640,
        label_smoothing: float = 0.0,
        max_labels: int = 512,
    ):
        super().__init__(
            encoder_size,
            predictor_size,
            vocab_size,
            chunk_size=max_labels + 1,
            joint_size=joint_size,
            label_smoothing=label_smoothing,
            eoc_threshold=0.5,
        )
        self.chunk_frames = 1  # so audio is padded to whole frames only
        self.targets = "none"

    def chunk_count(self, frames: int) -> int:
        return 1

    def room(self, frames: int) -> float:
        return min(frames - 1, self.max_labels)

    def prepare(self, encoded: Tensor) -> Tensor:
        """A last channel tells whether another frame follows."""
        goes_on = encoded.any(2, keepdim=True).roll(-1, 1)
        goes_on[:, -1] = False
        return torch.cat([self.from_encoder(encoded), goes_on], 2)[:, None]

    def step(self, chunk: Tensor, slot: int, projected: Tensor) -> Decision:
        slot = min(slot, chunk.size(1) - 1)
        advance, labels = super().step(chunk[..., :-1], slot, projected)
        goes_on = chunk[:, slot, -1:].float()
        return Decision(advance * goes_on, lambda: labels() + goes_on.log()[..., None])

    def loss(self, encoded: Tensor, predicted: Tensor, targets: Targets) -> Tensor:
        one_chunk = targets._replace(
            chunk_counts=torch.ones_like(targets.chunk_counts),
            label_chunks=torch.zeros_like(targets.labels),
        )
        return self.path_loss(encoded, predicted, one_chunk)
