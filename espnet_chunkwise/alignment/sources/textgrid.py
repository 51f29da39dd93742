"""Word times from Praat TextGrids, a file for each utterance or recording."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from praatio import textgrid
from praatio.utilities.errors import PraatioException

from espnet_chunkwise.alignment.matching import letters
from espnet_chunkwise.alignment.sources import AlignOptions, Found, Outcome
from espnet_chunkwise.alignment.sources.segments import cut_segments
from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.folder import Utterance
from espnet_chunkwise.errors import UserError, located, require

# "words" and "Anna - words" as MFA writes them, and MAUS's "ORT" and "ORT-MAU".
_WORD_TIER = re.compile(r"\W*(?:(?P<speaker>.+?)\s*[-_]\s*)?(?:words?|ort|ort-mau)\W*", re.I)
_MOST_WORDS_IN_A_LABEL = 4
# Marks the files that we write, whose clock starts with the utterance even if it is a segment.
_ID_TIER = "utterance id"


def find_times(utterances: Sequence[Utterance], options: AlignOptions) -> Found:
    if options.origin is None:
        raise UserError("the source textgrid needs --from, a folder of TextGrids")
    return "textgrid", _outcomes(utterances, Path(options.origin), options)


def _outcomes(
    utterances: Sequence[Utterance], origin: Path, options: AlignOptions
) -> Iterator[tuple[str, Outcome]]:
    require(origin.exists(), f"{origin}: no such file or folder")
    files: dict[str, list[Path]] = defaultdict(list)
    for path in [origin] if origin.is_file() else origin.rglob("*.TextGrid", case_sensitive=False):
        files[unquote(path.stem)].append(path)
    require(bool(files), f"{origin}: holds no TextGrid files")

    groups: dict[tuple[str, str], list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        name = utterance.id if utterance.id in files else utterance.recording or utterance.id
        groups[name, options.speaker or utterance.speaker].append(utterance)
    for (name, speaker), group in groups.items():
        try:
            require(name in files, f"{origin} has no {name}.TextGrid")
            require(len(files[name]) == 1, f"{origin} has several files named {name}.TextGrid")
            times = read_textgrid(
                files[name][0], options.tier, speaker, options.speaker is not None
            )
        except UserError as error:
            yield from ((utterance.id, str(error)) for utterance in group)
            continue
        is_ours = (
            name == group[0].id == group[0].recording
            and _ID_TIER in _open(files[name][0]).tierNames
        )
        if name == group[0].recording and not is_ours:
            yield from cut_segments([times], group)
        else:
            yield name, times


def _open(path: Path) -> textgrid.Textgrid:
    try:
        return textgrid.openTextgrid(str(path), False, "silence", "rename")
    except UnicodeError:
        raise UserError("neither UTF-8 nor UTF-16 text") from None
    except (PraatioException, ValueError, LookupError, TypeError, AttributeError):
        raise UserError("empty, cut short, or not a TextGrid as Praat saves it as text") from None


def read_textgrid(
    path: Path, tier: str | None = None, speaker: str | None = None, insist: bool = False
) -> WordTimes:
    """The word tier. `speaker` picks among several; with `insist`, a named one must be theirs."""
    with located(path):
        grid = _open(path)
        tiers = {t.name: t for t in grid.tiers if isinstance(t, textgrid.IntervalTier)}
        listing = ", ".join(f"`{name}`" for name in tiers) or "none"
        if tier is None:
            tier = _word_tier(list(tiers), speaker, insist, listing)
        require(tier in tiers, f"no interval tier is named `{tier}`; there are {listing}")
        entries = tiers[tier].entries
        require(
            all(len(label.split()) <= _MOST_WORDS_IN_A_LABEL for _, _, label in entries),
            f"the tier `{tier}` holds whole phrases, not words",
        )
        return WordTimes.from_intervals((label, start, end) for start, end, label in entries)


def _word_tier(names: list[str], speaker: str | None, insist: bool, listing: str) -> str:
    speakers = {name: m["speaker"] for name in names if (m := _WORD_TIER.fullmatch(name))}
    require(bool(speakers), f"no word tier among {listing}; if one is, name it with --tier")
    if len(speakers) == 1 and not (insist and any(speakers.values())):
        return next(iter(speakers))
    theirs = [
        name for name, own in speakers.items() if own and letters(own) == letters(speaker or "")
    ]
    require(
        len(theirs) == 1,
        f"several speakers or word tiers ({', '.join(f'`{name}`' for name in speakers)}), and "
        "none chosen by --speaker, --tier or utt2spk",
    )
    return theirs[0]


def write_textgrids(
    folder: Path, alignments: Mapping[str, WordTimes], durations: Mapping[str, float]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for key, times in alignments.items():
        # Praat has no empty intervals, so a word that takes no time joins the one before.
        entries: list[tuple[float, float, str]] = []
        for word, start, end in WordTimes(times.words, times.spans.round(3)).intervals():
            if end > start:
                entries.append((start, end, word))
            elif entries:
                entries[-1] = (*entries[-1][:2], f"{entries[-1][2]} {word}")
        duration = max(durations.get(key, 0), entries[-1][1] if entries else 0.001)
        grid = textgrid.Textgrid(0, duration)
        grid.addTier(textgrid.IntervalTier("words", entries, 0, duration))
        grid.addTier(textgrid.IntervalTier(_ID_TIER, [(0, duration, key)], 0, duration))
        grid.save(str(folder / f"{quote(key, safe='+=,@')}.TextGrid"), "long_textgrid", True)
