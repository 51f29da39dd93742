"""One source of live audio."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import soxr

from espnet_chunkwise.data.audio import check_rate, to_mono
from espnet_chunkwise.errors import require
from espnet_chunkwise.streaming.runtime import Runtime
from espnet_chunkwise.streaming.segmenter import Segmenter
from espnet_chunkwise.streaming.transcript import Transcript

MIN_SECONDS = 0.1
"""Shorter audio holds no word, and gets an empty result."""


class Stream:
    """Made by `Speech2Text.stream`. The final result does not depend on how the audio is cut.

    `accept` and `finish` do everything for one stream. For many in one batch, `feed` or `end`
    each, call `Speech2Text.advance` on them all, and read each one's `result`.
    """

    def __init__(
        self,
        runtime: Runtime,
        segmenter: Segmenter,
        sample_rate: int,
        advance: Callable[[Sequence["Stream"]], None],
    ):
        self.grid = runtime.grid
        self.segmenter = segmenter
        self.encoder_state = runtime.initial_state()
        self._advance = advance
        self._resampler = None
        if check_rate(sample_rate) != self.grid.sample_rate:
            self._resampler = soxr.ResampleStream(sample_rate, self.grid.sample_rate, 1)
        self._context = np.zeros(runtime.model.context_samples, np.float32)
        self._pieces: deque[np.ndarray] = deque()
        self._waiting = self._received = 0
        self._has_ended = self._is_final = False

    def accept(self, samples: np.ndarray) -> Transcript:
        """Recognise any number of float or int16 samples, shaped [time] or [time, channels]."""
        self.feed(samples)
        if self.ready_blocks:
            self._advance([self])
        return self.result

    def finish(self) -> Transcript:
        """End the audio. The stream pads it as training did, so the last word is not lost."""
        self.end()
        self._advance([self])
        return self.result

    def feed(self, samples: np.ndarray) -> None:
        require(not self._has_ended, "the stream has finished; start a new one")
        mono = to_mono(samples)
        # A copy, as sound cards and their libraries reuse their buffers.
        self._append(self._resampler.resample_chunk(mono) if self._resampler else mono.copy())

    def end(self) -> None:
        if self._has_ended:
            return
        if self._resampler:
            self._append(self._resampler.resample_chunk(np.empty(0, np.float32), last=True))
        self._has_ended = True
        padding = self.grid.padded_samples(self._received) - self._received
        self._pieces.append(np.zeros(padding, np.float32))
        self._waiting += padding

    @property
    def duration(self) -> float:
        return self._received / self.grid.sample_rate

    @property
    def result(self) -> Transcript:
        if self._has_ended and not self.ready_blocks and not self._is_final:
            self.segmenter.close(self.duration)
            self._is_final = True
        return self.segmenter.transcript(self.duration, self._is_final)

    @property
    def ready_blocks(self) -> int:
        return self._waiting // self.grid.block_samples if self.duration >= MIN_SECONDS else 0

    def take(self, blocks: int) -> np.ndarray:
        """The next blocks, with the samples before them that the front end needs."""
        missing = blocks * self.grid.block_samples
        self._waiting -= missing
        parts = [self._context]
        while missing:
            piece = self._pieces.popleft()
            if len(piece) > missing:
                self._pieces.appendleft(piece[missing:])
            parts.append(piece[:missing])
            missing -= len(parts[-1])
        samples = np.concatenate(parts)
        self._context = samples[-len(self._context) :].copy()
        return samples

    def _append(self, samples: np.ndarray) -> None:
        if len(samples):
            self._pieces.append(samples)
            self._waiting += len(samples)
            self._received += len(samples)
