"""Score hypotheses against references with sclite, as stage 13 does."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", type=Path, help="a Kaldi text file: `id words` on each line")
    parser.add_argument("hypothesis", type=Path, help="the same, in any order")
    parser.add_argument("--unit", choices=("word", "char"), default="word")
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> None:
    from espnet_chunkwise.evaluation.scoring import score_files

    counts = score_files(args.reference, args.hypothesis, args.unit)
    if args.json:
        print(json.dumps(asdict(counts) | {"errors": counts.errors, "error_rate": counts.rate}))
        return
    print(
        f"{'WER' if args.unit == 'word' else 'CER'} {100 * counts.rate:.2f} % "
        f"[{counts.errors} / {counts.reference_length}: {counts.substitutions} substituted, "
        f"{counts.deletions} deleted, {counts.insertions} inserted] by {counts.scorer}"
    )
