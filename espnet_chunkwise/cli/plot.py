"""Draw where an utterance's labels land (--word_times), or a model's attention (--model)."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from espnet_chunkwise.errors import UserError, located, require

if TYPE_CHECKING:
    import numpy as np

    from espnet_chunkwise.data.folder import Utterance


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a Kaldi data folder")
    parser.add_argument("utterance", help="an id in it")
    parser.add_argument("--word_times", type=Path, help="from `chunkwise align`")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .png, .pdf or .svg")
    parser.add_argument("--model", type=Path, help="with --word_times, it gives tokens and chunks")
    parser.add_argument("--delay_ms", type=float, help="[the model's, or 320]")
    parser.add_argument("--chunk_size", type=int, help="in frames [the model's, or 15]")


def run(args: argparse.Namespace) -> None:
    require(args.output.suffix in (".png", ".pdf", ".svg"), "-o must end in .png, .pdf or .svg")
    require(bool(args.word_times or args.model), "give --word_times, --model or both")
    if args.word_times:
        _draw_targets(args)
        return
    require(
        args.delay_ms is args.chunk_size is None, "--delay_ms and --chunk_size need --word_times"
    )
    from espnet_chunkwise.evaluation.attention_plot import draw_attention
    from espnet_chunkwise.storage import StoredModel

    model = StoredModel.open(args.model).load()
    _, samples = _load(args, model.grid.sample_rate)
    with located(args.utterance):
        draw_attention(model, args.utterance, samples, args.output)


def _load(args: argparse.Namespace, sample_rate: int) -> tuple["Utterance", "np.ndarray"]:
    from espnet_chunkwise.data.folder import load_audio, read_folder

    def fail(utterance: object, cause: str) -> None:
        raise UserError(f"{args.utterance}: {cause}")

    chosen = [utterance for utterance in read_folder(args.data) if utterance.id == args.utterance]
    require(bool(chosen), f"{args.data} has no utterance {args.utterance}")
    return next(load_audio(chosen, sample_rate, fail))


def _draw_targets(args: argparse.Namespace) -> None:
    from espnet_chunkwise.alignment.word_times import read_stored
    from espnet_chunkwise.evaluation.plot import draw_utterance, rule_of

    rule = rule_of(args.model)
    grid = rule.grid
    if args.delay_ms is not None:
        require(0 <= args.delay_ms <= 5000, "--delay_ms must be from 0 to 5000")
        grid = replace(grid, delay_samples=round(args.delay_ms * grid.sample_rate / 1000))
    if (size := args.chunk_size) is not None:
        grid = replace(grid, chunk_frames=size, block_frames=size, max_labels=None)
    require(grid.chunk_frames >= 2, "chunks need at least 2 frames; give --chunk_size")
    utterance, samples = _load(args, grid.sample_rate)
    times = read_stored(args.word_times).get(args.utterance)
    with located(args.utterance):
        if times is None:
            raise UserError(f"is not in {args.word_times}")
        draw_utterance(utterance, samples, times, replace(rule, grid=grid), args.output)
