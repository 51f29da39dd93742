"""Makes untrained, full-size networks answer like a trained recogniser, every side alike.

With random weights a search either emits nothing or never stops. So each network does all of its
arithmetic, and then its output is replaced from one table. The table needs the frame and the
number of labels so far, which travel in channel 0 of the encoder's and the predictor's outputs.
"""

from collections.abc import Sequence

import jiwer
import numpy as np
import torch
from espnet2.asr_transducer.decoder.rnn_decoder import RNNDecoder
from espnet2.asr_transducer.joint_network import JointNetwork
from material import LABELS_PER_SECOND, TOKENS
from torch import Tensor

from espnet_chunkwise.joiners.base import Decision, Joining
from espnet_chunkwise.predictor import Predicting

FRAME_SECONDS = 0.04
SPAN = 600
"""Utterance n has the frames from n * SPAN on."""
_MOST_LABELS = 100


class Script:
    """What is said in some utterances, and how sure the recogniser is of it."""

    def __init__(self, seconds: Sequence[float], device: str = "cpu"):
        random = np.random.default_rng(0)
        self.said: list[list[int]] = []
        emits, labels = [], []
        for duration in seconds:
            count = round(duration * LABELS_PER_SECOND)
            due = np.full(_MOST_LABELS, np.inf)
            due[:count] = np.sort(random.choice(int(duration / FRAME_SECONDS) - 8, count, False))
            # A label becomes likely over about three frames.
            emits.append(2.0 * (np.arange(SPAN)[:, None] - due) + 1)
            # The right label has 0.95 at the median and under 0.7 one time in ten; rivals fall
            # off with the square of their rank.
            confidence = random.beta(4, 0.5, _MOST_LABELS).clip(0.4, 0.999)
            rivals = 1 / np.arange(1, len(TOKENS) - 1) ** 2
            ranked = np.c_[confidence, (1 - confidence)[:, None] * rivals / rivals.sum()]
            labels.append(random.permuted(ranked, axis=1))
            self.said.append((labels[-1][:count].argmax(1) + 1).tolist())
        emit = torch.from_numpy(np.concatenate(emits)).sigmoid().clamp(1e-3, 0.99).float().flatten()
        self.advance, self.emit = (-emit).log1p().to(device), emit.log()[:, None].to(device)
        self.labels = torch.from_numpy(np.concatenate(labels)).log().float().to(device)
        first_rows = torch.arange(len(seconds), device=device) * _MOST_LABELS
        self.first_row = first_rows.repeat_interleave(SPAN)

    def decide(self, frame: Tensor, labels_so_far: Tensor) -> Decision:
        frame, done = frame.long(), labels_so_far.long().clamp_(max=_MOST_LABELS - 1)
        cell = done.add(frame, alpha=_MOST_LABELS)

        def labels() -> Tensor:
            scores = torch.embedding(self.labels, self.first_row.take(frame) + done)
            return scores.add_(torch.embedding(self.emit, cell))

        return Decision(self.advance.take(cell), labels)

    def check(self, found: Sequence[Sequence[int]]) -> None:
        said, heard = ([" ".join(map(str, ids)) for ids in side] for side in (self.said, found))
        assert jiwer.wer(said[: len(heard)], heard) < 0.05, (
            "a search that loses labels is no search"
        )


def numbered(encoded: Tensor, first_frames: Tensor | int) -> Tensor:
    encoded[..., 0] = first_frames + torch.arange(encoded.size(-2), device=encoded.device)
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


class OurPredictor:
    def __init__(self, real: Predicting):
        self.real, self.initial_state = real, real.initial_state

    def step(self, labels: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output, next_state = self.real.step(labels, state)
        done = state.select(1, -1)
        output.select(1, 0).copy_(done)
        torch.add(done, 1, out=next_state.select(1, -1))
        return output, next_state


class OurJoiner(Joining):
    def __init__(self, real: Joining, script: Script):
        self.real, self.script = real, script
        self.chunk_frames, self.max_labels = real.chunk_frames, real.max_labels
        self.eoc_threshold = real.eoc_threshold

    def prepare(self, encoded: Tensor) -> Tensor:
        chunks = self.real.prepare(encoded).contiguous()
        chunks.flatten(2)[..., 0] = encoded[:, self.chunk_frames - 1 :: self.chunk_frames, 0]
        return chunks

    def project(self, predicted: Tensor) -> Tensor:
        projected = self.real.project(predicted)
        projected.select(-1, 0).copy_(predicted.select(-1, 0))
        return projected

    def step(self, chunk: Tensor, slot: int, projected: Tensor) -> Decision:
        real = self.real.step(chunk, slot, projected)
        scripted = self.script.decide(chunk.flatten(1).narrow(1, 0, 1), projected.select(-1, 0))

        def labels() -> Tensor:
            real.labels()
            return scripted.labels()

        return Decision(scripted.advance, labels)
