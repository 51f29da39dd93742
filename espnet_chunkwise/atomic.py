"""Files and folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from espnet_chunkwise.errors import naming


@contextmanager
def atomic_file(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """Open a draft that replaces `path` when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        with naming(path), draft.open(mode, encoding=None if "b" in mode else "utf-8") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class AtomicPath(Path):
    """For code of others that opens its files with `with path.open("w")`."""

    def open(self, mode: str = "r", *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        if mode == "w":
            return atomic_file(Path(self))
        return super().open(mode, *arguments, **options)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Give an empty folder that replaces `path` when the block ends without an error.

    After an error the draft stays until the next try, so that its logs can be read.
    """
    draft = path.with_name(f".{path.name}.partial")
    previous = path.with_name(f".{path.name}.previous")
    for leftover in (draft, previous):
        shutil.rmtree(leftover, ignore_errors=True)
    draft.mkdir(parents=True)
    yield draft
    if path.exists():
        path.rename(previous)
    draft.rename(path)
    shutil.rmtree(previous, ignore_errors=True)
