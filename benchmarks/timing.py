"""How every benchmark measures."""

import statistics
import time
from collections.abc import Callable, Mapping
from itertools import accumulate

import torch

type Work = Callable[[], object]


def median_seconds(work: Mapping[str, Work], repeats: int, device: str = "cpu") -> dict[str, float]:
    """Over interleaved rounds, after one round that warms up."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(repeats + 1):
        for name, run in work.items():
            start = time.perf_counter()
            run()
            if device != "cpu":
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def peak_mebibytes(run: Work, device: str = "cpu") -> float:
    """The most memory that the tensors made by `run` hold at one time."""
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        return (torch.cuda.max_memory_allocated() - before) / 2**20
    with torch.profiler.profile(profile_memory=True) as profile:
        run()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns()))) / 2**20
