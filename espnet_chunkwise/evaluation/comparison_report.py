"""A comparison as a Markdown table with plots."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.errors import require
from espnet_chunkwise.evaluation.comparison import Comparison, Row
from espnet_chunkwise.evaluation.figures import BLUE, RED, save_figure

_MARK = "<!-- written by chunkwise compare -->"
_KEY = (
    "The first row of a set is its baseline. Brackets hold 95 % intervals, from drawing the "
    "utterances again; p is from SCTK's matched-pairs test. The real-time factor (RTF) is that of "
    "stage 12, without loading the model. Latency runs from the end of a correct word to the end "
    "of the chunk that gave it."
)


def as_text(text: str) -> str:
    return re.sub(r"([\\|*<>\[\]`&])", r"\\\1", text)


def _cells(row: Row, metric: str) -> dict[str, str]:
    cells = {"system": as_text(row.system.name), "set": as_text(row.system.decoded.name)}
    cells |= {
        name: f"{row.translation[name]:.1f}" if row.translation else "" for name in ("BLEU", "chrF")
    }
    p, cost, latency = row.p_value, row.cost, row.latency_ms
    return cells | {
        metric: "{:.1f} [{:.1f}, {:.1f}]".format(*row.rate),
        "difference": "{:+.1f} [{:+.1f}, {:+.1f}]".format(*row.difference)
        if row.difference
        else "",
        "p": "" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}",
        "RTF": "" if row.speed.stored_features else f"{_real_time_factor(row):.4f}",
        "training, min": f"{cost.seconds / 60:.1f}" if cost else "",
        "CPU min": f"{cost.cpu_seconds / 60:.1f}" if cost else "",
        "peak GiB": f"{cost.peak_bytes / 2**30:.1f}" if cost else "",
        "parameters": f"{row.speed.parameters / 1e6:.2f} M",
        "latency, ms: median, 90 %": (
            "{:.0f}, {:.0f}".format(*latency) if latency else "" if row.streams else "offline"
        ),
    }


def _real_time_factor(row: Row) -> float:
    return row.speed.seconds / max(row.speed.audio_seconds, 1e-9)


def markdown_table(rows: list[dict[str, str]]) -> str:
    """A column is left out where no row has it."""
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    rows = [{name: name for name in columns}, *rows]
    widths = {name: max(3, *(len(row[name]) for row in rows)) for name in columns}
    rows.insert(1, {name: "-" * width for name, width in widths.items()})
    return "\n".join(
        "| " + " | ".join(row[name].ljust(width) for name, width in widths.items()) + " |"
        for row in rows
    )


def _draw(comparison: Comparison) -> Figure:
    rows = comparison.rows
    panels: dict[str, Callable[[Row], tuple[float, float, float] | None]] = {
        f"{comparison.metric}, % (95 % interval)": lambda row: row.rate,
        "real-time factor": lambda row: (
            None if row.speed.stored_features else (_real_time_factor(row),) * 3
        ),
        "training, minutes": lambda row: row.cost and (row.cost.seconds / 60,) * 3,
        "latency, ms (median to 90 %)": lambda row: (
            row.latency_ms and (row.latency_ms[0], *row.latency_ms)
        ),
    }
    panels = {title: value for title, value in panels.items() if any(map(value, rows))}
    figure = Figure(figsize=(2.5 + 2.6 * len(panels), 1 + 0.32 * len(rows)), layout="constrained")
    grid: list[Axes] = list(figure.subplots(1, len(panels), sharey=True, squeeze=False)[0])
    for axes, (title, value_of) in zip(grid, panels.items(), strict=True):
        for place, row in enumerate(rows):
            if values := value_of(row):
                axes.barh(place, values[0], color=BLUE if row.difference else RED)
                axes.plot(values[1:], [place, place], color="black", lw=1)
        axes.set_title(title, fontsize=10)
    sets = {row.system.decoded.name for row in rows}
    labels = [r.system.name + (f" ({r.system.decoded.name})" * (len(sets) > 1)) for r in rows]
    grid[0].set_yticks(range(len(rows)), labels)
    grid[0].invert_yaxis()
    return figure


def write_report(comparison: Comparison, path: Path) -> str:
    """Write the Markdown file and its picture. Gives the table and the notes."""
    require(path.suffix == ".md", f"{path}: the name must end in .md")
    picture = path.with_suffix(".png")
    is_ours = path.is_file() and path.read_bytes().startswith(_MARK.encode())
    for existing in filter(Path.exists, (path, picture)):
        require(is_ours, f"{existing} exists and is not from a comparison; choose another -o")
    table = markdown_table([_cells(row, comparison.metric) for row in comparison.rows])
    notes = [f"Note: {note}" for note in comparison.notes]
    parts = [
        _MARK,
        "# Comparison",
        table,
        *map(as_text, notes),
        _KEY,
        f"![]({quote(picture.name)})",
    ]
    write_text(path, "\n\n".join(parts) + "\n")
    save_figure(_draw(comparison), picture)
    print(f"wrote {path} and {picture}", file=sys.stderr)
    return "\n\n".join([table, *notes])
