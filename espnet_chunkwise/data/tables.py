"""Text files as users save them: Kaldi's `id value` tables, and YAML."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import yaml

from espnet_chunkwise.atomic import atomic_file
from espnet_chunkwise.errors import UserError, require


@contextmanager
def open_text(path: Path) -> Iterator[Iterator[str]]:
    def lines(file: IO[str]) -> Iterator[str]:
        for line in file:
            if "\0" in line:
                raise UnicodeError
            yield line.lstrip("\ufeff")  # files joined with cat have one on inner lines too

    try:
        with path.open(encoding="utf-8") as file:
            yield lines(file)
    except UnicodeError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line that is not blank."""
    with open_text(path) as file:
        yield from ((n, text) for n, line in enumerate(file, 1) if (text := line.strip()))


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


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """PyYAML would keep the last of two equal keys, and say nothing."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"line {line} gives {key.value} a second time")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    require(isinstance(settings, dict), f"{path}: expected lines of the form `key: value`")
    return settings
