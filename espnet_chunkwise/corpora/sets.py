"""What every corpus's preparation ends with: data folders, made once."""

import argparse
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from espnet_chunkwise.data.folder import Utterance, write_folder
from espnet_chunkwise.data.tables import write_table
from espnet_chunkwise.errors import require, warn
from espnet_chunkwise.stamps import Stamp, build_once, digest_of


def corpus_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="local/data.sh", description=description)
    parser.add_argument("--corpus", default="", help="the corpus's folder")
    return parser


def supplied(folder: str, variable: str) -> Path:
    """The folder of a corpus that the recipe cannot fetch."""
    require(bool(folder), f"set {variable} in db.sh to the corpus's folder")
    require(Path(folder).is_dir(), f"{folder}: no such folder (from --corpus or {variable})")
    return Path(folder)


def is_audio(file: Path) -> bool:
    return file.suffix.lower() in (".wav", ".flac", ".sph", ".opus", ".ogg", ".mp3")


def audio_by_stem(files: Iterable[Path]) -> dict[str, str]:
    """Copies of a corpus keep its layout, but not always its audio format."""
    return {file.stem: str(file.absolute()) for file in sorted(filter(is_audio, files))}


def write_sets(
    data: Path,
    sets: Mapping[str, Sequence[Utterance]],
    left_out: Mapping[str, str] | None = None,
) -> None:
    """`left_out` gives the reason for each of the corpus's utterances that is in no set."""
    for name, utterances in sets.items():
        require(bool(utterances), f"the corpus has no utterances for the set {name}")
    for name, utterances in sets.items():
        stamp = Stamp.of(1, {"utterances": digest_of(utterances)}, [])
        build_once(data / name, stamp, partial(write_folder, utterances=utterances))
    if left_out:
        write_table(data / "left_out", left_out)
        warn(f"{len(left_out)} utterances of the corpus are in no set; see {data / 'left_out'}")
