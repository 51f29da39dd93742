"""Records of what an output was made from, so that nothing stale is used or redone in vain."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import filelock

from espnet_chunkwise.atomic import atomic_folder, write_text
from espnet_chunkwise.errors import UserError, require

STAMP = ".stamp"
AUDIO_DIGEST = "audio_digest"
_SETTLED_SECONDS = 3  # a file may change twice within one tick of its file system's clock
_DATA_TABLES = ("wav.scp", "text", "utt2spk", "segments", "utt2speed", AUDIO_DIGEST)


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def digest_path(path: Path) -> str:
    """A hash of a file, or of the contents that matter directly in a folder."""
    if path.is_dir():
        files = [file for file in path.glob("[!.]*") if file.is_file()]
        if not files and (path / STAMP).exists():  # all is in subfolders, and follows from this
            return digest_path(path / STAMP)
        if (path / "wav.scp").exists():
            files = [file for file in files if file.name in _DATA_TABLES]
        return digest_of({file.name: digest_path(file) for file in files})
    stat = path.stat()
    if time.time() - stat.st_ctime < _SETTLED_SECONDS:
        return _digest_file.__wrapped__(path, None)
    return _digest_file(path, (stat.st_dev, stat.st_ino, stat.st_size, stat.st_ctime_ns))


@lru_cache(maxsize=4096)
def _digest_file(path: Path, version: object) -> str:
    """Stages check the same large tables many times in one run."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_versions(paths: Iterable[Path]) -> str:
    """A hash of the sizes and dates of files that are too many or too large to read."""
    stats = ((path, path.stat()) for path in paths if os.path.isfile(path))
    return digest_of([(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats])


def tree_version(path: Path) -> str:
    return file_versions([path, *sorted(path.rglob("*"))])


@dataclass(frozen=True)
class Stamp:
    stage: int
    settings: dict[str, Any]
    inputs: dict[str, str]

    @classmethod
    def of(cls, stage: int, settings: Mapping[str, object], inputs: Iterable[Path]) -> "Stamp":
        plain = json.loads(json.dumps(settings, default=str))
        return cls(stage, plain, {str(path): digest_path(path) for path in inputs})

    @classmethod
    def read(cls, folder: Path) -> "Stamp | None":
        path = folder / STAMP
        return cls(**json.loads(path.read_bytes())) if path.is_file() else None

    def write(self, folder: Path) -> None:
        write_text(folder / STAMP, json.dumps(asdict(self), indent=1, sort_keys=True))

    def differences(self, other: "Stamp") -> list[str]:
        ours, theirs = self.settings | self.inputs, other.settings | other.inputs
        return sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key))


@contextmanager
def exclusive(path: Path, busy: str | None = None) -> Iterator[None]:
    """Keep other runs away from `path`. Waits for them, or refuses with the message `busy`."""
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        if busy:
            raise UserError(busy) from None
        print(f"waiting for another run that is making {path}", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def build_once(folder: Path, stamp: Stamp, build: Callable[[Path], None]) -> None:
    """Have `build` fill a draft that becomes `folder`, unless `folder` has this stamp already."""
    with exclusive(folder):
        if (earlier := Stamp.read(folder)) == stamp:
            print(f"{folder} is up to date", file=sys.stderr)
            return
        is_ours = earlier is not None and earlier.stage == stamp.stage
        require(
            is_ours or not folder.exists() or not any(folder.iterdir()),
            f"{folder} exists and was not made by stage {stamp.stage}; move it away, or skip that "
            "stage to use it",
        )
        with atomic_folder(folder) as draft:
            build(draft)
            stamp.write(draft)


def current(path: Path, stage: int) -> Path:
    """Return `path` if it exists and nothing that it was made from has changed since."""
    require(path.exists(), f"{path} is missing: run stage {stage} first, with the same options")
    _check_inputs(path, set())
    return path


def _check_inputs(folder: Path, checked: set[str]) -> None:
    if stamp := Stamp.read(folder):
        for name, digest in stamp.inputs.items():
            if not Path(name).exists():
                continue
            if name not in checked:
                checked.add(name)
                _check_inputs(Path(name), checked)
            require(
                digest_path(Path(name)) == digest,
                f"{name} has changed since {folder} was made: run again from stage {stamp.stage}",
            )
