"""Joiner and loss, forward and backward, from the encoder's and the predictor's outputs."""

from collections.abc import Mapping

import torch
from espnet2.asr_transducer.joint_network import JointNetwork
from material import TOKENS
from searches import CHUNK, ENCODER, JOINT, PREDICTOR
from timing import Work
from torchaudio.functional import rnnt_loss

from espnet_chunkwise.alignment.chunks import ChunkGrid
from espnet_chunkwise.alignment.ctc_spans import ctc_chunks
from espnet_chunkwise.joiners import JOINERS
from espnet_chunkwise.joiners.base import Targets

BATCH = 8


def _losses(frames: int, label_count: int, heads: Mapping[str, dict], device: str) -> list[Work]:
    """Stock's first, and then those of `heads`."""
    size = len(TOKENS)
    with torch.device(device):
        encoded = torch.randn(BATCH, frames, ENCODER, requires_grad=True)
        predicted = torch.randn(BATCH, label_count + 1, PREDICTOR, requires_grad=True)
        labels = torch.randint(1, size, (BATCH, label_count))
        label_counts, frame_counts = torch.full((BATCH,), label_count), torch.full((BATCH,), frames)
        places = torch.rand(BATCH, frames).argsort()[:, :label_count].sort()[0]
        # What a trained CTC head gives: each label peaks at its place.
        path = torch.zeros(BATCH, frames, dtype=torch.long).scatter(1, places, labels)
        ctc = (12.0 * torch.nn.functional.one_hot(path, size)).log_softmax(-1)
        stock_joiner = JointNetwork(size, ENCODER, PREDICTOR, joint_space_size=JOINT)
        joiners = [JOINERS[name](ENCODER, PREDICTOR, size, **conf) for name, conf in heads.items()]
    grid = ChunkGrid(
        sample_rate=1, frame_samples=1, chunk_frames=CHUNK, block_frames=CHUNK, delay_samples=0
    )

    def backward(loss: torch.Tensor, joiner: torch.nn.Module) -> None:
        torch.autograd.grad(loss.mean(), [encoded, predicted, *joiner.parameters()])

    def stock() -> None:
        logits = stock_joiner(encoded[:, :, None], predicted[:, None])
        lengths = frame_counts.int(), label_counts.int()
        backward(rnnt_loss(logits, labels.int(), *lengths, blank=0), stock_joiner)

    def ours(joiner: torch.nn.Module) -> None:
        chunks = places // CHUNK
        if joiner.targets == "ctc":
            chunks = ctc_chunks(ctc, [frames] * BATCH, labels, label_counts, grid)
        targets = Targets(labels, label_counts, frame_counts // CHUNK, chunks)
        backward(joiner.loss(encoded, predicted, targets), joiner)

    return [stock, *(lambda joiner=joiner: ours(joiner) for joiner in joiners)]


def losses(device: str) -> dict[str, Work]:
    ten_seconds = _losses(255, 40, {"chunkwise_aligner": {}, "chat": {}}, device)
    fifteen = _losses(375, 60, {"chunkwise_aligner": {"targets": "ctc"}}, device)
    names = ("loss stock", "loss aligner", "loss chat", "loss stock, 15 s", "loss summed, 15 s")
    return dict(zip(names, ten_seconds + fifteen, strict=True))
