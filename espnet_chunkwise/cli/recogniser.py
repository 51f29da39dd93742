"""The arguments that `transcribe` and `serve` share."""

import argparse
from typing import TYPE_CHECKING

from espnet_chunkwise.streaming.options import DecodeOptions

if TYPE_CHECKING:
    from espnet_chunkwise import Speech2Text


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", help="a model.zip, an experiment, an export or a Hugging Face name"
    )
    parser.add_argument("--device", default="cpu", help="cpu or cuda [cpu]")
    parser.add_argument("--dtype", default="float32", help="float32, bfloat16, ... [float32]")
    DecodeOptions.add_arguments(parser)


def load_recogniser(args: argparse.Namespace) -> "Speech2Text":
    from espnet_chunkwise import Speech2Text
    from espnet_chunkwise.process import reuse_freed_memory

    reuse_freed_memory()
    options = DecodeOptions.given_in(args)
    return Speech2Text.from_pretrained(args.model, device=args.device, dtype=args.dtype, **options)
