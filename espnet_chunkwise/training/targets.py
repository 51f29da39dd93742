"""A model's rule for turning a transcript and its word times into labels and their chunks."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from espnet_chunkwise.alignment.chunks import ChunkGrid
from espnet_chunkwise.alignment.token_times import token_times
from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.folder import END_TOLERANCE
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.data.words import timed_words
from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.model import ChunkwiseModel


def _unlimited(frames: int) -> float:
    return math.inf


@dataclass(frozen=True)
class TargetRule:
    vocabulary: Vocabulary
    grid: ChunkGrid
    label_time: str
    room: Callable[[int], float]
    """The most labels that the head can place in so many frames."""

    @classmethod
    def of(cls, model: ChunkwiseModel) -> "TargetRule":
        room = model.joiner.room if model.joiner else _unlimited
        return cls(model.vocabulary, model.grid, model.label_time, room)

    def fits(self, label_count: int, samples: int) -> bool:
        frames = self.grid.padded_samples(samples) // self.grid.frame_samples
        return label_count <= self.room(frames)

    def check_fit(self, label_count: int, samples: int) -> None:
        require(
            self.fits(label_count, samples),
            f"{label_count} labels do not fit in the slots of its audio",
        )

    def label_times(self, text: str, times: WordTimes | None, samples: int) -> np.ndarray:
        """The time of each label, once the word times are known to belong to this utterance."""
        if not text.strip():
            return np.empty(0)
        if times is None:
            raise UserError("has no word times")
        require(
            times.words == timed_words(text),
            "its word times are for other words than its transcript's; `chunkwise align` or "
            "stage 9 matches them",
        )
        duration, end = samples / self.grid.sample_rate, times.spans[-1, 1]
        require(
            end <= duration + END_TOLERANCE,
            f"its words end at {end:.2f} s, but its audio at {duration:.2f} s",
        )
        return token_times(text, times, self.vocabulary, self.label_time)

    def label_chunks(self, text: str, times: WordTimes | None, samples: int) -> np.ndarray:
        return self.grid.assign(self.label_times(text, times, samples), samples)
