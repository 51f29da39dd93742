"""Everything that is wrong with a data folder, found in one pass."""

from itertools import pairwise
from pathlib import Path

import soundfile

from espnet_chunkwise.data.audio import check_rate, read_samples
from espnet_chunkwise.data.folder import Utterance, line_numbers, read_each, scan_folder
from espnet_chunkwise.errors import UserError, name_some, require, warn


def _read_the_end(utterance: Utterance, audio: soundfile.SoundFile, first: int, last: int) -> None:
    """A FLAC file that was cut short still has its whole length in its header."""
    check_rate(audio.samplerate)
    if audio.format == "FLAC" and last > first:
        require(len(read_samples(audio, 1, last - 1)) == 1, f"{utterance.source}: cut short")


def check_folder(folder: Path) -> tuple[list[Utterance], list[str]]:
    """Gives the utterances and the problems, and warns of what can be used as it is.

    Commands in wav.scp are not run: stage 3 does that, and lists those that fail.
    """
    try:
        utterances, problems = scan_folder(folder)
    except UserError as error:
        return [], [str(error)]
    except FileNotFoundError as error:
        return [], [f"{error.filename}: no such file"]
    names = [n for n in ("wav.scp", "segments", "text", "utt2spk") if (folder / n).exists()]
    lines = {name: line_numbers(folder / name) for name in names}
    listing = "segments" if "segments" in lines else "wav.scp"

    def report(utterance: Utterance, cause: str) -> None:
        place = f"{folder / listing}:{lines[listing][utterance.id]}"
        problems.append(f"{place}: {utterance.id}: {cause}")

    files = (u for u in utterances if u.source and not u.source.endswith("|"))
    list(read_each(files, _read_the_end, report))
    for name, numbers in lines.items():
        if key := next((later for key, later in pairwise(numbers) if later < key), None):
            warn(f"{folder / name}:{numbers[key]}: {key} is out of order; the ids will be sorted")
    text = lines["text"]
    if silent := [f"{u.id} (line {text[u.id]})" for u in utterances if not u.text and u.id in text]:
        warn(f"{folder / 'text'}: empty, so taken as having no speech: {name_some(silent, 100)}")
    return utterances, problems
