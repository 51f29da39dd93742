"""What a run of a study scored, over its seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.evaluation.comparison import Estimate, estimate
from espnet_chunkwise.evaluation.latency import emission_latencies
from espnet_chunkwise.evaluation.results import load_counts
from espnet_chunkwise.evaluation.significance import resampled_deviations
from espnet_chunkwise.streaming.decoded import EMISSIONS, Speed


@dataclass(frozen=True)
class Scores:
    """One way of decoding on one set."""

    decoded: Sequence[Path]
    """A folder for each seed."""
    metric: str

    @cached_property
    def rates(self) -> np.ndarray:
        return np.array([load_counts(d / f"score_{self.metric}").rate for d in self.decoded])

    @cached_property
    def _deviations(self) -> np.ndarray:
        """[seeds, draws]: from the mean rate, for the same draws of utterances in every run."""
        each = [resampled_deviations(d / f"score_{self.metric}") for d in self.decoded]
        bessel = (len(each) / max(len(each) - 1, 1)) ** 0.5  # few seeds understate their spread
        return np.stack(each) + bessel * (self.rates - self.rates.mean())[:, None]

    def _with_seeds_drawn(self, random: np.random.Generator) -> np.ndarray:
        seeds = random.integers(len(self.decoded), size=self._deviations.shape)
        return np.take_along_axis(self._deviations, seeds, 0).mean(0)

    def minus(self, other: "Scores") -> Estimate:
        """The utterances are paired. Equal seeds of two runs have nothing in common."""
        random = np.random.default_rng(0)
        deviations = self._with_seeds_drawn(random) - other._with_seeds_drawn(random)
        return estimate(self.rates.mean() - other.rates.mean(), deviations)

    def latency_ms(self, reference: Mapping[str, WordTimes]) -> tuple[float, float] | None:
        """The median and the 90th percentile."""
        streamed = (folder for folder in self.decoded if (folder / EMISSIONS).exists())
        seconds = [s for folder in streamed for s in emission_latencies(folder, reference)]
        return tuple(1000 * np.percentile(seconds, [50, 90])) if seconds else None

    @property
    def real_time_factor(self) -> float:
        speeds = list(map(Speed.read, self.decoded))
        return sum(s.seconds for s in speeds) / max(sum(s.audio_seconds for s in speeds), 1e-9)
