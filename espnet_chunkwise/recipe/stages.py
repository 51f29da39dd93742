"""The stages of a recipe, and running them in order."""

import importlib
import io
import sys
import time
from contextlib import ExitStack, redirect_stderr
from pathlib import Path
from types import ModuleType

from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.stamps import exclusive

# Stage -> module, function, purpose. A module is imported when its stage runs, because the
# training stages need ESPnet's tasks, which take seconds.
STAGES = {
    1: ("data_stages", "prepare_data", "prepare the corpus, and check the data folders"),
    2: ("data_stages", "perturb_speed", "add speed-perturbed copies, if asked to"),
    3: ("data_stages", "format_audio", "convert the audio to one rate and format"),
    4: ("data_stages", "remove_long_and_short", "leave long and short utterances out of training"),
    5: ("token_stage", "make_tokens", "make the token list"),
    6: ("lm_stages", "collect_text", "tokenise the language model's text (--use_lm true)"),
    7: ("lm_stages", "train_lm", "train the language model"),
    8: ("lm_stages", "report_perplexity", "measure its perplexity"),
    9: ("model_stages", "align_words", "get word times, if the model trains on them"),
    10: ("model_stages", "prepare_targets", "collect statistics, and count labels per chunk"),
    11: ("model_stages", "train", "train, or resume training"),
    12: ("decode_stages", "decode", "decode the validation and test sets"),
    13: ("decode_stages", "score", "score, and write RESULTS.md"),
    14: ("decode_stages", "pack", "pack the model"),
}


def import_quietly(name: str) -> ModuleType:
    with redirect_stderr(io.StringIO()):  # ESPnet prints a notice about Flash Attention
        return importlib.import_module(f"espnet_chunkwise.{name}")


def check_stages(options: Options) -> None:
    for name in dict.fromkeys(STAGES[number][0] for number in options.stages):
        if check_settings := getattr(import_quietly(f"recipe.{name}"), "check_settings", None):
            check_settings(options)


def run_stages(options: Options) -> None:
    with ExitStack() as training:
        for number in options.stages:
            name, function, purpose = STAGES[number]
            is_first = number == min({*options.stages} & {10, 11}, default=None)
            if is_first and Path(options.dumpdir).exists():  # or the stage stops at once
                busy = f"{options.experiment}: another run is training in this folder"
                training.enter_context(exclusive(options.experiment, busy))
            elif number > 11:
                training.close()
            now = time.strftime("%Y-%m-%dT%H:%M:%S")
            print(f"{now} stage {number}: {purpose}", file=sys.stderr)
            getattr(import_quietly(f"recipe.{name}"), function)(options)
