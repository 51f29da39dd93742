"""What recognition asks of a model, and the model in torch that answers it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from espnet_chunkwise.alignment.chunks import ChunkGrid
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.encoder.base import Encoded, EncoderState
from espnet_chunkwise.joiners.base import Joining
from espnet_chunkwise.model import ChunkwiseModel
from espnet_chunkwise.predictor import Predicting
from espnet_chunkwise.prepacking import SteppingPredictor, prepack


class Frames(NamedTuple):
    encoded: Tensor
    """[batch, frames, size], or the top CTC head's log-probabilities if there is no joiner."""
    ctc: Tensor | None
    """[batch, frames, V]: log-probabilities, which time the words."""


class Runtime(Protocol):
    model: ChunkwiseModel
    """For its settings. It may have no weights."""
    vocabulary: Vocabulary
    grid: ChunkGrid
    can_stream: bool
    parameter_count: int
    device: torch.device
    dtype: torch.dtype
    head: tuple[Predicting, Joining] | None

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
        self.can_stream = model.why_offline is None
        self.parameter_count = sum(weight.numel() for weight in model.parameters())
        if model.pretrained:
            self.parameter_count += model.pretrained.measured["parameters"]
        self.head: tuple[Predicting, Joining] | None = None
        if model.joiner is not None and model.decoder is not None:
            self.head = (prepack(SteppingPredictor(model.decoder)), model.joiner)
        prepack(model)

    @cached_property
    def _initial(self) -> EncoderState:
        return self.model.encoder.initial_state(1)

    def initial_state(self) -> EncoderState:
        return self._initial

    def step(self, samples: Tensor, state: EncoderState) -> tuple[Frames, EncoderState]:
        encoded, state = self.model.step(samples.to(self.device), state)
        return self._frames(encoded), state

    def encode(self, speech: Tensor, lengths: Sequence[int]) -> tuple[Frames, list[int]]:
        encoded, counts = self.model.encode(speech.to(self.device), lengths)
        return self._frames(encoded), counts

    def _frames(self, encoded: Encoded) -> Frames:
        top = encoded.top if self.head else self.model.ctc_log_probs(encoded)["ctc"]
        return Frames(top, self.model.timing_log_probs(encoded))
