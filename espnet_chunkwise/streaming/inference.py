"""Decoding a wav.scp with the flags and the output folders of ESPnet's asr_inference."""

import argparse
import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import yaml
from espnet2.utils.types import str2bool, str2triple_str, str_or_none

from espnet_chunkwise.data.folder import Utterance, raise_problems
from espnet_chunkwise.data.tables import read_table, read_yaml
from espnet_chunkwise.errors import UserError, name_some, require
from espnet_chunkwise.streaming.decoded import Decoded, Outcome, OutputTables, Speed
from espnet_chunkwise.streaming.options import DecodeOptions

if TYPE_CHECKING:
    from espnet_chunkwise.streaming.runtime import Runtime

# Stock flags that have nothing to change here.
_IGNORED = {
    "seed": "decoding draws no random numbers",
    "num_workers": "audio is read by the decoding process",
    "allow_variable_data_keys": "only `speech` is read",
    "token_type": "the model knows its own",
    "bpemodel": "the model has its own",
    "display_hypotheses": "they are written to --output_dir",
}
# Flags for a stock model's Speech2Text. Ours streams as it was trained, whatever these say.
_STOCK_STREAMING: dict[str, Any] = {
    "streaming": str2bool,
    "decoding_window": int,
    "left_context": int,
}
_STOCK_ONLY: dict[str, Any] = {
    "beam_search_config": yaml.safe_load,
    "quantize_asr_model": str2bool,
    "quantize_modules": str.split,
    "quantize_dtype": str,
    "penalty": float,
    "maxlenratio": float,
    "minlenratio": float,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(message)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", type=Path, help="a YAML file with any of these options")
    parser.add_argument("--output_dir", type=Path)
    parser.add_argument(
        "--data_path_and_name_and_type", type=str2triple_str, metavar="WAV_SCP,speech,sound"
    )
    parser.add_argument("--key_file", type=str_or_none, help="decode only the ids in this file")
    parser.add_argument("--asr_train_config", type=Path)
    parser.add_argument("--asr_model_file", type=Path)
    parser.add_argument("--model_tag", help="a pack, a folder, an export or a Hugging Face name")
    parser.add_argument("--ngpu", type=int, choices=(0, 1), default=0)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--batch_size", type=int, default=64, help="the most in a batch [64]")
    parser.add_argument(
        "--feature_dir", type=Path, help="store a pretrained front end's features, and reuse them"
    )
    for name, kind in (_STOCK_STREAMING | _STOCK_ONLY).items():
        parser.add_argument(f"--{name}", type=kind, metavar="X", help="for stock models")
    levels = list(logging.getLevelNamesMapping())
    parser.add_argument("--log_level", type=str.upper, default="INFO", choices=levels, metavar="X")
    for name, reason in _IGNORED.items():
        parser.add_argument(f"--{name}", metavar="X", help=f"no effect: {reason}")
    DecodeOptions.add_arguments(parser)
    args = parser.parse_args(arguments)
    if args.config:
        settings = read_yaml(args.config)
        unknown = [str(key) for key in settings if key not in vars(args)]
        require(not unknown, f"{args.config}: unknown key {name_some(unknown)}")
        parser.set_defaults(**settings)
        args = parser.parse_args(arguments)
    require(isinstance(args.batch_size, int) and args.batch_size > 0, "batch_size must be positive")
    DecodeOptions(**DecodeOptions.given_in(args))
    return args


def _utterances(args: argparse.Namespace) -> list[Utterance]:
    path, *kind = args.data_path_and_name_and_type or ("",)
    require(kind == ["speech", "sound"], "give --data_path_and_name_and_type WAV_SCP,speech,sound")
    sources = read_table(Path(path))
    keys = read_table(Path(args.key_file)) if args.key_file else sources
    missing = [key for key in keys if key not in sources]
    require(not missing, f"{path} lacks ids of {args.key_file}: {name_some(missing)}")
    return [Utterance(id=key, source=sources[key], speaker=key) for key in keys]


class _Decoder:
    def __init__(self, runtime: "Runtime", args: argparse.Namespace):
        from espnet_chunkwise.streaming.speech2text import Speech2Text

        require(
            not args.quantize_asr_model, "for int8, give --model_tag a `chunkwise export --int8`"
        )
        foreign = [name for name in _STOCK_ONLY if getattr(args, name)]
        require(not foreign, f"{name_some(foreign)} is for stock models; see --help")
        if runtime.model.pretrained:
            runtime.model.pretrained.feature_dir = args.feature_dir
        self.speech2text = Speech2Text(runtime, **DecodeOptions.given_in(args))
        self.vocabulary, self.parameter_count = runtime.vocabulary, runtime.parameter_count
        self.args = args

    def __call__(self, utterances: Sequence[Utterance]) -> Iterator[tuple[Utterance, Outcome]]:
        from espnet_chunkwise.streaming.files import transcribe_utterances

        runtime = self.speech2text.runtime
        for utterance, found in transcribe_utterances(
            self.speech2text, utterances, self.args.batch_size
        ):
            if isinstance(found, str):
                yield utterance, found
                continue
            nbest = []
            for _, _, ids, (score, labels) in found.nbest(self.args.nbest):
                emitted = [runtime.grid.block_end(label.chunk) for label in labels]
                nbest.append(Decoded(ids, score, emitted if runtime.can_stream else None))
            yield utterance, (found.duration, nbest)


def _load_decoder(args: argparse.Namespace, device: str) -> Any:
    from espnet_chunkwise.storage import StoredModel, is_stock
    from espnet_chunkwise.streaming.loading import check_placement, load_runtime
    from espnet_chunkwise.streaming.runtime import TorchRuntime

    if args.model_tag:
        return _Decoder(load_runtime(args.model_tag, device, args.dtype), args)
    files = (args.asr_train_config, args.asr_model_file)
    require(all(files), "give --asr_train_config and --asr_model_file, or --model_tag")
    check_placement(device, args.dtype)
    stored = StoredModel.from_files(*files)
    if not is_stock(stored.config):
        return _Decoder(TorchRuntime(stored.load(), device, args.dtype), args)
    from espnet_chunkwise.baselines.decoding import StockDecoder

    defaults = vars(DecodeOptions()) | dict.fromkeys(_STOCK_STREAMING | _STOCK_ONLY)
    given = {key: value for key in defaults if (value := getattr(args, key)) != defaults[key]}
    if stored.config["asr_task"] == "asr":  # so that one decoding YAML serves every model
        given = {key: value for key, value in given.items() if key not in _STOCK_STREAMING}
    return StockDecoder(stored, args, given)


def decode(args: argparse.Namespace) -> None:
    import torch

    require(args.output_dir is not None, "--output_dir is required")
    utterances, device = _utterances(args), "cuda" if args.ngpu else "cpu"
    decoder = _load_decoder(args, device)
    tables = OutputTables(decoder.vocabulary)
    problems, seconds, started = [], 0.0, time.perf_counter()
    for utterance, outcome in decoder(utterances):
        if isinstance(outcome, str):
            problems.append(f"{utterance.id}: {outcome}")
        else:
            seconds += outcome[0]
            tables.add(utterance.id, outcome[1])
    elapsed = time.perf_counter() - started
    logging.info("decoded %.1f s of audio in %.2f s", seconds, elapsed)
    tables.write(args.output_dir)
    place = "a GPU" if args.ngpu else f"{torch.get_num_threads()} CPU thread(s)"
    Speed(seconds, elapsed, place, decoder.parameter_count, bool(args.feature_dir)).write(
        args.output_dir
    )
    raise_problems(Path(args.data_path_and_name_and_type[0]), problems)
