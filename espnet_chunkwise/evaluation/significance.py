"""How sure an error rate is, and whether two differ."""

import math
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from espnet_chunkwise.evaluation.scoring import count_with_jiwer, find_sclite, run_sclite

_RESAMPLES = 2000
_STATISTICS = re.compile(
    r"# segs: *(\d+)\).*\(mean: *(\S+?)\) \(std dev: *(\S+?)\) \(Z Stat: *(\S+?)\)"
)


def read_trn(path: Path) -> dict[str, list[str]]:
    lines = (line.rpartition("\t") for line in path.read_text(encoding="utf-8").splitlines())
    return {key: units.split() for units, _, key in lines}


def resampled_deviations(scores: Path) -> np.ndarray:
    """How the error rate moves when the utterances are drawn again with replacement.

    The draws depend only on the ids, so those of two systems on one set are paired.
    """
    references, hypotheses = read_trn(scores / "ref.trn"), read_trn(scores / "hyp.trn")
    keys = sorted(references)
    lengths = np.array([len(references[key]) for key in keys])
    errors = np.array([count_with_jiwer([(references[k], hypotheses[k])]).errors for k in keys])
    random = np.random.default_rng(0)
    draws = (random.integers(len(keys), size=len(keys)) for _ in range(_RESAMPLES))
    rates = np.array([errors[draw].sum() / max(lengths[draw].sum(), 1) for draw in draws])
    return rates - errors.sum() / lengths.sum()


def matched_pairs_p(first: Path, second: Path) -> float | None:
    """The p-value of SCTK's matched-pairs sentence-segment test, or None without SCTK."""
    if not (sclite := find_sclite()):
        return None
    if read_trn(first / "hyp.trn") == read_trn(second / "hyp.trn"):
        return 1.0
    # Debian runs both through `sctk`, and elsewhere they lie side by side.
    beside = [str(Path(sclite[0]).resolve().with_name("sc_stats"))]
    sc_stats = ["sctk", "sc_stats"] if len(sclite) == 2 else beside
    if not (len(sclite) == 2 or Path(beside[0]).exists()):
        return None
    systems = (("first", first), ("second", second))
    alignments = b"".join(run_sclite(sclite, path, "sgml", title).stdout for title, path in systems)
    with tempfile.TemporaryDirectory() as scratch:
        command = [*sc_stats, "-p", "-t", "mapsswe", "-v", "-n", "-"]
        report = subprocess.run(command, input=alignments, cwd=scratch, capture_output=True).stdout
    if not (found := _STATISTICS.search(report.decode(errors="replace"))):
        return None
    segments, mean, deviation, z_score = map(float, found.groups())
    if mean and not deviation:  # all segments differ alike, for which SCTK gives Z = 0
        return min(2 * 0.5**segments, 1.0)  # so this is the sign test's
    return math.erfc(abs(z_score) / math.sqrt(2))
