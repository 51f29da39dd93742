"""Commands of a stage, run side by side through cmd.sh's launchers, each with a log."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from espnet_chunkwise.errors import UserError


class Job(NamedTuple):
    module: str
    arguments: Sequence[object]
    log: Path


def split_keys(keys: Sequence[str], most_jobs: int, least_per_job: int) -> list[Sequence[str]]:
    """Deal ids to jobs. Each job pays seconds to start, so small sets get few."""
    count = max(min(most_jobs, len(keys) // least_per_job), 1)
    return [keys[index::count] for index in range(count)]


def launcher_words(launcher: str) -> list[str]:
    """What the variable of cmd.sh with this name puts before each command."""
    return shlex.split(os.environ.get(launcher, ""))


def run_jobs(
    jobs: Sequence[Job], launcher: str, on_line: Callable[[str], None] | None = None
) -> None:
    prefix = launcher_words(launcher)
    environment = dict(os.environ)
    if len(jobs) > 1:
        environment.setdefault("OMP_NUM_THREADS", str(max((os.cpu_count() or 1) // len(jobs), 1)))

    def run(job: Job) -> None:
        command = [*prefix, sys.executable, "-m", job.module, *map(str, job.arguments)]
        job.log.parent.mkdir(parents=True, exist_ok=True)
        with (
            job.log.open("a", encoding="utf-8", buffering=1) as log,
            subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=environment,
                encoding="utf-8",
                errors="replace",
            ) as process,
        ):
            log.write(f"# {shlex.join(command)}\n")
            ending = ""
            for line in process.stdout or ():
                log.write(line)
                if line.startswith("error: ") or not ending.startswith("error: "):
                    ending = line
                else:
                    ending += line
                if line.startswith("warning: "):
                    sys.stderr.write(line)
                if on_line:
                    on_line(line)
        if process.returncode:
            cause = ending.removeprefix("error: ").strip()
            if process.returncode < 0:
                cause = f"{job.module} was killed by signal {-process.returncode}"
            raise UserError(f"{cause} (log: {job.log})")

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(run, jobs))
