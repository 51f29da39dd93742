"""An export on onnxruntime, behind the interfaces that the search and the streams use."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from espnet_chunkwise.encoder.base import EncoderState
from espnet_chunkwise.errors import import_extra, located
from espnet_chunkwise.joiners.base import Decision, Joining
from espnet_chunkwise.precision import cpu_has_vnni
from espnet_chunkwise.predictor import Predicting
from espnet_chunkwise.storage import outline_model, read_archive
from espnet_chunkwise.streaming.loading import EXPORT_SETTINGS
from espnet_chunkwise.streaming.runtime import Frames

GRAPHS = ("encoder", "prepare", "predictor", "joiner")


class _Session:
    def __init__(self, graph: bytes):
        onnxruntime = import_extra("onnxruntime", "onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Sessions take turns, and the idle ones' threads would spin against the busy one's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if not cpu_has_vnni():  # there x86's fastest int8 instruction can overflow
            options.add_session_config_entry("session.x64quantprecision", "1")
        self.session = onnxruntime.InferenceSession(
            graph,
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # ten times as slow as its two parts
        )
        self.names = [argument.name for argument in self.session.get_inputs()]

    def __call__(self, **inputs: Tensor) -> list[Tensor]:
        feeds = {name: inputs[name].contiguous().numpy() for name in self.names}
        return [torch.from_numpy(output) for output in self.session.run(None, feeds)]


class _Predictor:
    def __init__(self, session: _Session, state_size: int):
        self.session = session
        self.state_size = state_size

    def initial_state(self) -> Tensor:
        return torch.zeros(1, self.state_size)

    def step(self, labels: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        projected, state = self.session(labels=labels, state=state)
        return projected, state


class _Joiner(Joining):
    def __init__(self, prepare: _Session, join: _Session, original: Joining):
        self._prepare, self._join = prepare, join
        self.chunk_frames = original.chunk_frames
        self.max_labels = original.max_labels
        self.eoc_threshold = original.eoc_threshold

    def prepare(self, encoded: Tensor) -> Tensor:
        return self._prepare(encoded=encoded.unflatten(1, (-1, self.chunk_frames)))[0]

    def project(self, predicted: Tensor) -> Tensor:
        return predicted  # the predictor's graph has done it

    def step(self, chunk: Tensor, slot: int, projected: Tensor) -> Decision:
        advance, labels = self._join(chunk=chunk, slot=torch.tensor([slot]), projected=projected)
        return Decision(advance, lambda: labels)


class OnnxRuntime:
    can_stream = True
    device = torch.device("cpu")
    dtype = torch.float32

    def __init__(self, path: Path):
        config, bpe_model, graphs = read_archive(
            path, EXPORT_SETTINGS, [f"{g}.onnx" for g in GRAPHS]
        )
        with located(path):
            # Without weights: it supplies the features, the chunk grid and the states' shapes.
            self.model = outline = outline_model(config, bpe_model)
        original_predictor, original_joiner = outline.head()
        self.vocabulary = outline.vocabulary
        self.grid = outline.grid
        self.parameter_count = sum(weight.numel() for weight in outline.parameters())
        self.encoder, prepare, predictor, joiner = map(_Session, graphs)
        self.head: tuple[Predicting, Joining] | None = (
            _Predictor(predictor, original_predictor.initial_state().size(1)),
            _Joiner(prepare, joiner, original_joiner),
        )
        shapes = outline.encoder.initial_state(1)
        self._initial = EncoderState(
            *(torch.zeros(part.shape, dtype=part.dtype) for part in shapes)
        )

    def initial_state(self) -> EncoderState:
        return self._initial

    def step(self, samples: Tensor, state: EncoderState) -> tuple[Frames, EncoderState]:
        features, factor = self.model.frontend(samples), self.model.encoder.factor
        position, attention, convolution, encoded, *ctc = self.encoder(
            features=features[:, factor - 1 :].unflatten(1, (-1, self.grid.block_frames * factor)),
            earlier_features=features[:, : factor - 1],
            **state._asdict(),
        )
        frames = Frames(encoded, ctc[0] if ctc else None)
        return frames, EncoderState(position, attention, convolution)

    def encode(self, speech: Tensor, lengths: Sequence[int]) -> tuple[Frames, list[int]]:
        raise AssertionError("exports are streaming models, which go through step")
