"""Compare experiments in one table: errors, significance, speed, training cost and latency."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "experiments",
        type=Path,
        nargs="+",
        metavar="EXP_DIR",
        help="an experiment after stage 13, or one of its decodings; the first is the baseline",
    )
    parser.add_argument("--set", help="the data set [each test set that all have scored]")
    parser.add_argument("--unit", choices=("word", "char"), help="[char in an unspaced script]")
    parser.add_argument("--word_times", type=Path, help="a CTM file to measure latency against")
    parser.add_argument(
        "-o", "--output", type=Path, help="the Markdown file [comparison.md beside the first]"
    )


def run(args: argparse.Namespace) -> None:
    from espnet_chunkwise.evaluation.comparison import compare
    from espnet_chunkwise.evaluation.comparison_report import write_report
    from espnet_chunkwise.evaluation.systems import find_systems

    systems = find_systems(args.experiments, args.set)
    comparison = compare(systems, args.unit, args.word_times)
    output = args.output or systems[0].experiment.parent / "comparison.md"
    print(write_report(comparison, output))
