"""What training has cost, kept by epoch so that a resumed run counts nothing twice."""

import json
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from espnet_chunkwise.atomic import write_text

_COST = "cost.json"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """Of the GPU's memory where one trained, and otherwise of the process's."""


def _by_epoch(folder: Path) -> dict[str, dict[str, float]]:
    return json.loads((folder / _COST).read_bytes()) if (folder / _COST).exists() else {}


def _cpu_seconds() -> float:
    workers = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + workers.ru_utime + workers.ru_stime


def _peak_resident_bytes() -> int:
    # getrusage would give the parent's peak, where that is higher.
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


@contextmanager
def record_cost(folder: Path, epoch: int, on_gpu: bool) -> Iterator[None]:
    import torch  # a comparison reads costs without it

    started, cpu_before = time.perf_counter(), _cpu_seconds()
    yield
    peak = torch.cuda.max_memory_allocated() if on_gpu else _peak_resident_bytes()
    cost = Cost(time.perf_counter() - started, _cpu_seconds() - cpu_before, peak)
    write_text(folder / _COST, json.dumps(_by_epoch(folder) | {str(epoch): cost._asdict()}))


def read_cost(folder: Path) -> Cost | None:
    if not (epochs := [tuple(cost.values()) for cost in _by_epoch(folder).values()]):
        return None
    seconds, cpu_seconds, peaks = zip(*epochs, strict=True)
    return Cost(sum(seconds), sum(cpu_seconds), max(peaks))
