"""The one alignment step: any source in, checked word times and a list of failures out."""

import importlib
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from espnet_chunkwise.alignment.matching import match_transcript
from espnet_chunkwise.alignment.sources import SOURCES, AlignOptions
from espnet_chunkwise.alignment.word_times import WordTimes, write_ctm
from espnet_chunkwise.data.folder import END_TOLERANCE, Utterance, original_of
from espnet_chunkwise.data.tables import write_table
from espnet_chunkwise.errors import UserError, require

_OVERLAP_TOLERANCE = 0.05
_REASONS_SHOWN = 5


@dataclass(frozen=True)
class Alignment:
    source: str
    aligned: dict[str, WordTimes]
    unaligned: dict[str, str]
    """The reason for each utterance that has no times."""

    def save(self, path: Path, unaligned_path: Path, max_unaligned: float) -> None:
        """Write the list of failures and, unless there are too many, the times."""
        total = len(self.aligned) + len(self.unaligned)
        percent = 100 * len(self.unaligned) / total
        summary = f"aligned {len(self.aligned)} of {total} utterances ({100 - percent:.2f} %)"
        unaligned_path.unlink(missing_ok=True)
        if self.unaligned:
            write_table(unaligned_path, self.unaligned)
            shown = sorted(self.unaligned.items())[:_REASONS_SHOWN]
            summary += f"; {unaligned_path} lists the others:"
            summary += "".join(f"\n  {key}: {reason}" for key, reason in shown)
        require(
            any(times.words for times in self.aligned.values()), f"no words to store: {summary}"
        )
        check_share(percent / 100, max_unaligned, summary)
        write_ctm(path, sorted(self.aligned.items()), self.source)
        print(summary, file=sys.stderr)


def check_share(unaligned: float, max_percent: float, details: str) -> None:
    require(
        round(100 * unaligned, 9) <= max_percent,
        f"more than {max_percent:g} % failed (--max_unaligned sets this limit): {details}",
    )


def align(
    utterances: Sequence[Utterance], durations: Mapping[str, float], options: AlignOptions
) -> Alignment:
    """Align each utterance or say why not. Speed-perturbed copies take their original's times."""
    require(options.source in SOURCES, f"the source must be one of {', '.join(SOURCES)}")
    by_id = {utterance.id: utterance for utterance in utterances}
    copies = {key: original_of(key) for key in by_id if key != original_of(key)[0] in by_id}
    spoken = [u for u in utterances if u.text and u.id not in copies]
    require(bool(spoken), "every transcript is empty")
    module = importlib.import_module(f"{__package__}.sources.{options.source}")
    source, outcomes = module.find_times(spoken, options)

    aligned = {u.id: WordTimes() for u in utterances if not u.text}
    unaligned = {u.id: f"{options.source} gave no alignment" for u in spoken}
    for key, outcome in outcomes:
        try:
            if isinstance(outcome, str):
                raise UserError(outcome)
            times = match_transcript(by_id[key].text, outcome)
            aligned[key] = _in_order(times, durations.get(key, math.inf))
            del unaligned[key]
        except UserError as error:
            unaligned[key] = " ".join(str(error).split())
    for key, (original, speed) in copies.items():
        if original in aligned:
            aligned[key] = aligned[original].at_speed(speed)
        else:
            unaligned[key] = f"is a copy of {original}, which is not aligned"
    return Alignment(source, aligned, unaligned)


def _in_order(times: WordTimes, duration: float) -> WordTimes:
    """Refuse times that cannot be this utterance's, and smooth away rounding."""
    edges = times.spans.ravel()
    ordered = np.maximum.accumulate(edges)
    if ordered[-1] > duration + END_TOLERANCE:
        raise UserError(
            f"its words end at {ordered[-1]:.2f} s, but its audio at {duration:.2f} s; "
            "times must be in seconds"
        )
    if (overlap := ordered - edges).max() > _OVERLAP_TOLERANCE:
        raise UserError(f"`{times.words[overlap.argmax() // 2]}` overlaps the word before it")
    return WordTimes(times.words, ordered.clip(0, duration).reshape(-1, 2))
