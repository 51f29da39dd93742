"""Kaldi data folders: wav.scp, text, utt2spk and optionally segments."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
import soundfile

from espnet_chunkwise.data.audio import open_audio, read_samples, resample
from espnet_chunkwise.data.tables import read_lines, read_table, write_table
from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.stamps import file_versions

END_TOLERANCE = 0.5
"""Seconds by which a segment or a word may run past the end of its audio, as in Kaldi."""
_SPEED_PREFIX = re.compile(r"sp(\d+(?:\.\d+)?)-(.+)")
_COMMAND_WORD = re.compile(r"""'[^']*'|"[^"]*"|[^\s|<]+""")
_PROBLEMS_SHOWN = 200


@dataclass(frozen=True, slots=True, kw_only=True)
class Utterance:
    id: str
    source: str
    """The wav.scp entry: a path, or a command that ends in `|`."""
    text: str = ""
    speaker: str
    recording: str | None = None
    """Set where the utterance is the part of a recording from `start` to `end`."""
    start: float = 0.0
    end: float = math.inf
    speed: float = 1.0

    def at_speed(self, speed: float) -> "Utterance":
        if speed == 1:
            return self
        prefix = f"sp{speed}-"
        return replace(self, id=prefix + self.id, speaker=prefix + self.speaker, speed=speed)


def original_of(key: str) -> tuple[str, float]:
    """The id that a speed-perturbed copy was made from, and its speed."""
    match = _SPEED_PREFIX.fullmatch(key)
    return (match[2], float(match[1])) if match else (key, 1.0)


def raise_problems(place: object, problems: Sequence[str]) -> None:
    if problems:
        lines = "".join(f"\n  {problem}" for problem in problems[:_PROBLEMS_SHOWN])
        rest = "\n  ..." if len(problems) > _PROBLEMS_SHOWN else ""
        raise UserError(f"{place} has {len(problems)} problem(s):{lines}{rest}")


def line_numbers(table: Path) -> dict[str, int]:
    return {line.split()[0]: number for number, line in read_lines(table)}


def read_folder(folder: Path, *, with_text: bool = True) -> list[Utterance]:
    """The utterances in the order of their ids. An error lists every problem of the tables."""
    utterances, problems = scan_folder(folder, with_text)
    raise_problems(folder, problems)
    return utterances


def scan_folder(folder: Path, with_text: bool = True) -> tuple[list[Utterance], list[str]]:
    """The utterances that can be made out, and the problems of the tables."""
    require(folder.is_dir(), f"{folder}: no such data folder")
    problems: list[str] = []
    tables = {
        name: read_table(folder / name, problems)
        for name in ("wav.scp", "text", "utt2spk", "segments", "utt2speed")
        if name == "wav.scp" or (name == "text" and with_text) or (folder / name).exists()
    }
    lines_of = cache(line_numbers)

    def report(name: str, key: str, cause: str) -> None:
        problems.append(f"{folder / name}:{lines_of(folder / name)[key]}: {key} {cause}")

    listing = "segments" if "segments" in tables else "wav.scp"
    for name in {"text", "utt2spk"} & tables.keys():
        for key in sorted(tables[name].keys() - tables[listing].keys()):
            report(name, key, f"is not in {listing}")
        for key in sorted(tables[listing].keys() - tables[name].keys()):
            report(listing, key, f"is not in {name}")
    for key, source in tables["wav.scp"].items():
        if not source:
            report("wav.scp", key, "has no path")

    utterances = []
    for key, value in sorted(tables[listing].items()):
        recording, start, end, source = None, 0.0, math.inf, value
        if listing == "segments":
            try:
                recording, start, end = _parse_segment(value)
                source = tables["wav.scp"][recording]
            except ValueError:
                report(listing, key, f"needs `recording start end`, start first, but has `{value}`")
                continue
            except KeyError:
                report(listing, key, f"is in the recording {recording}, which wav.scp lacks")
                continue
        utterances.append(
            Utterance(
                id=key,
                source=source,
                text=" ".join(tables.get("text", {}).get(key, "").split()),
                speaker=tables.get("utt2spk", {}).get(key) or key,
                recording=recording,
                start=start,
                end=end,
                speed=float(tables.get("utt2speed", {}).get(key, 1)),
            )
        )
    require(bool(tables[listing]), f"{folder / listing}: lists no utterances")
    return utterances, problems


