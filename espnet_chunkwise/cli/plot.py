"""Draw an utterance: its spectrogram, words, chunks, and where each label lands."""

import argparse
from dataclasses import replace
from pathlib import Path

from espnet_chunkwise.errors import UserError, located, require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a Kaldi data folder")
    parser.add_argument("utterance", help="an id in it")
    parser.add_argument("--word_times", type=Path, required=True, help="from `chunkwise align`")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .png, .pdf or .svg")
    parser.add_argument("--model", type=Path, help="take its tokens and chunks [words, 15 x 40 ms]")
    parser.add_argument("--delay_ms", type=float, help="[the model's, or 320]")
    parser.add_argument("--chunk_size", type=int, help="in frames [the model's, or 15]")


def run(args: argparse.Namespace) -> None:
    from espnet_chunkwise.alignment.word_times import read_stored
    from espnet_chunkwise.data.folder import load_audio, read_folder
    from espnet_chunkwise.evaluation.plot import draw_utterance, rule_of

    require(args.output.suffix in (".png", ".pdf", ".svg"), "-o must end in .png, .pdf or .svg")
    rule = rule_of(args.model)
    grid = rule.grid
    if args.delay_ms is not None:
        require(0 <= args.delay_ms <= 5000, "--delay_ms must be from 0 to 5000")
        grid = replace(grid, delay_samples=round(args.delay_ms * grid.sample_rate / 1000))
    if args.chunk_size is not None:
        grid = replace(grid, chunk_frames=args.chunk_size, block_frames=args.chunk_size)
    require(grid.chunk_frames >= 2, "chunks need at least 2 frames; give --chunk_size")
    chosen = [utterance for utterance in read_folder(args.data) if utterance.id == args.utterance]
    require(bool(chosen), f"{args.data} has no utterance {args.utterance}")
    times = read_stored(args.word_times).get(args.utterance)

    def fail(utterance: object, cause: str) -> None:
        raise UserError(cause)

    with located(args.utterance):
        if times is None:
            raise UserError(f"is not in {args.word_times}")
        [(utterance, samples)] = load_audio(chosen, grid.sample_rate, fail)
        draw_utterance(utterance, samples, times, replace(rule, grid=grid), args.output)
