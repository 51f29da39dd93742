"""One stream's search, cut into segments at endpoints."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from espnet_chunkwise.errors import require
from espnet_chunkwise.search.beams import Hypothesis
from espnet_chunkwise.search.ctc import CtcState, rescored
from espnet_chunkwise.search.state import SearchState
from espnet_chunkwise.streaming.runtime import Runtime
from espnet_chunkwise.streaming.transcript import Segment, Transcript
from espnet_chunkwise.streaming.word_timing import words_of

_LOOK_BACK_SECONDS = 3.0  # how long before its label a word may have begun


@dataclass(frozen=True)
class Endpoints:
    silence: float
    """A segment ends after this many seconds without a label."""
    length: float
    """A segment that lasts this many seconds ends before its last word."""

    def __post_init__(self) -> None:
        require(
            self.silence > 0 and 1 <= self.length <= 600,
            "endpoint_silence must be positive, and max_segment from 1 to 600 seconds",
        )


class Segmenter:
    def __init__(
        self,
        runtime: Runtime,
        state: SearchState | CtcState,
        endpoints: Endpoints,
        ctc_weight: float,
    ):
        self.runtime = runtime
        self.state = state
        self.endpoints = endpoints
        self.ctc_weight = ctc_weight
        self.closed: list[Segment] = []
        # The CTC output for the frames from first_frame to end_frame. The tuple is replaced,
        # never changed, so that a Transcript can time its words later.
        self.ctc: tuple[Tensor, ...] = ()
        self.first_frame = self.end_frame = 0
        self.last_word_end = 0.0
        self._open: Callable[[], tuple[Segment, int]] | None = None
        self.frame_seconds = runtime.grid.frame_samples / runtime.grid.sample_rate
        self._look_back = round(_LOOK_BACK_SECONDS / self.frame_seconds)
        self._chunk_before_cut: int | None = None

    def add_frames(self, count: int, ctc: Tensor | None) -> None:
        """Note the frames that the search has just moved through."""
        self.end_frame += count
        self._open = None
        if ctc is not None:
            self.ctc += (ctc.clone(),)

    def look_for_endpoint(self, duration: float) -> None:
        span = self.state.emission_span()
        last_chunk = span[1] if span else self._chunk_before_cut
        if last_chunk is not None and self._seconds_since(last_chunk + 1) >= self.endpoints.silence:
            self.close(duration)
        elif span is None:
            if self.end_frame - self.first_frame > 2 * self._look_back:
                self._forget(self.end_frame - self._look_back)
        elif self._seconds_since(span[0]) >= self.endpoints.length:
            self._chunk_before_cut = last_chunk
            self._cut(duration)

    def close(self, duration: float) -> None:
        """End the segment, and start the search afresh, as at the start of an utterance."""
        hypotheses = self.state.nbest()
        if self.ctc_weight and any(map(len, self.ctc)):
            hypotheses = rescored(hypotheses, torch.cat(self.ctc), self.ctc_weight)
        self._add(self._segment(hypotheses, duration))
        self.state = self.state.restarted()
        self._chunk_before_cut = None

    def _cut(self, duration: float) -> None:
        """End the segment in mid-speech. The last word may be unfinished, so it moves on."""
        vocabulary = self.runtime.vocabulary
        best = self.state.commit()
        words = self._segment([best], duration).words
        count = vocabulary.whole_words(best.yseq)
        if 0 < count < len(best.labels) and vocabulary.decode(best.yseq[count:]):
            words = words[:-1]
        count = count or len(best.labels)
        kept = Hypothesis(best.score, best.labels[:count])
        self._add(Segment(vocabulary.decode(kept.yseq), words, [kept]))
        self.state.settled_labels, self.state.settled_score = best.labels[count:], 0.0

    def _add(self, segment: Segment) -> None:
        self.closed.append(segment)
        self._open = None
        if segment.words:
            self.last_word_end = segment.words[-1].end
        recent = self.end_frame - self._look_back
        self._forget(max(int(self.last_word_end / self.frame_seconds), recent))

    def _seconds_since(self, chunk: int) -> float:
        frames = self.end_frame - chunk * self.runtime.grid.chunk_frames
        return round(frames * self.frame_seconds, 6)

    def _forget(self, frame: int) -> None:
        frame = min(max(frame, self.first_frame), self.end_frame)
        if self.ctc:
            self.ctc = (torch.cat(self.ctc)[frame - self.first_frame :].clone(),)
        self.first_frame = frame

    def _segment(self, hypotheses: list[Hypothesis], duration: float) -> Segment:
        best, ctc = hypotheses[0], torch.cat(self.ctc) if self.ctc else None
        bounds = (self.last_word_end, min(duration, self.end_frame * self.frame_seconds))
        words = words_of(self.runtime, best.labels, ctc, self.first_frame, bounds)
        return Segment(self.runtime.vocabulary.decode(best.yseq), words, hypotheses)

    def transcript(self, duration: float, is_final: bool) -> Transcript:
        if self._open is None:
            moment = copy(self)
            moment.state = copy(self.state)
            self._open = cache(
                lambda: (
                    moment._segment(moment.state.nbest(), duration),
                    moment.state.stable_count(),
                )
            )
        vocabulary = self.runtime.vocabulary
        return Transcript(vocabulary, duration, is_final, self.closed, len(self.closed), self._open)
