"""From audio to text, through each side's Speech2Text."""

import io
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from material import BEAM, HEADS, RATE, TOKENS, config_of, write_yaml
from script import SPAN, OurJoiner, OurPredictor, Script, StockDecoder, StockJoiner, numbered
from timing import Work

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.baselines.transducer import (
    StockTransducerTask,
    TransducerRecogniser,
    without_onednn,
)
from espnet_chunkwise.export.runtime import OnnxRuntime
from espnet_chunkwise.export.writer import export
from espnet_chunkwise.storage import StoredModel
from espnet_chunkwise.streaming.runtime import Runtime, TorchRuntime
from espnet_chunkwise.task import ChunkwiseASRTask

PIECE = 9600  # 600 ms


def _untrained(task: Any, config: dict, scratch: Path) -> tuple[torch.nn.Module, dict]:
    args = task.parse(["--config", str(write_yaml(scratch / "train.yaml", config))])
    return task.build_model(args).eval().requires_grad_(False), vars(args)


def our_runtime(head: str, streaming: bool, scratch: Path, device: str) -> Runtime:
    return TorchRuntime(
        _untrained(ChunkwiseASRTask, config_of(head, streaming), scratch)[0], device
    )


def our_int8_runtime(scratch: Path) -> Runtime:
    model, config = _untrained(ChunkwiseASRTask, config_of("aligner"), scratch)
    torch.save(model.state_dict(), weights := io.BytesIO())
    path = scratch / "int8.zip"
    export(StoredModel(path, config, None, weights.getvalue()), path, int8=True)
    return OnnxRuntime(path)


class Ours:
    """A runtime with scripted outputs, behind Speech2Text."""

    def __init__(self, real: Runtime, script: Script):
        self.real, self.script, self.numbers = real, script, count()
        self.head = OurPredictor(real.head[0]), OurJoiner(real.head[1], script)
        self.speech2text = Speech2Text(self, beam_size=BEAM)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def initial_state(self) -> Any:
        state = self.real.initial_state()
        return state._replace(position=state.position + next(self.numbers) * SPAN)

    def step(self, samples: torch.Tensor, state: Any) -> Any:
        frames, next_state = self.real.step(samples, state)
        numbered(frames.encoded, state.position[:, None])
        return frames, next_state

    def encode(self, speech: torch.Tensor, lengths: Sequence[int]) -> Any:
        frames, counts = self.real.encode(speech, lengths)
        for encoded in frames.encoded:
            numbered(encoded, next(self.numbers) * SPAN)
        return frames, counts

    def files(self, batches: Sequence[Sequence[np.ndarray]]) -> None:
        self.numbers = count()
        self._check([found for batch in batches for found in self.speech2text.transcribe(batch)])

    def live(self, batches: Sequence[Sequence[np.ndarray]]) -> None:
        """The streams of a batch start together, and each gets 600 ms at a time."""
        self.numbers, finals = count(), []
        for batch in batches:
            streams = [self.speech2text.stream() for _ in batch]
            for start in range(0, max(map(len, batch)), PIECE):
                for stream, samples in zip(streams, batch, strict=True):
                    if start < len(samples):
                        stream.feed(samples[start : start + PIECE])
                    if start + PIECE >= len(samples):
                        stream.end()
                self.speech2text.advance(streams)
            finals += [stream.result for stream in streams]
        self._check(finals)

    def _check(self, transcripts: Sequence[Any]) -> None:
        ids = {token: number for number, token in enumerate(TOKENS)}
        self.script.check([[ids[word] for word in found.text.split()] for found in transcripts])


class Stock:
    def __init__(self, streaming: bool, script: Script, scratch: Path, **settings: Any):
        config = config_of("stock", streaming) | {"normalize": None}
        args = StockTransducerTask.parse(["--config", str(write_yaml(scratch / "s.yaml", config))])
        path = write_yaml(scratch / "config.yaml", vars(args))
        self.recognise = TransducerRecogniser(
            config, asr_train_config=path, beam_size=BEAM, decoding_window=600, left_context=15,
            **settings,
        )  # fmt: skip
        self.script, self.frame = script, 0
        model, search = self.recognise.model, self.recognise.stock.beam_search
        model.decoder.__class__, model.joint_network.__class__ = StockDecoder, StockJoiner
        model.joint_network.script = script
        self.searches = {
            "default": search,
            "maes": type(search)(model.decoder, model.joint_network, BEAM, search_type="maes"),
        }
        self.searches["maes"].search_algorithm = partial(
            without_onednn, self.searches["maes"].search_algorithm
        )
        for each in self.searches.values():
            each.search_algorithm = partial(self._numbered, each.search_algorithm)

    def _numbered(self, search: Any, encoded: torch.Tensor) -> Any:
        self.frame += len(encoded)
        return search(numbered(encoded, self.frame - len(encoded)))

    def decode(self, kind: str, audio: Sequence[np.ndarray]) -> None:
        self.recognise.stock.beam_search, found = self.searches[kind], []
        for number, samples in enumerate(audio):
            self.frame = number * SPAN
            found.append(self.recognise(samples, RATE)[0].ids)
        self.script.check(found)


def recognisers(audio: Sequence[np.ndarray], scratch: Path, device: str) -> dict[str, Work]:
    """One utterance at a time, apart from the rows that say otherwise."""
    script, alone = Script([len(x) / RATE for x in audio], device), [[x] for x in audio]
    work: dict[str, Work] = {}
    for mode, streaming in (("offline", False), ("streaming", True)):
        stock = Stock(streaming, script, scratch, device=device)
        for kind in stock.searches:
            work[f"{mode} stock {kind}"] = partial(stock.decode, kind, audio)
        for head in HEADS:
            ours = Ours(our_runtime(head, streaming, scratch, device), script)
            work[f"{mode} {head}"] = partial(ours.live if streaming else ours.files, alone)
            if streaming and head != "chat":
                work[f"streaming {head}, one batch"] = partial(ours.files, [audio])
    return work


def fastest_paths(
    runtime: Runtime, audio: Sequence[np.ndarray], many: Sequence[np.ndarray], scratch: Path
) -> dict[str, Work]:
    script, long_script = (Script([len(x) / RATE for x in each]) for each in (audio, many))
    stock = Stock(
        True, script, scratch, quantize_asr_model=True, quantize_modules=["Linear", "LSTM"]
    )
    return {
        "streaming stock int8 maes": partial(stock.decode, "maes", audio),
        "streaming aligner int8": partial(Ours(runtime, script).live, [[x] for x in audio]),
        "streaming aligner int8, 16 streams": partial(Ours(runtime, long_script).live, [many]),
    }
