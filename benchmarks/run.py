"""Us, ESPnet's stock transducer and the bare matrix products, at the papers' size, in one run."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from losses import losses
from material import RATE, ROOT, speech
from products import encoder_limits
from recognisers import fastest_paths, our_int8_runtime, our_runtime, recognisers
from scaling import scaling
from searches import searches
from timing import median_seconds, peak_mebibytes
from training_step import training_step, write_batch

from espnet_chunkwise.errors import exit_on_user_error
from espnet_chunkwise.process import reuse_freed_memory

PARTS = ("search", "loss", "decoding", "int8", "scaling", "training")
_CPU_ONLY = ("int8", "scaling")
STREAMS = 16
_BASELINES = (("", "stock default"), ("_maes", "stock maes"), ("_rnnt", "rnnt"))

# A ratio's key -> the two measurements that it divides. Higher is better.
TIME_RATIOS = {
    **{
        f"{mode}_{head}{suffix}": (f"{mode} {baseline}", f"{mode} {head}")
        for mode in ("offline", "streaming")
        for head in ("aligner", "chat")
        for suffix, baseline in _BASELINES
    },
    **{
        f"batched_aligner{suffix}": (f"streaming {baseline}", "streaming aligner, one batch")
        for suffix, baseline in (*_BASELINES[:2], ("_rnnt", "rnnt, one batch"))
    },
    "fastest_path": ("streaming stock int8 maes", "streaming aligner int8"),
    "many_streams": ("streaming stock int8 maes", "streaming aligner int8, 16 streams"),
    "encoder_limit": ("products int8", "encoder int8"),
    "encoder_limit_fp32": ("products fp32", "encoder fp32"),
    **{
        f"search_{key}{suffix}": (f"search {baseline}", f"search {head}")
        for suffix, head in (
            ("", "aligner"),
            ("_chat", "chat"),
            ("_batch", "aligner, one batch"),
            ("_threshold", "aligner, threshold"),
        )
        for key, baseline in (
            ("default", "stock default"),
            ("maes", "stock maes"),
            ("rnnt", "rnnt"),
        )
    },
    "loss_time_aligner": ("loss stock", "loss aligner"),
    "loss_time_chat": ("loss stock", "loss chat"),
    "loss_time_summed": ("loss stock, 15 s", "loss summed, 15 s"),
    "step_time": ("step stock", "step ours"),
    "step_time_fp32": ("step stock fp32", "step chat fp32"),
    "step_time_stock_fp32": ("step stock fp32", "step ours"),
}
MEMORY_RATIOS = {
    key.replace("time", "memory"): pair for key, pair in TIME_RATIOS.items() if "_time" in key
}


def measure(args: argparse.Namespace, scratch: Path) -> tuple[dict[str, float], dict[str, float]]:
    """Seconds and MiB. The decoding rows are for the same amount of audio."""
    device, is_cpu = args.device, args.device == "cpu"
    audio = [samples for _, samples in speech(args.audio, 4 if is_cpu else 32)]
    durations = [len(samples) / RATE for samples in audio]
    seconds, memory = {"audio": sum(durations)}, {}

    def time_all(work: dict) -> None:
        seconds.update(median_seconds(work, args.repeats, device))

    for part in args.only or [part for part in PARTS if is_cpu or part not in _CPU_ONLY]:
        print(f"measuring: {part}", file=sys.stderr)
        if part == "search":
            time_all(searches(durations, device))
        elif part == "loss":
            time_all(work := losses(device))
            memory |= {name: peak_mebibytes(run, device) for name, run in work.items()}
        elif part == "decoding":
            time_all(recognisers(audio, scratch, device))
        elif part == "int8":
            runtime, many = (
                our_int8_runtime(scratch),
                [x for _, x in speech(args.audio, 4 * STREAMS)],
            )
            many = many[2 * STREAMS : 3 * STREAMS]  # of like length, so that all run to the end
            time_all(fastest_paths(runtime, audio, many, scratch))
            seconds["streaming aligner int8, 16 streams"] *= sum(map(len, audio)) / sum(
                map(len, many)
            )
            time_all(encoder_limits(runtime, our_runtime("aligner", True, scratch, device)))
        elif part == "scaling":
            time_all(scaling(np.concatenate(audio)))
        else:
            for name, (step, peak) in training_steps(args, scratch).items():
                seconds[f"step {name}"], memory[f"step {name}"] = step, peak
    return seconds, memory


def training_steps(args: argparse.Namespace, scratch: Path) -> dict[str, tuple[float, float]]:
    """`stock` is its faster precision, and `ours` the slower head at that head's faster one."""
    size = args.batch_size or (8 if args.device == "cpu" else 32)
    # As a sorted batch of LibriSpeech's training set is: of like length, near its median of 14 s.
    ranked = [samples for _, samples in speech(args.audio, 200)]
    batch = write_batch(scratch, sorted(ranked, key=lambda x: abs(len(x) - 14 * RATE))[:size])

    def step(side: str, use_amp: bool) -> tuple[float, float]:
        return training_step(
            side, batch, scratch, 1 if args.device == "cpu" else 20, use_amp, args.device
        )

    # They do not fit in memory together, so they take turns.
    sides = {f"{side} bf16": (side, True) for side in ("aligner", "stock", "chat")}
    sides |= {f"{side} fp32": (side, False) for side in ("stock", "chat")}
    rounds = [{name: step(*side) for name, side in sides.items()} for _ in range(args.repeats)]
    found = {name: tuple(np.median([each[name] for each in rounds], 0)) for name in sides}
    slower = max(found["aligner bf16"], found["chat bf16"])
    found["stock"] = min(found["stock bf16"], found["stock fp32"])
    return found | {"ours": min(slower, found["chat fp32"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_audio = ROOT.parent / "shared" / "data" / "LibriSpeech" / "test-clean"
    parser.add_argument(
        "--audio", type=Path, default=default_audio, help="LibriSpeech's test-clean"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batch_size", type=int, help="of the training step [8; 32 on a GPU]")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    reuse_freed_memory()  # as the commands do; it serves both sides
    with exit_on_user_error(), tempfile.TemporaryDirectory() as scratch:
        seconds, memory = measure(args, Path(scratch))

    rows = [
        (key, theirs, values[theirs], ours, values[ours], unit)
        for ratios, values, unit in ((TIME_RATIOS, seconds, "s"), (MEMORY_RATIOS, memory, "MiB"))
        for key, (theirs, ours) in ratios.items()
        if ours in values
    ]
    ratios = {key: theirs / ours for key, _, theirs, _, ours, _ in rows}
    growth = {
        name.removesuffix(", 60 s"): value / seconds[name.replace("60 s", "6 s")]
        for name, value in seconds.items()
        if name.endswith(", 60 s")
    }
    if args.json:
        found = {"seconds": seconds, "mebibytes": memory, "ratios": ratios, "tenfold_audio": growth}
        print(json.dumps({"device": args.device, "threads": args.threads} | found, indent=1))
        return
    print(f"{args.device}, {args.threads} thread(s); decoding {seconds['audio']:.1f} s, beam 8\n")
    print("| key | baseline | | ours | | ratio |\n" + "|---" * 6 + "|")
    for key, baseline, theirs, name, ours, unit in rows:
        cells = (baseline, f"{theirs:.4g} {unit}", name, f"{ours:.4g} {unit}", f"{ratios[key]:.2f}")
        print(f"| {key} | {' | '.join(cells)} |")
    for name, factor in growth.items():
        print(f"\n{name}: ten times the audio takes {factor:.1f} times as long")


if __name__ == "__main__":
    main()
