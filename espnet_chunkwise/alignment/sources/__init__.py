"""Where word times come from.

A source takes utterances and AlignOptions, and gives its name for the stored file and, for each
utterance, the words as the aligner spelled them or the reason why there are none.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.folder import Utterance, audio_versions
from espnet_chunkwise.stamps import digest_of, tree_version

type Outcome = WordTimes | str
type Found = tuple[str, Iterable[tuple[str, Outcome]]]

SOURCES = ("mfa", "ctc", "textgrid", "ctm")


@dataclass(frozen=True, kw_only=True)
class AlignOptions:
    source: str
    origin: str | None = None
    """The files to import, or the model to align with."""
    dictionary: str | None = None
    save_model: Path | None = None
    """Where to keep the model that MFA trains."""
    tier: str | None = None
    speaker: str | None = None
    device: str = "cpu"
    jobs: int = 1
    work_dir: Path
    """Holds what an interrupted run needs to resume."""

    def description(self) -> dict[str, object]:
        """What decides the result, including the state of the files that the options name."""
        named = {"origin": self.origin, "dictionary": self.dictionary}
        files = {f"{key} files": tree_version(Path(value)) for key, value in named.items() if value}
        return named | files | {"source": self.source, "tier": self.tier, "speaker": self.speaker}


def fingerprint(utterances: Sequence[Utterance], options: AlignOptions) -> str:
    """Tells whether the work that an interrupted run left behind is this job's."""
    return digest_of([utterances, audio_versions(utterances), options.description()])
