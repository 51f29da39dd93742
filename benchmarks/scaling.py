"""Ten times the audio, through a streaming model of the papers' size."""

from functools import partial

import numpy as np
import torch
from material import LABELS_PER_SECOND, RATE, TOKENS, config_of
from timing import Work

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.build import build_model
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.model import ChunkwiseModel
from espnet_chunkwise.precision import cpu_has_bfloat16
from espnet_chunkwise.streaming.runtime import TorchRuntime

SECONDS = (6, 60)


def _model(head: str) -> ChunkwiseModel:
    return build_model(config_of(head), Vocabulary(TOKENS, "word"))


def _train(model: ChunkwiseModel, samples: np.ndarray) -> None:
    times = np.arange(0, len(samples) / RATE, 1 / LABELS_PER_SECOND)
    labels = torch.randint(1, len(TOKENS), (1, len(times)))
    chunks = torch.from_numpy(model.grid.assign(times, len(samples)))[None]
    lengths = torch.tensor([[len(samples)], [len(times)]])
    with torch.autocast("cpu", torch.bfloat16, cpu_has_bfloat16()):  # as use_amp does
        loss = model(torch.from_numpy(samples)[None], lengths[0], labels, lengths[1], chunks)[0]
    loss.backward()


def scaling(audio: np.ndarray) -> dict[str, Work]:
    decoding = _model("aligner").eval().requires_grad_(False)
    decoding.joiner.eoc_output.bias.fill_(-5)  # so that every chunk is filled with labels
    uses = {"decode": Speech2Text(TorchRuntime(decoding))}
    uses |= {f"train {head}": partial(_train, _model(head)) for head in ("aligner", "chat")}
    return {
        f"{name}, {seconds} s": partial(use, np.resize(audio, seconds * RATE))
        for name, use in uses.items()
        for seconds in SECONDS
    }
