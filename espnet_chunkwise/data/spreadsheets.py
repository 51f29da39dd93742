"""Tables with a header line, as corpora ship them and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path

from espnet_chunkwise.data.tables import open_text
from espnet_chunkwise.errors import UserError, name_some, require

_DELIMITERS = "\t,;|"
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def column_name(cell: str) -> str:
    return "_".join(cell.casefold().split())


def _unquoted(cell: str) -> str:
    """Excel quotes a cell between tabs too, if it holds a comma or a quotation mark."""
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match and re.search('[,"]', match[1]) else cell


def read_rows(path: Path, *needed: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its cells by column, named in lower case.

    The header's own delimiter counts. With tabs, quotation marks are text, as in Common Voice,
    unless the header is quoted too or the cell is quoted as Excel does it.
    """
    with open_text(path) as file:
        skipped, header = next(((n, x) for n, x in enumerate(file) if x.strip()), (0, ""))
        delimiter = max(_DELIMITERS, key=header.count)
        is_plain = delimiter == "\t" and not header.startswith('"')
        quoting = csv.QUOTE_NONE if is_plain else csv.QUOTE_MINIMAL
        reader = csv.reader(
            chain([header], file),
            delimiter=delimiter,
            quoting=quoting,  # type: ignore[arg-type]
            skipinitialspace=not is_plain,
            strict=True,
        )
        try:
            columns = [column_name(cell) for cell in next(reader, [])]
            twice = sorted({name for name in columns if name and columns.count(name) > 1})
            require(not twice, f"{path}: the header names {name_some(twice)} twice")
            missing = [name for name in needed if name not in columns]
            require(not missing, f"{path}: its first line has no column {name_some(missing)}")
            for cells in reader:
                line, cells = skipped + reader.line_num, [cell.strip() for cell in cells]
                if is_plain:
                    cells = list(map(_unquoted, cells))
                if not any(cells):
                    continue
                is_unnamed = (cell and not name for name, cell in zip_longest(columns, cells))
                if any(columns[len(cells) :]) or any(is_unnamed):
                    raise UserError(
                        f"{path}:{line}: has {len(cells)} cells, but the first line names "
                        f"{sum(map(bool, columns))} columns"
                    )
                yield line, dict(zip(columns, cells, strict=False))
        except csv.Error as error:
            raise UserError(
                f"{path}:{skipped + reader.line_num}: broken quoting: {error}"
            ) from None
