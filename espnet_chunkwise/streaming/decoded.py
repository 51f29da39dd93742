"""What `asr_inference` needs from any model, and the folder that it writes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.data.tables import write_table
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.data.words import timed_words

EMISSIONS = "emitted"
"""For each word of a streaming model's text, the seconds of audio that it had read by then."""
TABLES = ("text", "token", "token_int", "score", EMISSIONS)
SPEED = "speed.json"


class Decoded(NamedTuple):
    ids: Sequence[int]
    score: float
    emitted: Sequence[float] | None = None
    """For each label, the end of the audio chunk that gave it. None for an offline model."""


type Outcome = tuple[float, list[Decoded]] | str
"""The audio's seconds and the n-best list, or the reason why there are none."""


class Speed(NamedTuple):
    audio_seconds: float
    seconds: float
    """From reading the audio to the text, without loading the model."""
    device: str
    parameters: int
    stored_features: bool = False
    """Whether the time may leave out a pretrained front end."""

    def write(self, folder: Path) -> None:
        write_text(folder / SPEED, json.dumps(self._asdict()))

    @classmethod
    def read(cls, folder: Path) -> "Speed":
        return cls(**json.loads((folder / SPEED).read_bytes()))


class OutputTables:
    """ESPnet's `<n>best_recog` folders."""

    def __init__(self, vocabulary: Vocabulary):
        self.vocabulary = vocabulary
        self.tables: dict[str, dict[str, object]] = defaultdict(dict)

    def add(self, key: str, nbest: Sequence[Decoded]) -> None:
        for rank, (ids, score, emitted) in enumerate(nbest, 1):
            row = {
                "text": self.vocabulary.decode(ids),
                "token": " ".join(self.vocabulary.tokens[label] for label in ids),
                "token_int": " ".join(map(str, ids)),
                "score": str(score),
            }
            if emitted is not None:
                last_labels = self._last_labels(row["text"], ids)
                row[EMISSIONS] = " ".join(f"{emitted[index]:.3f}" for index in last_labels)
            for name, value in row.items():
                self.tables[f"{rank}best_recog/{name}"][key] = value

    def _last_labels(self, text: str, ids: Sequence[int]) -> list[int]:
        spellings = (self.vocabulary.spelling(self.vocabulary.tokens[label]) for label in ids)
        label_ends = list(accumulate(len("".join(spelled.split())) for spelled in spellings))
        return np.searchsorted(label_ends, list(accumulate(map(len, timed_words(text))))).tolist()

    def write(self, folder: Path) -> None:
        for name in TABLES:
            for earlier in folder.glob(f"[0-9]*best_recog/{name}"):
                earlier.unlink()
        for name, table in self.tables.items():
            write_table(folder / name, table)
