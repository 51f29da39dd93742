"""Get the word times of a Kaldi data folder, as stage 9 does."""

import argparse
import os
import shutil
from pathlib import Path

from espnet_chunkwise.errors import require, warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a folder with wav.scp and text")
    parser.add_argument("--source", required=True, choices=("mfa", "ctc", "textgrid", "ctm"))
    parser.add_argument(
        "--from",
        dest="origin",
        metavar="X",
        help="the CTM file, the TextGrid folder, the CTC model, or MFA's pretrained model",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="the CTM file to write")
    parser.add_argument("--textgrids", type=Path, metavar="DIR", help="also write TextGrids here")
    parser.add_argument("--dictionary", help="MFA's pronunciations: a file or a name [letters]")
    parser.add_argument(
        "--save_model", type=Path, metavar="X.zip", help="keep what MFA trains, and X.dict"
    )
    parser.add_argument("--tier", help="the name of the TextGrids' word tier")
    parser.add_argument("--speaker", help="the speaker to take from TextGrids that have several")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--nj", type=int, default=os.cpu_count(), help="MFA's parallel jobs")
    parser.add_argument(
        "--max_unaligned", type=float, default=5.0, help="the percentage that may fail [5]"
    )


def run(args: argparse.Namespace) -> None:
    from espnet_chunkwise.alignment.align import align
    from espnet_chunkwise.alignment.sources import AlignOptions
    from espnet_chunkwise.alignment.sources.textgrid import write_textgrids
    from espnet_chunkwise.alignment.word_times import stored_source
    from espnet_chunkwise.data.folder import measure_durations, read_folder

    output: Path = args.output
    require(
        not output.exists() or (output.is_file() and stored_source(output) is not None),
        f"{output} exists and is not from `chunkwise align`; choose another name for -o",
    )
    if args.origin:
        origin = Path(args.origin).resolve()
        require(output.resolve() != origin, f"-o would overwrite its own source, {args.origin}")
    require(
        not (args.textgrids and any(args.textgrids.glob("*.TextGrid"))),
        f"{args.textgrids} holds TextGrids, which may have been edited; choose a new folder",
    )
    if args.save_model:
        for path in (args.save_model.with_suffix(suffix) for suffix in (".zip", ".dict")):
            require(not path.exists(), f"--save_model would overwrite {path}; choose another name")
    utterances = read_folder(args.data)
    options = AlignOptions(
        source=args.source,
        origin=args.origin,
        dictionary=args.dictionary,
        save_model=args.save_model,
        tier=args.tier,
        speaker=args.speaker,
        device=args.device,
        jobs=args.nj,
        work_dir=output.with_name(f".{output.name}.work"),
    )
    is_import = args.source in ("ctm", "textgrid")
    # Importing needs no audio, but checks the times against what audio there is.
    durations, _ = measure_durations(utterances, run_commands=is_import)
    if (unknown := len(utterances) - len(durations)) and is_import:
        warn(f"times not checked against the audio of {unknown} utterances: it is unreadable")
    alignment = align(utterances, durations, options)
    alignment.save(output, output.with_name(f"{output.name}.unaligned"), args.max_unaligned)
    if args.textgrids:
        write_textgrids(args.textgrids, alignment.aligned, durations)
    shutil.rmtree(options.work_dir, ignore_errors=True)
