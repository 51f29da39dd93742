"""Makes untrained, full-size networks answer like a trained recogniser, every side alike.

With random weights a search either emits nothing or never stops. So each network does all of its
arithmetic, and then its output is replaced from one table. The table needs the frame and the
number of labels so far, which travel in channel 0 of the encoder's and the predictor's outputs.
"""

import numpy as np
import torch
from espnet2.asr_transducer.decoder.rnn_decoder import RNNDecoder
from espnet2.asr_transducer.joint_network import JointNetwork
from torch import Tensor

from espnet_chunkwise.joiners.base import Decision, Joiner, Joining
from espnet_chunkwise.prepacking import SteppingPredictor

FRAME_SECONDS = 0.04
LABELS_PER_SECOND = 4


class Script:
    """What is said in one utterance, and how sure the recogniser is of it."""

    def __init__(self, frames: int, vocab_size: int, seed: int):
        random = np.random.default_rng(seed)
        count = round(frames * FRAME_SECONDS * LABELS_PER_SECOND)
        due = np.sort(random.choice(frames - 5, count, replace=False))
        # A label becomes likely over about three frames. Row `count` is for after the last one.
        lateness = np.arange(frames)[:, None] - np.r_[due, np.inf]
        emits = torch.from_numpy(2.0 * lateness + 1).sigmoid().clamp(1e-3, 0.99).float()
        self.advance, self.emit = (-emits).log1p(), emits.log()
        # The right label has 0.95 at the median and under 0.7 one time in ten; rivals fall off
        # with the square of their rank.
        confidence = random.beta(4, 0.5, count + 1).clip(0.4, 0.999)
        rivals = 1 / np.arange(1, vocab_size - 1) ** 2
        ranked = np.c_[confidence, (1 - confidence)[:, None] * rivals / rivals.sum()]
        self.labels = torch.from_numpy(random.permuted(ranked, axis=1)).log().float()
        self.said = (self.labels[:count].argmax(1) + 1).tolist()

    def decide(self, frame: Tensor, labels_so_far: Tensor) -> Decision:
        cell = frame.long(), labels_so_far.long().clamp(max=len(self.said))
        return Decision(
            self.advance[cell], lambda: self.labels[cell[1]] + self.emit[cell][..., None]
        )


def numbered(encoded: Tensor) -> Tensor:
    encoded[..., 0] = torch.arange(encoded.size(-2))
    return encoded


class StockDecoder(RNNDecoder):
    def rnn_forward(self, x: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple]:
        output, (hidden, cell) = super().rnn_forward(x, state)
        output[:, 0, 0] = state[1][0, :, 0]
        cell[0, :, 0] = state[1][0, :, 0] + 1
        return output, (hidden, cell)


class StockJoiner(JointNetwork):
    script: Script

    def forward(self, encoded: Tensor, predicted: Tensor) -> Tensor:
        super().forward(encoded, predicted)
        advance, labels = self.script.decide(encoded[..., 0], predicted[..., 0])
        return torch.cat([advance[..., None], labels()], -1)


class OurPredictor(SteppingPredictor):
    def step(self, labels: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output, next_state = super().step(labels, state)
        output[:, 0] = state[:, -1]
        next_state[:, -1] = state[:, -1] + 1
        return output, next_state


class OurJoiner(Joining):
    script: Script

    def __init__(self, real: Joiner):
        self.real = real
        self.chunk_frames, self.max_labels = real.chunk_frames, real.max_labels
        self.eoc_threshold = real.eoc_threshold

    def prepare(self, encoded: Tensor) -> Tensor:
        chunks = self.real.prepare(encoded)
        chunks.flatten(2)[..., 0] = encoded[:, self.chunk_frames - 1 :: self.chunk_frames, 0]
        return chunks

    def project(self, predicted: Tensor) -> Tensor:
        projected = self.real.project(predicted)
        projected[..., 0] = predicted[..., 0]
        return projected

    def step(self, chunk: Tensor, slot: int, projected: Tensor) -> Decision:
        real = self.real.step(chunk, slot, projected)
        scripted = self.script.decide(chunk.flatten(1)[:, :1], projected[..., 0])

        def labels() -> Tensor:
            real.labels()
            return scripted.labels()

        return Decision(scripted.advance, labels)
