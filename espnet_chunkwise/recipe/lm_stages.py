"""Stages 6 to 8: a language model for fusion, trained by ESPnet."""

import argparse
import math
import sys
from pathlib import Path

import torch
from espnet2.tasks.lm import LMTask

from espnet_chunkwise.data.tables import read_table, write_table
from espnet_chunkwise.errors import require
from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.recipe.resuming import resumable_stamp, train_or_resume
from espnet_chunkwise.recipe.token_stage import TOKENS, load_vocabulary
from espnet_chunkwise.search.language_model import load_language_model
from espnet_chunkwise.stamps import Stamp, build_once, current, exclusive
from espnet_chunkwise.training.settings import check_optimiser, parse_checked


def _parse_settings(options: Options) -> argparse.Namespace:
    return parse_checked(LMTask, ["--config", options.lm_config, *options.words_of("lm_args")])


def check_settings(options: Options) -> None:
    require(Path(options.lm_config).is_file(), "--use_lm true needs --lm_config, a YAML file")
    check_optimiser(LMTask, _parse_settings(options))


def _stats_dir(options: Options) -> Path:
    return Path(options.expdir, f"lm_stats_{options.data_tag}")


def collect_text(options: Options) -> None:
    vocabulary = load_vocabulary(options)
    training = [Path(name) for name in options.words_of("lm_train_text")]
    sources = {
        "train": training or [current(options.dump(options.training_set), 4) / "text"],
        "valid": [current(options.whole_dump(options.valid_set), 3) / "text"],
    }

    def build(draft: Path) -> None:
        for side, paths in sources.items():
            texts = (text for path in paths for text in read_table(path).values() if text)
            labels = {f"{n:09}": vocabulary.encode(text) for n, text in enumerate(texts)}
            require(bool(labels), f"{paths[0]}: holds no text")
            rows = {key: " ".join(map(str, ids)) for key, ids in labels.items()}
            write_table(draft / side / "text_int", rows)
            write_table(draft / side / "text_shape", {key: len(ids) for key, ids in labels.items()})

    inputs = [options.token_dir, *sources["train"], *sources["valid"]]
    build_once(_stats_dir(options), Stamp.of(6, {}, inputs), build)


def train_lm(options: Options) -> None:
    stats, folder = current(_stats_dir(options), 6), options.lm_experiment
    settings = vars(_parse_settings(options))
    arguments: list[object] = ["--config", options.lm_config, *options.words_of("lm_args")]
    arguments += ["--token_list", options.token_dir / TOKENS, "--use_preprocessor", "false"]
    arguments += ["--fold_length", 150]
    for side in ("train", "valid"):
        arguments += [f"--{side}_shape_file", stats / side / "text_shape"]
        arguments += [
            f"--{side}_data_path_and_name_and_type",
            f"{stats}/{side}/text_int,text,text_int",
        ]
    with exclusive(folder):
        resumable_stamp(folder, 7, settings, [stats]).write(folder)
        train_or_resume(folder, "espnet_chunkwise.bin.lm_train", arguments, settings, options)


@torch.inference_mode()
def report_perplexity(options: Options) -> None:
    folder, vocabulary = current(options.lm_experiment, 7), load_vocabulary(options)
    weights = current(folder / options.inference_lm, 7)
    model = load_language_model(folder / "config.yaml", weights, vocabulary.tokens)
    end, loss, count = len(vocabulary) - 1, 0.0, 0
    for row in read_table(_stats_dir(options) / "valid" / "text_int").values():
        labels = torch.tensor([end, *map(int, row.split()), end])
        logits = model(labels[None, :-1], None)[0][0]
        loss += float(torch.nn.functional.cross_entropy(logits, labels[1:], reduction="sum"))
        count += len(labels) - 1
    perplexity = f"{math.exp(loss / count):.2f}"
    write_table(folder / "perplexity", {options.valid_set: perplexity})
    print(f"perplexity on {options.valid_set}: {perplexity}", file=sys.stderr)
