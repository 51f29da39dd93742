"""The ordinary transducer joiner, as the control: its chunks are single frames."""

from torch import Tensor, nn

from espnet_chunkwise.errors import require
from espnet_chunkwise.joiners.lattice import LatticeJoiner


class RNNTJoiner(LatticeJoiner):
    chunk_frames = 1

    def __init__(
        self,
        encoder_size: int,
        predictor_size: int,
        vocab_size: int,
        *,
        joint_size: int = 640,
        max_labels: int = 5,
    ):
        super().__init__()
        require(max_labels > 0, f"max_labels must be positive, not {max_labels}")
        self.max_labels = max_labels
        self.from_encoder = nn.Linear(encoder_size, joint_size)
        self.from_predictor = nn.Linear(predictor_size, joint_size, bias=False)
        self.output = nn.Linear(joint_size, vocab_size)

    def prepare(self, encoded: Tensor) -> Tensor:
        return self.from_encoder(encoded)

    def project(self, predicted: Tensor) -> Tensor:
        return self.from_predictor(predicted)

    def logits(self, chunks: Tensor, projected: Tensor) -> Tensor:
        return self.output((chunks[:, :, None] + projected[:, None]).tanh_())
