"""Faults that the user can mend, and how commands report them."""

import importlib
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType


class UserError(ValueError):
    """Bad input or a bad setting. The message names the place and the cause."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise UserError(
            f"this needs {module}; run: {sys.executable} -m pip install {_extra_packages(extra)}"
        ) from None


def _extra_packages(extra: str) -> str:
    """They are named one by one, as this package may have come from a file or a git URL."""
    from importlib.metadata import requires

    lines = (line.partition(";") for line in requires("espnet-chunkwise") or ())
    return shlex.join(package.strip() for package, _, marker in lines if f'"{extra}"' in marker)


def name_some(names: Sequence[str], limit: int = 10) -> str:
    """Join names for a message: "a, b and 3 more"."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the file or utterance in front of a UserError raised inside."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


@contextmanager
def naming(path: object) -> Iterator[None]:
    """A failed write, as on a full disk, does not say which file it was for."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """End a command with one message instead of a traceback."""
    try:
        yield
    except UserError as error:
        # A data loader wraps its worker's traceback around the message.
        sys.exit("error: " + str(error).rpartition("UserError: ")[2].strip())
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
    except KeyboardInterrupt:
        sys.exit(130)
