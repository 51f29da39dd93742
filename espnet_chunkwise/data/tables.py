"""Text files as users save them: Kaldi's `id value` tables, and YAML."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from espnet_chunkwise.atomic import atomic_file
from espnet_chunkwise.errors import UserError, require


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line that is not blank."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise UnicodeError
                # Files joined with cat carry a byte-order mark on inner lines too.
                if line := line.lstrip("\ufeff").strip():
                    yield number, line
    except UnicodeError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_table(path: Path, problems: list[str] | None = None) -> dict[str, str]:
    """Read `id value` lines in their order. The value may be empty.

    A repeated id is an error, or is added to `problems` if that is given.
    """
    table: dict[str, str] = {}
    for number, line in read_lines(path):
        key, *value = line.split(maxsplit=1)
        if key in table:
            problem = f"{path}:{number}: the id {key} appears twice"
            if problems is None:
                raise UserError(problem)
            problems.append(problem)
        table[key] = "".join(value)
    return table


def write_table(path: Path, table: Mapping[str, object]) -> None:
    with atomic_file(path) as file:
        file.writelines(f"{key} {table[key]}".rstrip() + "\n" for key in sorted(table))


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    require(isinstance(settings, dict), f"{path}: expected lines of the form `key: value`")
    return settings
