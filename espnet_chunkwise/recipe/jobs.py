"""Commands of a stage, run side by side through cmd.sh's launchers, each with a log."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from espnet_chunkwise.errors import UserError, naming
from espnet_chunkwise.process import end_with_parent

CORES = len(os.sched_getaffinity(0))


class Job(NamedTuple):
    module: str
    arguments: Sequence[object]
    log: Path


def split_keys(keys: Sequence[str], most_jobs: int, least_per_job: int) -> list[Sequence[str]]:
    """Deal ids to jobs. Each job pays seconds to start, so small sets get few."""
    count = max(min(most_jobs, len(keys) // least_per_job), 1)
    return [keys[index::count] for index in range(count)]


def launcher_words(launcher: str, gpus: int = 0) -> list[str]:
    """What the variable of cmd.sh with this name puts before each command."""
    return shlex.split(os.environ.get(launcher, "").replace("{gpus}", str(gpus)))


def run_jobs(
    jobs: Sequence[Job], launcher: str, on_line: Callable[[str], None] | None = None, gpus: int = 0
) -> None:
    """When one job fails the others are stopped: the ranks of a training would wait for it."""
    prefix = launcher_words(launcher, gpus)
    environment = dict(os.environ)
    if len(jobs) > 1 and not prefix:
        environment.setdefault("OMP_NUM_THREADS", str(max(CORES // len(jobs), 1)))
    processes: list[subprocess.Popen[str]] = []
    failures: list[Exception] = []

    def follow(job: Job, process: subprocess.Popen[str]) -> None:
        try:
            _follow(job, process, on_line)
        except (UserError, OSError) as error:
            failures.append(error)
            for other in processes:
                other.terminate()

    with ExitStack() as stack:
        for job in jobs:
            command = [*prefix, sys.executable, "-m", job.module, *map(str, job.arguments)]
            process = subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=environment,
                encoding="utf-8",
                errors="replace",
                preexec_fn=end_with_parent,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.terminate)
        pool = stack.enter_context(ThreadPoolExecutor(len(jobs)))
        list(pool.map(follow, jobs, processes))
    if failures:
        raise failures[0]


def _follow(
    job: Job, process: subprocess.Popen[str], on_line: Callable[[str], None] | None
) -> None:
    job.log.parent.mkdir(parents=True, exist_ok=True)
    ending = ""
    with naming(job.log), job.log.open("a", encoding="utf-8", buffering=1) as log:
        log.write(f"# {shlex.join(process.args)}\n")  # type: ignore[arg-type]
        for line in process.stdout or ():
            log.write(line)
            if line.startswith("error: ") or not ending.startswith("error: "):
                ending = line
            else:
                ending += line
            if line.startswith(("warning: ", "note: ")):
                sys.stderr.write(line)
            if on_line:
                on_line(line)
    if status := process.wait():
        cause = ending.removeprefix("error: ").strip()
        if status < 0:
            cause = f"{job.module} was killed by signal {-status}"
        raise UserError(f"{cause} (log: {job.log})")
