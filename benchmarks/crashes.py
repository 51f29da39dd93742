"""Kill a small recipe in every stage, or fill its disk, and check the model that comes out."""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from recipes import OPTIONS, make_recipe

SHORT = "--num_iters_per_epoch 50"
COMMAND = ["./asr.sh", "--python", sys.executable, *OPTIONS, "--use_lm", "true"]
COMMAND += ["--speed_perturb_factors", "0.9 1.0", "--align_args", SHORT, "--asr_args", SHORT]
# In place of a delay: the moment at which this file is being written.
CHECKPOINT = Path("exp/asr_tiny/.checkpoint.pth.partial")


def start(folder: Path, *options: str) -> subprocess.Popen:
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *options], cwd=folder, start_new_session=True, **streams)


def stages(process: subprocess.Popen) -> Iterator[int]:
    for line in process.stderr:
        assert "Traceback" not in line and not line.startswith("error"), (
            line + process.stderr.read()
        )
        if " stage " in line[19:26]:
            yield int(line.split()[2].rstrip(":"))


def finish(folder: Path) -> list[float]:
    """Gives the seconds of each stage."""
    with start(folder) as process:
        starts = [time.monotonic() for _ in stages(process)] + [time.monotonic()]
    assert process.returncode == 0
    return [later - earlier for earlier, later in pairwise(starts)]


def kill(folder: Path, stage: int, delay: float | Path) -> None:
    with start(folder, "--stop_stage", str(stage)) as process:
        next(number for number in stages(process) if number == stage)
        if isinstance(delay, Path):
            (folder / delay).unlink(missing_ok=True)  # left by the kill before
            while not (folder / delay).exists() and process.poll() is None:
                time.sleep(0.0005)
        else:
            time.sleep(delay)
        was_running = process.poll() is None
        if was_running:
            os.killpg(process.pid, signal.SIGKILL)
    print(f"stage {stage}, at {delay}: {'killed' if was_running else 'too late'}", flush=True)


def fill(folder: Path, free_kibibytes: int) -> None:
    space = os.statvfs(folder)
    with (filler := folder / "filler").open("wb") as file:
        os.posix_fallocate(
            file.fileno(), 0, space.f_bavail * space.f_frsize - 1024 * free_kibibytes
        )
    result = subprocess.run(COMMAND, cwd=folder, capture_output=True, text=True)
    filler.unlink()
    assert "Traceback" not in result.stderr, result.stderr
    print(f"{free_kibibytes} KiB free: {result.stderr.splitlines()[-1]}", flush=True)


def check_same(folder: Path, undisturbed: Path) -> None:
    finish(folder)
    experiments = [each / "exp/asr_tiny" for each in (folder, undisturbed)]
    weights = (torch.load(experiment / "valid.acc.ave.pth") for experiment in experiments)
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert len({(experiment / "decode/test/score").read_text() for experiment in experiments}) == 1
    print("the model and its scores are those of the undisturbed run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small_disk", type=Path, help="a file system of 64 MB that may be filled")
    args = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        for folder in (undisturbed := Path(first), killed := Path(second)):
            make_recipe(folder)
        seconds = finish(undisturbed)
        for stage, duration in enumerate(seconds, 1):
            # Two kills in each stage, and two more while a checkpoint is being written.
            delays = [round(random.uniform(0.1, 0.7) * duration, 3) for _ in range(2)]
            for delay in [CHECKPOINT] * 2 * (stage == 11) + sorted(delays):
                kill(killed, stage, delay)
        check_same(killed, undisturbed)
        if args.small_disk:
            assert shutil.disk_usage(args.small_disk).total < 2**30, "that disk is not small"
            with tempfile.TemporaryDirectory(dir=args.small_disk) as third:
                make_recipe(Path(third))
                for free in (1000, 5500, 1500):
                    fill(Path(third), free)
                check_same(Path(third), undisturbed)


if __name__ == "__main__":
    main()
