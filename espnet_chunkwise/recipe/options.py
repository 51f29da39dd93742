"""The options of asr.sh, with ESPnet's spelling, and the folder names that follow from them."""

import argparse
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn

from espnet_chunkwise.alignment.sources import SOURCES
from espnet_chunkwise.data.audio import MAX_TRAINING_SECONDS, parse_rate
from espnet_chunkwise.data.vocabulary import TOKEN_TYPES
from espnet_chunkwise.errors import UserError, located, require
from espnet_chunkwise.recipe.jobs import CORES
from espnet_chunkwise.tasks import TASKS

LAST_STAGE = 14


def _option(default: Any, meaning: str, *choices: str) -> Any:
    return field(default=default, metadata={"help": meaning, "choices": choices or None})


@dataclass(frozen=True, kw_only=True)
class Options:
    stage: int = _option(1, "the first stage to run")
    stop_stage: int = _option(LAST_STAGE, "the last stage to run")
    skip_stages: str = _option("", "stages to leave out, such as '6 7 8'")
    skip_data_prep: bool = _option(False, "leave out stages 1 to 5")
    skip_train: bool = _option(False, "leave out stages 2 and 4 to 11")
    skip_eval: bool = _option(False, "leave out stages 12 and 13")
    skip_packing: bool = _option(False, "leave out stage 14")

    ngpu: int = _option(0, "GPUs to train on, in each machine; 0 is the CPU")
    num_nodes: int = _option(1, "machines to train on, each with --ngpu GPUs")
    nj: int = _option(CORES, "the most parallel jobs in data preparation and alignment")
    inference_nj: int = _option(CORES, "the most parallel jobs in decoding")
    gpu_inference: bool = _option(False, "decode on a GPU")
    dumpdir: str = _option("dump", "the folder for formatted audio")
    expdir: str = _option("exp", "the folder for experiments")
    python: str = _option("", "the Python to run in, instead of the project's .venv")

    corpus: str = _option("", "the corpus on disk: its folder, or a table of your own")
    local_data_opts: str = _option("", "further arguments for local/data.sh")
    train_set: str = _option("train", "the training set's folder under data/")
    valid_set: str = _option("dev", "the validation set")
    test_sets: str = _option("test", "the test sets, in one quoted string")
    lang: str = _option("", "the language, for folder names")
    translation: bool = _option(False, "the texts translate the speech into --lang")
    speed_perturb_factors: str = _option("", "speeds for the training set, such as '0.9 1.0 1.1'")
    feats_type: str = _option("raw", "what the dump holds", "raw")
    audio_format: str = _option("flac", "the dump's audio format", "flac", "wav")
    fs: str = _option("16k", "the sample rate to convert to")
    min_wav_duration: float = _option(0.1, "the shortest training utterance, in seconds")
    max_wav_duration: float = _option(20.0, "the longest training utterance, in seconds")

    token_type: str = _option("bpe", "the kind of label", *TOKEN_TYPES)
    nbpe: int = _option(30, "the number of word pieces")
    bpemode: str = _option("unigram", "sentencepiece's model", "unigram", "bpe")
    bpe_train_text: str = _option("", "Kaldi text files to make tokens from, not the training set")

    use_lm: bool = _option(False, "train a language model in stages 6 to 8, and decode with it")
    lm_config: str = _option("", "its YAML, for ESPnet's lm_train")
    lm_args: str = _option("", "arguments that override it")
    lm_tag: str = _option("", "names its folder exp/lm_<tag>")
    lm_train_text: str = _option("", "Kaldi text files to train it on, not the training set")
    inference_lm: str = _option("valid.loss.ave.pth", "its weights to decode with")

    align_source: str = _option("ctc", "where word times come from", *SOURCES)
    align_from: str = _option("", "the CTM file, the TextGrid folder, or the model to align with")
    align_config: str = _option("", "the CTC model to train when ctc has no --align_from")
    align_args: str = _option("", "arguments that override --align_config")
    align_init: bool = _option(False, "start the encoder from that CTC model's")
    align_dictionary: str = _option("", "MFA's pronunciation dictionary: a file or a name")
    align_tier: str = _option("", "the name of the TextGrids' word tier")
    align_speaker: str = _option("", "the speaker to take from TextGrids that have several")
    max_unaligned: float = _option(5.0, "the percentage of utterances that may fail to align")

    asr_config: str = _option("", "the model and training YAML")
    asr_args: str = _option("", "arguments that override it, such as '--max_epoch 10'")
    asr_tag: str = _option("", "names the experiment exp/asr_<tag>")
    asr_exp: str = _option("", "the experiment's folder, instead of a tag")
    asr_task: str = _option("", "for a YAML from ESPnet that has no asr_task", "", *TASKS)
    pretrained_model: str = _option("", "a pack, an experiment or weights to fine-tune")
    ignore_init_mismatch: bool = _option(False, "start its weights of another size anew")
    asr_stats_dir: str = _option("", "the folder for statistics")
    feats_normalize: str = _option("global_mvn", "how features are normalised", "global_mvn")

    inference_config: str = _option("", "the decoding YAML")
    inference_args: str = _option("", "arguments that override it, such as '--beam_size 1'")
    inference_tag: str = _option("", "names the decoding folder")
    inference_asr_model: str = _option("", "the weights to decode and pack [the average]")

    study: str = _option("", "a YAML of runs to train and compare, instead of --asr_config")
    study_runs: str = _option("", "the runs to work on now, in one quoted string [all]")
    study_times: str = _option("", "a CTM file to measure latency against [made by MFA]")

    def __post_init__(self) -> None:
        require(
            1 <= self.stage <= min(self.stop_stage, LAST_STAGE),
            f"--stage {self.stage} must be from 1 to {LAST_STAGE}, and not after --stop_stage",
        )
        with located("--fs"):
            parse_rate(self.fs)
        for name in ("nj", "inference_nj", "num_nodes"):
            require(getattr(self, name) > 0, f"--{name} must be positive")
        require(self.ngpu >= 0, "--ngpu must not be negative")
        require(
            self.max_wav_duration <= MAX_TRAINING_SECONDS,
            f"--max_wav_duration may be {MAX_TRAINING_SECONDS} at most; cut longer recordings "
            "with a segments file",
        )
        require(self.train_set != self.valid_set, "--train_set and --valid_set must differ")
        require(all(0.5 <= s <= 2 for s in self.speeds), "speeds must be from 0.5 to 2")
        for name in ("asr_config", "inference_config", "corpus", "study", "study_times"):
            value = getattr(self, name)
            require(not value or Path(value).exists(), f"--{name} {value}: no such file or folder")

    def words_of(self, name: str) -> list[str]:
        """Split an option that holds arguments, as a shell would."""
        try:
            return shlex.split(getattr(self, name))
        except ValueError as error:
            raise UserError(f"--{name}: {error}") from None

    def _numbers(self, name: str) -> list[float]:
        try:
            return sorted({float(word) for word in getattr(self, name).split()})
        except ValueError:
            raise UserError(f"--{name} must be numbers, not '{getattr(self, name)}'") from None

    @property
    def stages(self) -> list[int]:
        skipped = set(self._numbers("skip_stages"))
        for flag, numbers in (
            (self.skip_data_prep, range(1, 6)),
            (self.skip_train, (2, *range(4, 12))),
            (not self.use_lm, (6, 7, 8)),
            (self.skip_eval, (12, 13)),
            (self.skip_packing, (14,)),
        ):
            skipped.update(numbers if flag else ())
        last = min(self.stop_stage, LAST_STAGE)
        return [number for number in range(self.stage, last + 1) if number not in skipped]

    @property
    def speeds(self) -> list[float]:
        return self._numbers("speed_perturb_factors")

    @property
    def training_set(self) -> str:
        """The training set as training sees it: with its speed-perturbed copies."""
        return self.train_set + ("_sp" if self.speeds else "")

    def data(self, name: str) -> Path:
        return Path("data", name)

    def whole_dump(self, name: str) -> Path:
        """A formatted set with every utterance, which is what decoding reads."""
        is_filtered = name in (self.training_set, self.valid_set)
        return Path(self.dumpdir, "raw", "org" if is_filtered else "", name)

    def dump(self, name: str) -> Path:
        return Path(self.dumpdir, "raw", name)

    @property
    def token_dir(self) -> Path:
        kind = f"bpe_{self.bpemode}{self.nbpe}" if self.token_type == "bpe" else self.token_type
        return Path("data", f"{self.lang}_token_list" if self.lang else "token_list", kind)

    @property
    def data_tag(self) -> str:
        kind = f"bpe{self.nbpe}" if self.token_type == "bpe" else self.token_type
        return "_".join(filter(None, ["raw", self.lang, kind, "sp" if self.speeds else ""]))

    @property
    def align_dir(self) -> Path:
        return Path(self.expdir, f"align_{self.align_source}_{self.training_set}")

    @property
    def align_exp(self) -> Path:
        name = Path(self.align_config).stem.removeprefix("align_")
        return Path(self.expdir, f"align_{name}_{self.data_tag}")

    @property
    def experiment(self) -> Path:
        tag = self.asr_tag or f"{Path(self.asr_config).stem}_{self.data_tag}"
        return Path(self.asr_exp or Path(self.expdir, f"asr_{tag}"))

    @property
    def lm_experiment(self) -> Path:
        return Path(
            self.expdir, f"lm_{self.lm_tag or f'{Path(self.lm_config).stem}_{self.data_tag}'}"
        )

    @property
    def decode_dir(self) -> Path:
        parts = [Path(self.inference_config).stem or "inference"]
        parts += [re.sub(r"[^\w.]+", "_", self.inference_args).strip("_")[:100]]
        parts += [self.lm_experiment.name if self.use_lm else ""]
        parts += [self.inference_asr_model and f"asr_model_{Path(self.inference_asr_model).stem}"]
        default = "_".join(filter(None, parts))
        return self.experiment / (self.inference_tag or default)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        print(f"error: {message} (--help lists the options)", file=sys.stderr)
        sys.exit(2)


def _boolean(text: str) -> bool:
    if text not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"must be true or false, not '{text}'")
    return text == "true"


def parse_options(arguments: Sequence[str], stage_help: str) -> Options:
    parser = _Parser(
        prog="run.sh",
        usage="%(prog)s [--option value]...",
        description=stage_help,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    for option in fields(Options):
        default = str(option.default).lower() if option.type is bool else option.default
        parser.add_argument(
            f"--{option.name}",
            *(["--from"] if option.name == "align_from" else []),
            type=_boolean if option.type is bool else option.type,
            default=default,
            choices=option.metadata["choices"],
            metavar=None if option.metadata["choices"] else "X",
            help=option.metadata["help"] + (f" [{default}]" if default != "" else ""),
        )
    # As in Kaldi, hyphens may stand for underscores, and a value may itself start with "--".
    joined, remaining = [], list(arguments)
    while remaining:
        word = remaining.pop(0)
        if word.startswith("--") and word != "--help":
            name, equals, value = word[2:].partition("=")
            if not equals and remaining:
                equals, value = "=", remaining.pop(0)
            word = f"--{name.replace('-', '_')}{equals}{value}"
        joined.append(word)
    return Options(**vars(parser.parse_args(joined)))
