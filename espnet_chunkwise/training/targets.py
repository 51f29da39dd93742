"""A model's rule for turning a transcript and its word times into labels and their chunks."""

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


@dataclass(frozen=True)
class TargetRule:
    vocabulary: Vocabulary
    grid: ChunkGrid
    label_time: str

    @classmethod
    def of(cls, model: ChunkwiseModel) -> "TargetRule":
        return cls(model.vocabulary, model.grid, model.label_time)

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
