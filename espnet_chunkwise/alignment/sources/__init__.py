"""Where word times come from.

A source takes utterances and AlignOptions, and gives its name for the stored file and, for each
utterance, the words as the aligner spelled them or the reason why there are none.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from espnet_chunkwise.alignment.word_times import WordTimes

type Outcome = WordTimes | str
type Found = tuple[str, Iterable[tuple[str, Outcome]]]

SOURCES = ("mfa", "ctc", "textgrid", "ctm")


@dataclass(frozen=True, kw_only=True)
class AlignOptions:
    source: str
    origin: str | None = None
    """The files to import, or the model to align with."""
    dictionary: str | None = None
    tier: str | None = None
    speaker: str | None = None
    device: str = "cpu"
    jobs: int = 1
    work_dir: Path
    """Holds what an interrupted run needs to resume."""
