"""Whole training steps through asr_train, each side in a process of its own."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
import torch
from material import LABELS_PER_SECOND, RATE, TOKENS, config_of, write_yaml

from espnet_chunkwise.alignment.word_times import WordTimes, write_ctm
from espnet_chunkwise.data.tables import write_table
from espnet_chunkwise.training.cost import read_cost

_STEP = re.compile(r"batch: .*\btrain_time=([\d.e+-]+)")


def write_batch(folder: Path, audio: Sequence[np.ndarray]) -> dict:
    """One batch of real audio with random labels at random times. Gives asr_train's settings."""
    random = np.random.default_rng(0)
    tables: dict[str, dict[str, object]] = {"wav.scp": {}, "text": {}, "shape": {}}
    times = {}
    for number, samples in enumerate(audio):
        key, seconds = f"u{number:03}", len(samples) / RATE
        soundfile.write(path := folder / f"{key}.flac", samples, RATE)
        words = random.choice(TOKENS[2:-1], round(seconds * LABELS_PER_SECOND)).tolist()
        ends = np.sort(random.uniform(0, seconds, len(words)))
        times[key] = WordTimes(words, np.stack([np.r_[0, ends[:-1]], ends], 1))
        for table, value in zip(
            tables.values(), (path, " ".join(words), len(samples)), strict=True
        ):
            table[key] = value
    for name, table in tables.items():
        write_table(folder / name, table)
    write_ctm(folder / "words.ctm", times.items(), "ctm")
    np.savez(folder / "stats.npz", count=1, sum=np.full(80, -7.0), sum_square=np.full(80, 65.0))
    data = [[f"{folder}/wav.scp", "speech", "sound"], [f"{folder}/text", "text", "text"]]
    return {
        **{f"{side}_data_path_and_name_and_type": data for side in ("train", "valid")},
        **{f"{side}_shape_file": [f"{folder}/shape"] for side in ("train", "valid")},
        "word_times": f"{folder}/words.ctm",
        "normalize_conf": {"stats_file": f"{folder}/stats.npz"},
        "batch_type": "sorted",
        "batch_size": len(audio),
        "accum_grad": 1,
        "log_interval": 1,
        "output_dir": f"{folder}/exp",
    }


def training_step(
    side: str, batch: dict, folder: Path, steps: int, use_amp: bool, device: str
) -> tuple[float, float]:
    """The median seconds of `steps` steps after the first, and the peak memory in MiB.

    On the CPU that is the whole process's.
    """
    config = config_of(side) | batch | {"use_amp": use_amp, "ngpu": int(device != "cpu")}
    config["num_iters_per_epoch"] = steps + 1
    if device == "cpu":  # where loading is a small part of a step, and has no core to spare
        config["num_workers"] = 0
    command = [sys.executable, "-m", "espnet_chunkwise.bin.asr_train"]
    command += ["--config", str(write_yaml(folder / "train.yaml", config))]
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    experiment = Path(config["output_dir"])
    shutil.rmtree(experiment, ignore_errors=True)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        # The cost is recorded when the steps end. Validating and saving are not waited for.
        log, seconds = "", []
        while len(seconds) <= steps and (line := process.stderr.readline()):
            log += line
            seconds += map(float, _STEP.findall(line))
        while not (cost := read_cost(experiment)):
            assert process.poll() is None, log + process.stderr.read()
            time.sleep(0.1)
        process.kill()
    return statistics.median(seconds[1:]), cost.peak_bytes / 2**20
