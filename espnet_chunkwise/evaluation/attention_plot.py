"""The papers' pictures of a trained model: the encoder's self-attention, and CHAT's."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from espnet_chunkwise.encoder.attention import Attend, attention_weights
from espnet_chunkwise.encoder.conformer import ConformerEncoder
from espnet_chunkwise.errors import require
from espnet_chunkwise.evaluation.figures import save_figure
from espnet_chunkwise.joiners.chat import ChatJoiner
from espnet_chunkwise.model import ChunkwiseModel
from espnet_chunkwise.search.beam_search import BeamSearch
from espnet_chunkwise.search.beams import Label

MAX_SECONDS = 40
_MOST_LAYERS = 4


def self_attention(model: ChunkwiseModel, samples: np.ndarray) -> tuple[Tensor, Tensor]:
    """The encoder's output, and its attention as [layers, frames, frames], averaged over heads."""
    require(isinstance(model.encoder, ConformerEncoder), "only chunkwise_conformer can be drawn")
    by_block: list[Tensor] = []

    def record(module: torch.nn.Module, inputs: tuple[Tensor, ...]) -> None:
        query, key, _, visible = inputs
        by_block.append(attention_weights(query, key, visible).mean(1))

    hooks = [m.register_forward_pre_hook(record) for m in model.modules() if isinstance(m, Attend)]
    try:
        encoded, [frames] = model.encode(torch.from_numpy(samples)[None], [len(samples)])
    finally:
        for hook in hooks:
            hook.remove()
    weights = torch.stack(by_block)
    size, keys = weights.shape[2:]
    whole = torch.zeros(len(weights), frames, keys - size + frames)
    for start, block in zip(range(0, frames, size), weights.unbind(1), strict=True):
        whole[:, start : start + size, start : start + keys] = block
    return encoded.top, whole[..., keys - size :]


def chat_attention(
    model: ChunkwiseModel, encoded: Tensor, labels: list[Label]
) -> tuple[list[str], Tensor]:
    """Each decision on the best path, and its attention. Every chunk ends with its zero frame."""
    predictor, joiner = model.head()
    assert isinstance(joiner, ChatJoiner)
    projected = joiner.project(predictor(torch.tensor([[x.id for x in labels]], dtype=torch.long)))
    weights = joiner.attention(joiner.prepare(encoded), projected)[0].mean(1)
    chunk_count, _, width = weights.shape
    names, rows, done = [], [], 0
    for chunk in range(chunk_count):
        own = [model.vocabulary.tokens[label.id] for label in labels if label.chunk == chunk]
        names += [*own, "(blank)"]
        margins = (chunk * width, (chunk_count - chunk - 1) * width)
        rows.append(torch.nn.functional.pad(weights[chunk, done : done + len(own) + 1], margins))
        done += len(own)
    return names, torch.cat(rows)


def _mark_chunks(axes: Axes, size: int, length: int, both_ways: bool) -> None:
    for border in np.arange(size, length, size) - 0.5 if size > 1 else ():
        axes.axvline(border, color="white", lw=0.5, ls="--")
        if both_ways:
            axes.axhline(border, color="white", lw=0.5, ls="--")


@torch.inference_mode()
def draw_attention(model: ChunkwiseModel, title: str, samples: np.ndarray, path: Path) -> None:
    seconds = len(samples) / model.grid.sample_rate
    require(0.1 <= seconds <= MAX_SECONDS, f"this plot takes 0.1 to {MAX_SECONDS} s of audio")
    encoded, maps = self_attention(model, samples)
    frames, labels = encoded.size(1), []
    if model.joiner is not None:
        labels = BeamSearch(*model.head()).decode(encoded, [frames])[0].nbest()[0].labels
    layers = np.unique(np.linspace(0, len(maps) - 1, _MOST_LAYERS).round().astype(int)).tolist()
    is_chat = isinstance(model.joiner, ChatJoiner)
    below = 1.5 + 0.14 * (len(labels) + frames // model.grid.chunk_frames) if is_chat else 0
    figure = Figure(figsize=(4 * max(len(layers), 2), 4.5 + below), layout="constrained")
    figure.suptitle(f"{title}: {model.vocabulary.decode(x.id for x in labels)}", wrap=True)
    grid = figure.add_gridspec(1 + is_chat, len(layers), height_ratios=[4, below][: 1 + is_chat])
    for column, layer in enumerate(layers):
        axes = figure.add_subplot(grid[0, column])
        axes.imshow(maps[layer].sqrt().numpy(), interpolation="nearest")
        axes.set(title=f"self-attention, layer {layer + 1}", xlabel="frame attended to")
        axes.set_ylabel("frame" if column == 0 else "")
        _mark_chunks(axes, model.grid.block_frames, frames, both_ways=True)
    if is_chat:
        names, weights = chat_attention(model, encoded, labels)
        axes = figure.add_subplot(grid[1, :])
        axes.imshow(weights.sqrt().numpy(), aspect="auto", interpolation="nearest")
        width = model.grid.chunk_frames + 1
        axes.set(title="CHAT's attention inside chunks", xlabel="frames; 0 marks the zero frame")
        axes.set_yticks(range(len(names)), names, fontsize=8)
        zero_frames = range(width - 1, weights.size(1), width)
        axes.set_xticks(zero_frames, ["0"] * len(zero_frames))
        _mark_chunks(axes, width, weights.size(1), both_ways=False)
    save_figure(figure, path)
