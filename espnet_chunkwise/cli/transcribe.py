"""Transcribe audio files, Kaldi data folders, or raw audio on standard input."""

import argparse
import json
import os
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.cli.recogniser import add_model_arguments, load_recogniser
from espnet_chunkwise.errors import UserError, name_some, require
from espnet_chunkwise.streaming.formats import Events, ctm, subtitles, transcript_json

if TYPE_CHECKING:
    from espnet_chunkwise.data.folder import Utterance
    from espnet_chunkwise.streaming.transcript import Transcript

SUFFIXES = {"text": "txt", "json": "json", "ctm": "ctm", "srt": "srt", "vtt": "vtt"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("audio", nargs="+", help="files, data folders, or - for standard input")
    parser.add_argument("--format", choices=SUFFIXES, default="text")
    parser.add_argument("--output_dir", type=Path, help="write a file for each input here")
    raw = parser.add_argument_group("raw audio on standard input")
    raw.add_argument("--sample_rate", type=int, help="[the model's]")
    raw.add_argument("--sample_format", choices=("s16le", "f32le"), default="s16le")
    raw.add_argument("--channels", type=int, default=1)


def run(args: argparse.Namespace) -> None:
    if "-" in args.audio:
        require(args.audio == ["-"] and not args.output_dir, "- goes alone, to standard output")
        _transcribe_live(args)
    else:
        _transcribe_files(args)


def _render(name: str, transcript: "Transcript", args: argparse.Namespace) -> str:
    if args.format == "text":
        return transcript.text + "\n"
    if args.format == "json":
        return (
            json.dumps({"id": name} | transcript_json(transcript, args.nbest), ensure_ascii=False)
            + "\n"
        )
    return ctm(name, transcript) if args.format == "ctm" else subtitles(transcript, args.format)


def _collect(names: list[str]) -> tuple[list["Utterance"], set["Utterance"]]:
    """All the utterances, and those among them that come from data folders."""
    from espnet_chunkwise.data.folder import Utterance, read_folder

    utterances, listed = [], set()
    for name in names:
        path = Path(name)
        if os.path.isfile(path / "wav.scp"):
            utterances += (own := read_folder(path, with_text=False))
            listed.update(own)
        else:
            # The dot keeps a file name that ends in | from being taken for a command.
            source = f"{name}/." if name.endswith("|") else name
            utterances.append(
                Utterance(id=path.stem.encode(errors="replace").decode(), source=source, speaker="")
            )
    return utterances, listed


def _transcribe_files(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    utterances, listed = _collect(args.audio)
    require(
        len(utterances) == 1 or args.output_dir or args.format not in ("srt", "vtt"),
        f"several {args.format} files need --output_dir",
    )
    if args.output_dir or args.format == "ctm":
        twice = [key for key, count in Counter(u.id for u in utterances).items() if count > 1]
        require(not twice, f"several inputs would be written as {name_some(twice)}")
    speech2text = load_recogniser(args)
    from espnet_chunkwise.streaming.files import transcribe_utterances

    failures = 0
    shape = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=len(utterances), bar_format=shape, delay=2, disable=None, leave=False) as bar:
        for utterance, outcome in transcribe_utterances(
            speech2text, utterances, on_progress=bar.update
        ):
            is_listed = utterance in listed
            if isinstance(outcome, str):
                failures += 1
                is_named = not is_listed and utterance.source in outcome
                place = "" if is_named else f"{utterance.id if is_listed else utterance.source}: "
                bar.write(f"error: {place}{outcome}", file=sys.stderr)
                if args.format == "text" and not (is_listed or args.output_dir):
                    print()  # keeps the lines in step with the files
            elif args.output_dir:
                name = "".join(quote(c, safe="") if c in "/%" else c for c in utterance.id)
                path = args.output_dir / f"{name}.{SUFFIXES[args.format]}"
                write_text(path, _render(utterance.id, outcome, args))
            else:
                key = f"{utterance.id} " if is_listed and args.format == "text" else ""
                print(key + _render(utterance.id, outcome, args), end="", flush=True)
    if failures:
        raise UserError(f"{failures} of {len(utterances)} inputs were not transcribed")


def _transcribe_live(args: argparse.Namespace) -> None:
    from espnet_chunkwise.streaming.pcm import PcmDecoder

    decode, events = PcmDecoder(args.sample_format, args.channels), Events(args.nbest)
    stream = load_recogniser(args).stream(args.sample_rate)

    def show(transcript: "Transcript") -> None:
        for event in events(transcript):
            if args.format == "json":
                print(json.dumps(event, ensure_ascii=False), flush=True)
            elif event["type"] == "partial" and sys.stderr.isatty():
                ending = event["text"][1 - shutil.get_terminal_size().columns :]
                print(f"\r\033[K{ending}", end="", file=sys.stderr, flush=True)
            elif event["type"] != "final":
                print("\r\033[K" * sys.stderr.isatty() + event["text"], file=sys.stderr, flush=True)

    # Ctrl-C ends the audio, not the result: the next read, or the one it broke into, finds EOF.
    signal.signal(signal.SIGINT, lambda *_: os.dup2(os.open(os.devnull, os.O_RDONLY), 0))
    while data := os.read(0, 1 << 20):
        show(stream.accept(decode(data)))
    final = stream.finish()
    show(final)
    if args.format != "json":
        print(_render("stdin", final, args), end="")
