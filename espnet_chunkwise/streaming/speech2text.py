"""The recogniser: whole utterances, batches and live streams, all on one search."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from espnet_chunkwise.data.audio import check_rate, resample, to_mono
from espnet_chunkwise.data.batches import pad_batch
from espnet_chunkwise.encoder.base import EncoderState
from espnet_chunkwise.errors import require
from espnet_chunkwise.joiners.base import Joining
from espnet_chunkwise.search.beam_search import BeamSearch
from espnet_chunkwise.search.ctc import CtcSearch
from espnet_chunkwise.search.hotwords import Hotwords, read_hotwords
from espnet_chunkwise.search.language_model import (
    InternalLanguageModel,
    LanguageModel,
    load_language_model,
)
from espnet_chunkwise.search.scorers import Scorer
from espnet_chunkwise.streaming.loading import load_runtime
from espnet_chunkwise.streaming.options import DecodeOptions
from espnet_chunkwise.streaming.runtime import Frames, Runtime
from espnet_chunkwise.streaming.segmenter import Endpoints, Segmenter
from espnet_chunkwise.streaming.stream import MIN_SECONDS, Stream
from espnet_chunkwise.streaming.transcript import Result, Transcript

MAX_OFFLINE_SECONDS = 300
_ENDPOINT_SILENCE = 1.8
# Enough frames for matrix products at full speed, and few enough to stay in the cache.
_FRAMES_PER_STEP = {"cpu": 512, "cuda": 16384}


class Speech2Text:
    """Keyword options are those of DecodeOptions.

    >>> speech2text = Speech2Text.from_pretrained("model.zip", beam_size=4)
    >>> text, tokens, token_ids, hypothesis = speech2text(samples)[0]
    """

    def __init__(self, runtime: Runtime, **options: Any):
        self.runtime = runtime
        self.options = DecodeOptions(**options)
        self.sample_rate = runtime.grid.sample_rate
        model, silence = runtime.model, self.options.endpoint_silence
        if silence is None:  # a translation may wait for the end of a clause
            silence = math.inf if model.translation else _ENDPOINT_SILENCE
        self.endpoints = Endpoints(silence, self.options.max_segment)
        weight = self.options.ctc_weight
        self.ctc_weight = model.ctc_rescoring if weight is None else weight
        require(
            not self.ctc_weight or any(model.ctc_weights.values()),
            "ctc_weight needs a model with a CTC head",
        )
        self.search: Any
        if runtime.head is None:
            given = (self.options.hotwords, self.options.lm_file, self.options.internal_lm_weight)
            require(not any(given), "a CTC model decodes by its best path: no hotwords or fusion")
            self.search = CtcSearch()
        else:
            self.search = BeamSearch(
                *runtime.head,
                beam_size=self.options.beam_size,
                eoc_threshold=self.options.eoc_threshold,
                scorers=self._scorers(runtime.head[1]),
            )

    @classmethod
    def from_pretrained(
        cls, model: str | Path, *, device: str = "cpu", dtype: str = "float32", **options: Any
    ) -> "Speech2Text":
        """Load a pack, an experiment folder, an ONNX export or a Hugging Face repository."""
        return cls(load_runtime(model, str(device), dtype), **options)

    @torch.inference_mode()
    def _scorers(self, joiner: Joining) -> list[Scorer]:
        options, runtime = self.options, self.runtime
        vocabulary = runtime.vocabulary
        scorers: list[Scorer] = []
        if options.hotwords is not None and options.hotword_weight:
            phrases = read_hotwords(options.hotwords, vocabulary)
            scorers.append(Hotwords(phrases, len(vocabulary), options.hotword_weight))
        if options.lm_file is not None and options.lm_weight:
            weights = Path(options.lm_file)
            config = Path(options.lm_train_config or weights.with_name("config.yaml"))
            model = load_language_model(config, weights, vocabulary.tokens).to(runtime.device)
            scorers.append(LanguageModel(model, len(vocabulary) - 1, options.lm_weight))
        if options.internal_lm_weight:
            require(joiner.chunk_count(2 * joiner.chunk_frames) > 1, "this head has no internal LM")
            shape = (1, runtime.grid.chunk_frames, runtime.model.encoder.size)
            silence = torch.zeros(shape, dtype=runtime.dtype, device=runtime.device)
            scorers.append(InternalLanguageModel(joiner, silence, options.internal_lm_weight))
        return scorers

    def __call__(self, samples: np.ndarray, sample_rate: int | None = None) -> list[Result]:
        """The n-best list of one utterance: (text, tokens, token_ids, hypothesis) each."""
        return self.transcribe([samples], sample_rate)[0].nbest(self.options.nbest)

    def transcribe(
        self, batch: Sequence[np.ndarray], sample_rate: int | None = None
    ) -> list[Transcript]:
        """Recognise whole utterances together. Each gets the result that it would get alone."""
        if not self.runtime.can_stream:
            rate = self.sample_rate if sample_rate is None else check_rate(sample_rate)
            for samples in batch:
                self.check_duration(len(samples) / rate)
            return self._transcribe_offline(
                [resample(to_mono(s), rate, self.sample_rate) for s in batch]
            )
        streams = [self.stream(sample_rate) for _ in batch]
        for stream, samples in zip(streams, batch, strict=True):
            stream.feed(samples)
            stream.end()
        self.advance(streams)
        return [stream.result for stream in streams]

    def check_duration(self, seconds: float) -> None:
        require(
            self.runtime.can_stream or seconds <= MAX_OFFLINE_SECONDS,
            f"the audio lasts {seconds:.0f} s, but a model with full context takes at most "
            f"{MAX_OFFLINE_SECONDS} s; cut it, or use a streaming model",
        )

    def stream(self, sample_rate: int | None = None) -> Stream:
        """Start a stream of audio at `sample_rate`, by default the model's."""
        reason = self.runtime.model.why_offline
        require(reason is None, f"this model cannot stream: {reason}")
        rate = self.sample_rate if sample_rate is None else sample_rate
        return Stream(self.runtime, self._segmenter(), rate, self.advance)

    @torch.inference_mode()
    def advance(self, streams: Sequence[Stream]) -> None:
        """Recognise all the audio that these streams were fed, in shared batches."""
        block = self.runtime.grid.block_frames
        budget = max(_FRAMES_PER_STEP[self.runtime.device.type] // block, 1)
        while ready := [stream for stream in dict.fromkeys(streams) if stream.ready_blocks]:
            blocks = max(min(budget // len(ready), *(s.ready_blocks for s in ready)), 1)
            samples = torch.from_numpy(np.stack([stream.take(blocks) for stream in ready]))
            states = zip(*(stream.encoder_state for stream in ready), strict=True)
            frames, state = self.runtime.step(samples, EncoderState(*map(torch.cat, states)))
            for row, stream in enumerate(ready):
                # Copied, so that an idle stream does not keep its whole batch alive.
                stream.encoder_state = EncoderState(*(part[row, None].clone() for part in state))
            # A block at a time, so that endpoints fall alike however the audio arrived.
            for start in range(0, blocks * block, block):
                self._search([s.segmenter for s in ready], frames, start, [block] * len(ready))
                for stream in ready:
                    stream.segmenter.look_for_endpoint(stream.duration)

    @torch.inference_mode()
    def _transcribe_offline(self, batch: Sequence[np.ndarray]) -> list[Transcript]:
        segmenters = [self._segmenter() for _ in batch]
        durations = [len(samples) / self.sample_rate for samples in batch]
        if rows := [row for row, seconds in enumerate(durations) if seconds >= MIN_SECONDS]:
            speech = torch.from_numpy(pad_batch([batch[row] for row in rows]))
            frames, counts = self.runtime.encode(speech, [len(batch[row]) for row in rows])
            self._search([segmenters[row] for row in rows], frames, 0, counts)
        for segmenter, duration in zip(segmenters, durations, strict=True):
            segmenter.close(duration)
        return [s.transcript(d, is_final=True) for s, d in zip(segmenters, durations, strict=True)]

    def _segmenter(self) -> Segmenter:
        return Segmenter(self.runtime, self.search.start(), self.endpoints, self.ctc_weight)

    def _search(
        self, segmenters: Sequence[Segmenter], frames: Frames, start: int, counts: Sequence[int]
    ) -> None:
        encoded = frames.encoded[:, start : start + max(counts)]
        self.search.advance([segmenter.state for segmenter in segmenters], encoded, counts)
        ctc = None if frames.ctc is None else frames.ctc[:, start : start + max(counts)].cpu()
        for row, (segmenter, count) in enumerate(zip(segmenters, counts, strict=True)):
            segmenter.add_frames(count, None if ctc is None else ctc[row, :count])
