"""Everything that is measured about each system of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from espnet_chunkwise.alignment.word_times import WordTimes, read_stored
from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.data.words import UNSPACED_CHARACTER
from espnet_chunkwise.errors import name_some, require
from espnet_chunkwise.evaluation.latency import emission_latencies
from espnet_chunkwise.evaluation.results import load_counts
from espnet_chunkwise.evaluation.significance import matched_pairs_p, read_trn, resampled_deviations
from espnet_chunkwise.evaluation.systems import System
from espnet_chunkwise.evaluation.translation import TRANSLATION_SCORES, read_translation_scores
from espnet_chunkwise.streaming.decoded import EMISSIONS, Speed
from espnet_chunkwise.training.cost import Cost, read_cost

type Estimate = tuple[float, float, float]
"""A percentage, and the ends of its 95 % interval."""


@dataclass(frozen=True, kw_only=True)
class Row:
    system: System
    rate: Estimate
    difference: Estimate | None
    """To the baseline. None for the baseline itself."""
    p_value: float | None
    translation: dict[str, Any] | None
    speed: Speed
    cost: Cost | None
    streams: bool
    latency_ms: tuple[float, float] | None
    """The median and the 90th percentile."""


@dataclass(frozen=True)
class Comparison:
    metric: str
    rows: list[Row]
    notes: list[str]


def estimate(value: float, deviations: np.ndarray) -> Estimate:
    low, high = 100 * (value + np.percentile(deviations, [2.5, 97.5]))
    return 100 * value, low, high


def _row(
    system: System, baseline: System, metric: str, reference: Mapping[str, WordTimes] | None
) -> Row:
    scores, base = (each.decoded / f"score_{metric}" for each in (system, baseline))
    require(
        read_trn(scores / "ref.trn") == read_trn(base / "ref.trn"),
        f"{system.decoded} and {baseline.decoded} were scored against different references",
    )
    rate, deviations = load_counts(scores).rate, resampled_deviations(scores)
    difference = p_value = latency = None
    if system != baseline:
        gap = rate - load_counts(base).rate
        difference = estimate(gap, deviations - resampled_deviations(base))
        p_value = matched_pairs_p(base, scores)
    streams = (system.decoded / EMISSIONS).exists()
    if streams and reference and (seconds := emission_latencies(system.decoded, reference)):
        median, ninetieth = 1000 * np.percentile(seconds, [50, 90])
        latency = (median, ninetieth)
    bleu = system.decoded / TRANSLATION_SCORES
    return Row(
        system=system,
        rate=estimate(rate, deviations),
        difference=difference,
        p_value=p_value,
        translation=read_translation_scores(bleu) if bleu.exists() else None,
        speed=Speed.read(system.decoded),
        cost=read_cost(system.experiment),
        streams=streams,
        latency_ms=latency,
    )


def metric_of(decoded: Path, unit: str | None = None) -> str:
    """wer, or cer for a script without spaces."""
    if unit is None:
        words = read_trn(decoded / "score_wer" / "ref.trn").values()
        unspaced = sum(bool(UNSPACED_CHARACTER.search("".join(row))) for row in words)
        unit = "char" if unspaced > len(words) / 2 else "word"
    return "wer" if unit == "word" else "cer"


def compare(systems: Sequence[System], unit: str | None, word_times: Path | None) -> Comparison:
    """The first system of each set is its baseline."""
    metric = metric_of(systems[0].decoded, unit)
    baselines = {system.decoded.name: system for system in reversed(systems)}
    reference = read_stored(word_times) if word_times else None
    notes = training_notes(systems)
    for name, baseline in baselines.items() if reference is not None else ():
        keys = read_table(baseline.decoded / "text").keys()
        missing = len(keys - (reference or {}).keys())
        require(missing < len(keys), f"{word_times} has no utterance of the set {name}")
        if missing:
            notes.append(f"{word_times} lacks {missing} of the {len(keys)} utterances of {name}.")
    rows = [_row(s, baselines[s.decoded.name], metric, reference) for s in systems]

    if word_times is None and any(row.streams for row in rows):
        notes.append("Latency needs reference word times: give --word_times.")
    if any(row.difference and row.p_value is None for row in rows):
        notes.append("The p-values need SCTK's sc_stats: apt-get install sctk.")
    if len({row.speed.device for row in rows}) > 1:
        places = (f"{row.system.name} on {row.speed.device}" for row in rows)
        notes.append(f"The real-time factors do not compare: {'; '.join(places)}.")
    return Comparison(metric.upper(), rows, notes)


def training_notes(systems: Sequence[System]) -> list[str]:
    by_experiment = {system.experiment: system for system in systems}
    first, *others = by_experiment.values()
    own, notes = first.training_utterances(), []
    for system in others:
        theirs = system.training_utterances()
        if own is None or theirs is None:
            notes.append(f"It is not known whether {system.name} had {first.name}'s training data.")
        elif theirs != own:
            differing = sorted({key for key, _ in theirs ^ own})
            notes.append(
                f"{system.name} was not trained on the same utterances as {first.name}: "
                f"{len(theirs)} against {len(own)}, differing in {name_some(differing, 3)}."
            )
    return notes
