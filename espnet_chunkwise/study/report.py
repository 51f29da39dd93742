"""A study as one table and one plot for each test set."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from matplotlib.figure import Figure

from espnet_chunkwise.alignment.word_times import WordTimes, read_stored
from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.errors import UserError, name_some, require
from espnet_chunkwise.evaluation.comparison import metric_of, training_notes
from espnet_chunkwise.evaluation.comparison_report import as_text, markdown_table
from espnet_chunkwise.evaluation.figures import save_figure
from espnet_chunkwise.evaluation.results import METRICS
from espnet_chunkwise.evaluation.systems import System
from espnet_chunkwise.recipe.decode_stages import decoding_settings
from espnet_chunkwise.recipe.model_stages import is_trained
from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.stamps import Stamp, current
from espnet_chunkwise.study.measuring import Scores
from espnet_chunkwise.study.plan import Plan, Run
from espnet_chunkwise.training.cost import read_cost

_KEY = (
    "Error rates are means over the seeds, on {valid} / {test}. The other columns are for {main} "
    "on {test}. Brackets hold paired 95 % intervals, from drawing the utterances and the seeds "
    "again; they need several seeds. Latency runs from the end of a correct word to the end of the "
    "chunk that gave it."
)


class _Result(NamedTuple):
    run: Run
    experiments: list[Path]
    """Those of its seeds that are scored."""
    scores: Scores
    latency_ms: tuple[float, float] | None


def _is_scored(options: Options, name: str) -> bool:
    """Whether a set has scores, and they are of today's model, data and decoding settings."""
    decoded = options.decode_dir / name
    stamp, wanted = Stamp.read(decoded), Stamp.of(12, decoding_settings(options), [])
    try:
        for metric in METRICS:
            current(current(decoded, 12) / f"score_{metric}", 13)
    except UserError:
        return False
    return stamp is not None and stamp.settings == wanted.settings


def _scored(plan: Plan, run: Run, sets: list[str]) -> list[Path]:
    return [
        plan.experiment(run, seed)
        for seed in range(run.seeds)
        if all(_is_scored(plan.decoding(run, seed, d), n) for d in plan.decodings for n in sets)
        and is_trained(plan.training(run, seed))
    ]


def _cells(plan: Plan, result: _Result, others: Mapping[str, _Result], test: str) -> dict[str, str]:
    run, experiments, main, latency = result
    cells = {"run": as_text(run.name)}
    for decoding in plan.decodings:
        folders = ([e / decoding / n for e in experiments] for n in (plan.options.valid_set, test))
        rates = (100 * Scores(each, main.metric).rates.mean() for each in folders)
        cells[decoding] = "{:.1f} / {:.1f}".format(*rates)
    cells["each seed"] = ", ".join(f"{100 * r:.1f}" for r in main.rates) * (run.seeds > 1)
    for name in filter(others.__contains__, plan.references):
        # With one seed, an interval would leave out what is often most of the variation.
        has_spread = min(len(experiments), len(others[name].experiments)) > 1
        form = "{:+.1f} [{:+.1f}, {:+.1f}]" if has_spread else "{:+.1f}"
        difference = form.format(*main.minus(others[name].scores))
        cells[f"minus {name}"] = difference * (name != run.name)
    costs = [cost.cpu_seconds / 60 for cost in map(read_cost, experiments) if cost]
    return cells | {
        "latency, ms: median, 90 %": "{:.0f}, {:.0f}".format(*latency) if latency else "",
        "RTF": f"{main.real_time_factor:.4f}",
        "training, CPU min": f"{np.mean(costs):.1f}" if costs else "",
    }


def _draw(results: list[_Result], title: str) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    families = list(dict.fromkeys(result.run.family for result in results))
    for run, _, scores, latency in results:
        if latency:
            place, colour = latency[0], f"C{families.index(run.family)}"
            rates = 100 * scores.rates
            axes.plot([place] * 2, [rates.min(), rates.max()], color=colour, lw=1)
            axes.plot(place, rates.mean(), "o", color=colour)
            style = {"xytext": (5, 3), "textcoords": "offset points", "fontsize": 8}
            axes.annotate(run.name, (place, rates.mean()), color=colour, **style)  # type: ignore[arg-type]
    axes.margins(0.1)
    axes.grid(alpha=0.3)
    axes.set(xlabel="median emission latency, ms", title=title)
    axes.set_ylabel(f"{results[0].scores.metric.upper()}, % (bars span the seeds)")
    return figure


def _section(
    plan: Plan, scored: Mapping[str, list[Path]], test: str, reference: Mapping[str, WordTimes]
) -> list[str]:
    main = next(iter(plan.decodings))
    first = next(iter(scored.values()))[0] / main / test
    keys, metric, results = read_table(first / "text").keys(), metric_of(first), {}
    for name, experiments in scored.items():
        scores = Scores([experiment / main / test for experiment in experiments], metric)
        results[name] = _Result(plan.runs[name], experiments, scores, scores.latency_ms(reference))
    picture = plan.folder / f"{test}.png"
    save_figure(_draw(list(results.values()), f"{test}, {main}"), picture)
    parts = [
        f"## {metric.upper()} on {as_text(test)}",
        markdown_table([_cells(plan, result, results, test) for result in results.values()]),
        as_text(_KEY.format(valid=plan.options.valid_set, test=test, main=main)),
        f"![]({quote(picture.name)})",
    ]
    if missing := len(keys - reference.keys()):
        parts.append(f"Note: the reference times lack {missing} of the {len(keys)} utterances.")
    return parts


def write_report(plan: Plan, times: Path) -> str:
    tests = plan.options.test_sets.split()
    sets = [plan.options.valid_set, *tests]
    scored = {name: _scored(plan, run, sets) for name, run in plan.runs.items()}
    waiting = [name for name, run in plan.runs.items() if len(scored[name]) < run.seeds]
    scored = {name: experiments for name, experiments in scored.items() if experiments}
    require(bool(scored), f"no run in {plan.folder} is scored on {name_some(sets)}")
    reference = read_stored(times)
    parts = [part for test in tests for part in _section(plan, scored, test, reference)]
    main = next(iter(plan.decodings))
    notes = training_notes([System(name, own[0] / main / sets[0]) for name, own in scored.items()])
    if waiting:
        notes.append(f"Not all seeds are scored yet of {name_some(waiting, 30)}.")
    text = "\n\n".join(["# Study", *parts, *(f"Note: {as_text(note)}" for note in notes)])
    write_text(path := plan.folder / "RESULTS.md", text + "\n")
    print(f"wrote {path}", file=sys.stderr)
    return text
