"""Write a model as four ONNX graphs in one zip file, with all its settings."""

import logging
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from espnet_chunkwise.encoder.base import EncoderState
from espnet_chunkwise.errors import import_extra, require
from espnet_chunkwise.model import ChunkwiseModel
from espnet_chunkwise.storage import StoredModel
from espnet_chunkwise.streaming.loading import EXPORT_SETTINGS

_EXAMPLE_BATCH, _EXAMPLE_COUNT = 3, 2  # above 1, which tracing would take for a constant


class _Graph(nn.Module):
    def __init__(self, model: ChunkwiseModel, function: Callable[..., object]):
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, inputs: tuple[Tensor, ...]) -> object:
        return self.function(*inputs)


def _trace(
    model: ChunkwiseModel,
    function: Callable[..., object],
    inputs: Mapping[str, tuple[Tensor, int]],
    outputs: list[str],
) -> Any:
    """`inputs` gives each name an example, and the number of its leading axes that may vary."""
    shapes = tuple(dict.fromkeys(range(n), torch.export.Dim.DYNAMIC) for _, n in inputs.values())
    program = torch.onnx.export(
        _Graph(model, function).eval(),
        (tuple(example for example, _ in inputs.values()),),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=(shapes,),
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto


def _graphs(model: ChunkwiseModel) -> dict[str, Any]:
    predictor, joiner = model.head()
    factor, mels, batch = model.encoder.factor, model.frontend.size, _EXAMPLE_BATCH

    def encode(blocks: Tensor, earlier: Tensor, *state: Tensor) -> object:
        features = model.normalize(torch.cat([earlier, blocks.flatten(1, 2)], 1))
        encoded, new_state = model.encoder.step(features, EncoderState(*state))
        return *new_state, *(
            part for part in (encoded.top, model.timing_log_probs(encoded)) if part is not None
        )

    def predict(labels: Tensor, state: Tensor) -> object:
        predicted, state = predictor.step(labels, state)
        return joiner.project(predicted), state

    def join(chunk: Tensor, slot: Tensor, projected: Tensor) -> object:
        advance, labels = joiner.step(chunk, slot, projected)  # type: ignore[arg-type]
        return advance, labels()

    state = model.encoder.initial_state(batch)._asdict()
    chunks = torch.zeros(batch, _EXAMPLE_COUNT, joiner.chunk_frames, model.encoder.size)
    labels, memory = (
        torch.zeros(batch, dtype=torch.long),
        predictor.initial_state().repeat(batch, 1),
    )
    projected = joiner.project(predictor.step(labels, memory)[0])[:, None].repeat(
        1, _EXAMPLE_COUNT, 1
    )
    encoder_inputs = {
        "features": (torch.zeros(batch, _EXAMPLE_COUNT, model.grid.block_frames * factor, mels), 2),
        "earlier_features": (torch.zeros(batch, factor - 1, mels), 1),
        **{name: (part, 1) for name, part in state.items()},
    }
    encoder_outputs = [f"next_{name}" for name in state] + ["encoded"]
    encoder_outputs += ["ctc"] if any(model.ctc_weights.values()) else []
    joiner_inputs = {
        "chunk": (joiner.prepare(chunks.flatten(1, 2))[:, 0].clone(), 1),
        "slot": (torch.tensor([0]), 0),
        "projected": (projected, 2),
    }
    return {
        "encoder": _trace(model, encode, encoder_inputs, encoder_outputs),
        "prepare": _trace(
            model, lambda x: joiner.prepare(x.flatten(1, 2)), {"encoded": (chunks, 2)}, ["chunks"]
        ),
        "predictor": _trace(
            model,
            predict,
            {"labels": (labels, 1), "state": (memory, 1)},
            ["projected", "next_state"],
        ),
        "joiner": _trace(model, join, joiner_inputs, ["advance", "labels"]),
    }


def export(stored: StoredModel, path: Path, *, int8: bool = False) -> None:
    for module in ("onnxscript", "onnxruntime"):
        import_extra(module, "onnx")
    model = stored.load()
    require(
        model.why_offline is None,
        f"{stored.origin}: only streaming models can be exported, but {model.why_offline}",
    )
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        graphs = _graphs(model)
    if int8:
        from espnet_chunkwise.export.int8 import quantise

        for graph in graphs.values():
            quantise(graph)
    members = {f"{name}.onnx": graph.SerializeToString() for name, graph in graphs.items()}
    stored.write_archive(path, EXPORT_SETTINGS, members)
