"""Decoding a wav.scp with the flags and the output folders of ESPnet's asr_inference."""

import argparse
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import yaml
from espnet2.utils.types import str2bool, str2triple_str, str_or_none

from espnet_chunkwise.data.folder import Utterance, raise_problems
from espnet_chunkwise.data.tables import read_table, read_yaml, write_table
from espnet_chunkwise.errors import UserError, name_some, require
from espnet_chunkwise.streaming.options import DecodeOptions

# Stock flags that have nothing to change here.
_IGNORED = {
    "seed": "decoding draws no random numbers",
    "num_workers": "audio is read by the decoding process",
    "allow_variable_data_keys": "only `speech` is read",
    "token_type": "the model knows its own",
    "bpemodel": "the model has its own",
    "streaming": "a streaming model always decodes chunk by chunk",
    "decoding_window": "the result does not depend on it",
    "left_context": "the model keeps the context that it was trained with",
    "display_hypotheses": "they are written to --output_dir",
    "quantize_modules": "see --quantize_asr_model",
    "quantize_dtype": "see --quantize_asr_model",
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
        "--quantize_asr_model", type=str2bool, default=False, help=argparse.SUPPRESS
    )
    parser.add_argument("--beam_search_config", type=yaml.safe_load, help=argparse.SUPPRESS)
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
    require(not args.quantize_asr_model, "for int8, give --model_tag a `chunkwise export --int8`")
    require(not args.beam_search_config, "beam_search_config is for the stock search; see --help")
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


def decode(args: argparse.Namespace) -> None:
    from espnet_chunkwise.storage import StoredModel
    from espnet_chunkwise.streaming.files import transcribe_utterances
    from espnet_chunkwise.streaming.loading import check_placement, load_runtime
    from espnet_chunkwise.streaming.runtime import TorchRuntime
    from espnet_chunkwise.streaming.speech2text import Speech2Text

    require(args.output_dir is not None, "--output_dir is required")
    utterances = _utterances(args)
    placement = ("cuda" if args.ngpu else "cpu", args.dtype)
    if args.model_tag:
        runtime = load_runtime(args.model_tag, *placement)
    else:
        files = (args.asr_train_config, args.asr_model_file)
        require(all(files), "give --asr_train_config and --asr_model_file, or --model_tag")
        check_placement(*placement)
        runtime = TorchRuntime(StoredModel.from_files(*files).load(), *placement)
    speech2text = Speech2Text(runtime, **DecodeOptions.given_in(args))

    tables: dict[str, dict[str, object]] = defaultdict(dict)
    problems, seconds, started = [], 0.0, time.perf_counter()
    for utterance, outcome in transcribe_utterances(speech2text, utterances, args.batch_size):
        if isinstance(outcome, str):
            problems.append(f"{utterance.id}: {outcome}")
            continue
        seconds += outcome.duration
        for rank, (text, tokens, ids, hypothesis) in enumerate(outcome.nbest(args.nbest), 1):
            row = {"text": text, "token": " ".join(tokens), "token_int": " ".join(map(str, ids))}
            for name, value in (row | {"score": str(hypothesis.score)}).items():
                tables[f"{rank}best_recog/{name}"][utterance.id] = value
    elapsed = time.perf_counter() - started
    logging.info("decoded %.1f s of audio in %.2f s", seconds, elapsed)
    for name, table in tables.items():
        write_table(args.output_dir / name, table)
    raise_problems(Path(args.data_path_and_name_and_type[0]), problems)
