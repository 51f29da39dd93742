"""The stored form of every alignment: a CTM file of the transcript's own words.

    ;; espnet-chunkwise word_times 1 source=mfa
    utterance 1 0.350 0.230 WORD

Scripts that are written without spaces have a line for each character.
"""

import re
import sys
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path

import numpy as np

from espnet_chunkwise.atomic import atomic_file
from espnet_chunkwise.data.tables import read_lines
from espnet_chunkwise.errors import UserError, require

FORMAT_VERSION = 1
_HEADER = re.compile(r";; espnet-chunkwise word_times (\d+) source=(\S+)")


@dataclass(frozen=True)
class WordTimes:
    words: list[str] = field(default_factory=list)
    spans: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    """[words, 2]: start and end in seconds."""

    @classmethod
    def from_intervals(cls, intervals: Iterable[tuple[str, float, float]]) -> "WordTimes":
        rows = list(intervals)
        spans = np.array([row[1:] for row in rows], dtype=float).reshape(-1, 2)
        return cls([row[0] for row in rows], spans)

    def intervals(self) -> list[tuple[str, float, float]]:
        return list(zip(self.words, *self.spans.T.tolist(), strict=True))

    def at_speed(self, speed: float) -> "WordTimes":
        return WordTimes(self.words, self.spans / speed)

    def shifted(self, seconds: float) -> "WordTimes":
        return WordTimes(self.words, self.spans + seconds)

    def select(self, indices: np.ndarray) -> "WordTimes":
        return WordTimes([self.words[index] for index in indices.tolist()], self.spans[indices])


def read_ctm(path: Path) -> dict[tuple[str, str], WordTimes]:
    """The words of each id and channel in the order of their starts, from lines in any order."""
    # Interned words and packed floats keep ten million lines within a few hundred MB.
    rows: dict[tuple[str, str], tuple[list[str], array[float]]] = {}
    for number, line in read_lines(path):
        if line.startswith(";;"):
            continue
        try:
            key, channel, start_text, duration_text, word = line.split()[:5]
            start, duration = float(start_text), float(duration_text)
            if not (start >= 0 and duration >= 0 and isfinite(start + duration)):
                raise ValueError
        except ValueError:
            raise UserError(
                f"{path}:{number}: expected `id channel start duration word` with times in "
                f"seconds, such as `utt1 1 0.35 0.2 GO`, but found `{line[:200]}`"
            ) from None
        words, times = rows.get((key, channel)) or rows.setdefault((key, channel), ([], array("d")))
        words.append(sys.intern(word))
        times.append(start)
        times.append(start + duration)
    result = {}
    for name in list(rows):
        words, times = rows.pop(name)
        spans = np.frombuffer(times).reshape(-1, 2)
        result[name] = WordTimes(words, spans).select(np.argsort(spans[:, 0], kind="stable"))
    return result


def read_stored(path: Path) -> dict[str, WordTimes]:
    return {key: times for (key, _), times in read_ctm(path).items()}


def stored_source(path: Path) -> str | None:
    """What made a stored alignment, or None for a CTM file from elsewhere."""
    _, first_line = next(read_lines(path), (0, ""))
    if not (header := _HEADER.fullmatch(first_line)):
        return None
    require(
        int(header[1]) <= FORMAT_VERSION,
        f"{path}: format version {header[1]} needs a newer espnet-chunkwise",
    )
    return header[2]


def write_ctm(path: Path, alignments: Iterable[tuple[str, WordTimes]], source: str) -> None:
    with atomic_file(path) as file:
        file.write(f";; espnet-chunkwise word_times {FORMAT_VERSION} source={source}\n")
        for key, times in alignments:
            # Rounding the ends, not the durations, keeps touching words touching.
            rounded = WordTimes(times.words, times.spans.round(3))
            file.writelines(
                f"{key} 1 {start:.3f} {end - start:.3f} {word}\n"
                for word, start, end in rounded.intervals()
            )
