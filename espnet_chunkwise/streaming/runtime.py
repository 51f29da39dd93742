"""What recognition asks of a model, and the model in torch that answers it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from espnet_chunkwise.alignment.chunks import ChunkGrid
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.encoder.conformer import Encoded, EncoderState
from espnet_chunkwise.joiners.base import Joining
from espnet_chunkwise.model import ChunkwiseModel
from espnet_chunkwise.predictor import Predicting
from espnet_chunkwise.prepacking import SteppingPredictor, prepack


class Frames(NamedTuple):
    encoded: Tensor
    """[batch, frames, size]"""
    ctc: Tensor | None
    """[batch, frames, V]: log-probabilities, which time the words."""


class Runtime(Protocol):
    vocabulary: Vocabulary
    grid: ChunkGrid
    context_samples: int
    encoder_size: int
    can_stream: bool
    device: torch.device
    dtype: torch.dtype
    head: tuple[Predicting, Joining]

    def initial_state(self) -> EncoderState: ...

    def step(self, samples: Tensor, state: EncoderState) -> tuple[Frames, EncoderState]:
        """Encode whole blocks of each stream, given with `context_samples` in front."""

    def encode(self, speech: Tensor, lengths: Sequence[int]) -> tuple[Frames, list[int]]:
        """Encode whole utterances. Also gives the frames of each."""


class TorchRuntime:
    """Takes the model over: it is moved, converted and prepacked in place."""

    def __init__(self, model: ChunkwiseModel, device: str = "cpu", dtype: str = "float32"):
        self.device, self.dtype = torch.device(device), getattr(torch, dtype)
        self.model = model.to(self.device)
        for part in (model.encoder, model.decoder, model.joiner, model.ctc, model.interctc):
            if part is not None:
                part.to(self.dtype)
        self.vocabulary = model.vocabulary
        self.grid = model.grid
        self.context_samples = model.context_samples
        self.encoder_size = model.encoder.size
        self.can_stream = model.encoder.chunk_frames is not None
        predictor, joiner = model.head()
        self.head: tuple[Predicting, Joining] = (prepack(SteppingPredictor(predictor)), joiner)
        prepack(model)
        self._initial = model.encoder.initial_state(1)

    def initial_state(self) -> EncoderState:
        return self._initial

    def step(self, samples: Tensor, state: EncoderState) -> tuple[Frames, EncoderState]:
        encoded, state = self.model.step(samples.to(self.device), state)
        return self._frames(encoded), state

    def encode(self, speech: Tensor, lengths: Sequence[int]) -> tuple[Frames, list[int]]:
        encoded, counts = self.model.encode(speech.to(self.device), lengths)
        return self._frames(encoded), counts

    def _frames(self, encoded: Encoded) -> Frames:
        return Frames(encoded.top, self.model.timing_log_probs(encoded))
