"""Results of recognition. Text and word times are worked out when they are first read."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.data.words import join_words
from espnet_chunkwise.search.beams import Hypothesis


class Word(NamedTuple):
    word: str
    start: float
    end: float
    confidence: float


class Segment(NamedTuple):
    """The speech between two endpoints."""

    text: str
    words: list[Word]
    hypotheses: list[Hypothesis]
    """Best first."""


class Result(NamedTuple):
    """One entry of an n-best list, as ESPnet's Speech2Text gives it."""

    text: str
    tokens: list[str]
    token_ids: list[int]
    hypothesis: Hypothesis


@dataclass(frozen=True)
class Transcript:
    """What a stream had recognised at one moment. Later audio does not change this object."""

    vocabulary: Vocabulary
    duration: float
    """Seconds of audio received."""
    is_final: bool
    _closed: Sequence[Segment]
    _closed_count: int
    _open: Callable[[], tuple[Segment, int]]
    """Gives the open segment, and how many of its labels are final."""

    def closed_segments(self, start: int = 0) -> Sequence[Segment]:
        """The segments that an endpoint has ended, from the one numbered `start`."""
        return self._closed[start : self._closed_count]

    @property
    def open_segment(self) -> Segment:
        """What followed the last endpoint. It is empty once the stream has finished."""
        return self._open()[0]

    @property
    def segments(self) -> list[Segment]:
        return [s for s in (*self.closed_segments(), self.open_segment) if s.words]

    @cached_property
    def text(self) -> str:
        return self._joined(self.open_segment.text)

    @cached_property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]

    @property
    def stable_text(self) -> str:
        """The start of `text` that later audio can no longer change."""
        return self._joined(self.open_stable_text)

    @property
    def open_stable_text(self) -> str:
        """The same for `open_segment.text` alone."""
        segment, count = self._open()
        ids = segment.hypotheses[0].yseq[:count]
        return self.vocabulary.decode(ids[: self.vocabulary.whole_words(ids)])

    def _joined(self, open_text: str) -> str:
        return join_words([*(segment.text for segment in self.closed_segments()), open_text])

    def nbest(self, count: int) -> list[Result]:
        """The best combinations of the segments' hypotheses."""
        segments = [*self.closed_segments(), self.open_segment]
        # A combination is its score and the segments where it departs from the best.
        best: list[tuple[float, dict[int, int]]] = [(0.0, {})]
        for index, segment in enumerate(segments):
            options = (
                (score + hypothesis.score, choices | {index: rank} if rank else choices)
                for score, choices in best
                for rank, hypothesis in enumerate(segment.hypotheses[:count])
            )
            best = heapq.nlargest(count, options, key=lambda option: option[0])
        results = []
        for score, choices in best:
            parts = [segment.hypotheses[choices.get(i, 0)] for i, segment in enumerate(segments)]
            whole = Hypothesis(score, [label for part in parts for label in part.labels])
            text = join_words(self.vocabulary.decode(part.yseq) for part in parts)
            tokens = [self.vocabulary.tokens[label] for label in whole.yseq]
            results.append(Result(text, tokens, whole.yseq, whole))
        return results
