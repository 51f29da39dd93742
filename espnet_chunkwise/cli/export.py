"""Export a streaming model to ONNX, as one file that every command loads like a model."""

import argparse
from pathlib import Path

from espnet_chunkwise.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a model.zip, an experiment or a Hugging Face name")
    parser.add_argument("-o", "--output", type=Path, required=True, help="such as model.onnx.zip")
    parser.add_argument(
        "--int8", action="store_true", help="quantise the matrices, for the fastest streams"
    )


def run(args: argparse.Namespace) -> None:
    from espnet_chunkwise.export.writer import export
    from espnet_chunkwise.storage import StoredModel
    from espnet_chunkwise.streaming.loading import is_export, locate

    require(
        not args.output.exists() or is_export(args.output),
        f"{args.output} exists and is not an export; choose another name",
    )
    model = locate(args.model)
    require(not is_export(model), f"{model} is an export already; give the model it was made from")
    export(StoredModel.open(model), args.output, int8=args.int8)