def _parse_segment(value: str) -> tuple[str, float, float]:
    recording, start_text, end_text = value.split()
    start, end = float(start_text), float(end_text)
    if end == -1:  # Kaldi's way to say "to the end"
        end = math.inf
    if not 0 <= start < end:
        raise ValueError
    return recording, start, end


def write_folder(folder: Path, utterances: Sequence[Utterance]) -> None:
    write_table(folder / "wav.scp", {u.recording or u.id: u.source for u in utterances})
    write_table(folder / "text", {u.id: u.text for u in utterances})
    write_table(folder / "utt2spk", {u.id: u.speaker for u in utterances})
    if any(u.recording for u in utterances):
        segments = {
            u.id: f"{u.recording} {u.start} {-1 if u.end == math.inf else u.end}"
            for u in utterances
        }
        write_table(folder / "segments", segments)
    if speeds := {u.id: u.speed for u in utterances if u.speed != 1}:
        write_table(folder / "utt2speed", speeds)


def audio_versions(utterances: Iterable[Utterance]) -> str:
    """Changes when an audio file does, or a file that a command names."""
    names: list[str] = []
    for source in dict.fromkeys(utterance.source for utterance in utterances):
        words = _COMMAND_WORD.findall(source) if source.endswith("|") else [source]
        names += (word.strip("'\"") for word in words)
    return file_versions(map(Path, names))


def by_source(utterances: Iterable[Utterance]) -> list[list[Utterance]]:
    """Group utterances by their audio, so that each file is opened and each command run once."""
    ordered = sorted(utterances, key=lambda u: (u.source, u.start))
    return [list(group) for _, group in groupby(ordered, lambda u: u.source)]


def read_each[T](
    utterances: Iterable[Utterance],
    read: Callable[[Utterance, soundfile.SoundFile, int, int], T],
    on_failure: Callable[[Utterance, str], None],
) -> Iterator[tuple[Utterance, T]]:
    for group in by_source(utterances):
        try:
            audio = open_audio(group[0].source)
        except UserError as error:
            for utterance in group:
                on_failure(utterance, str(error))
            continue
        with audio:
            for utterance in group:
                try:
                    bounds = _sample_range(utterance, audio.frames, audio.samplerate)
                    result = read(utterance, audio, *bounds)
                except UserError as error:
                    on_failure(utterance, str(error))
                else:
                    yield utterance, result


def load_audio(
    utterances: Iterable[Utterance], rate: int, on_failure: Callable[[Utterance, str], None]
) -> Iterator[tuple[Utterance, np.ndarray]]:
    """Yield each utterance's mono samples at `rate`, or tell `on_failure` why it has none."""

    def read(utterance: Utterance, audio: soundfile.SoundFile, first: int, last: int) -> np.ndarray:
        samples = read_samples(audio, last - first, first)
        return resample(samples, audio.samplerate * utterance.speed, rate)

    return read_each(utterances, read, on_failure)


def measure_durations(
    utterances: Sequence[Utterance], *, run_commands: bool = False
) -> tuple[dict[str, float], dict[str, str]]:
    """Seconds from the audio files' headers, and the cause where one cannot be read.

    Commands take long, so they run only if asked to, and only where no segment gives the length.
    """
    failures: dict[str, str] = {}
    stated = {u.id: (u.end - u.start) / u.speed for u in utterances if u.end < math.inf}
    measured = read_each(
        (
            u
            for u in utterances
            if not u.source.endswith("|") or (run_commands and u.id not in stated)
        ),
        lambda utterance, audio, first, last: (last - first) / audio.samplerate / utterance.speed,
        lambda utterance, cause: failures.update({utterance.id: cause}),
    )
    return stated | {utterance.id: seconds for utterance, seconds in measured}, failures


def _sample_range(utterance: Utterance, frames: int, rate: int) -> tuple[int, int]:
    duration = frames / rate
    if utterance.recording:
        require(
            utterance.start < duration
            and (utterance.end == math.inf or utterance.end <= duration + END_TOLERANCE),
            f"its segment ({utterance.start} to {utterance.end} s) runs past the end of "
            f"{utterance.source} ({duration:.2f} s)",
        )
    return round(utterance.start * rate), round(min(utterance.end, duration) * rate)
