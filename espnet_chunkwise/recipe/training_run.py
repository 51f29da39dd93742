"""One model's statistics and training. Stage 9 trains its CTC model the way stage 11 does."""

import argparse
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from espnet2.bin.aggregate_stats_dirs import aggregate_stats_dirs

from espnet_chunkwise.data.audio import parse_rate
from espnet_chunkwise.data.tables import read_table, write_table
from espnet_chunkwise.data.vocabulary import token_list
from espnet_chunkwise.errors import require
from espnet_chunkwise.recipe.jobs import Job, launcher_words, run_jobs, split_keys
from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.recipe.resuming import resumable_stamp, train_or_resume
from espnet_chunkwise.recipe.token_stage import PIECES, TOKENS
from espnet_chunkwise.stamps import Stamp, build_once, current, digest_of
from espnet_chunkwise.storage import averaged_weights
from espnet_chunkwise.tasks import choose_task
from espnet_chunkwise.training.base_task import BaseTask
from espnet_chunkwise.training.finetuning import source_of

SIDES = ("train", "valid")
SHAPES = ("speech_shape", "text_shape")
_TRAIN_MODULE = "espnet_chunkwise.bin.asr_train"
_LEAST_PER_STATS_JOB = 5000
_FOLD_LENGTHS = (80000, 150)  # ESPnet's, for batch_type: folded
_VALID_ACCURACY = re.compile(r"epoch results: .*\[valid\].*?\bacc=([^,]+),")
_EPOCH_RESULT = re.compile(r"(\d+)epoch results: .*?\bloss=([^,]+),.*\[valid\](.*)")


@dataclass(frozen=True)
class TrainingRun:
    options: Options
    config: str
    overrides: Sequence[str]
    folder: Path
    stage: int

    @classmethod
    def of_asr(cls, options: Options) -> "TrainingRun":
        require(bool(options.asr_config), "--asr_config is required")
        overrides = options.words_of("asr_args")
        if options.asr_task:
            overrides += ["--asr_task", options.asr_task]
        if options.pretrained_model:
            given = cls(options, options.asr_config, overrides, options.experiment, 11).settings
            overrides = [*overrides, "--init_param", options.pretrained_model, *given.init_param]
        if options.ignore_init_mismatch:
            overrides += ["--ignore_init_mismatch", "true"]
        run = cls(options, options.asr_config, overrides, options.experiment, 11)
        if options.translation and run.task.name == "chunkwise":
            return replace(run, overrides=[*overrides, "--model_conf", "translation=true"])
        return run

    @classmethod
    def of_aligner(cls, options: Options) -> "TrainingRun":
        require(
            bool(options.align_config),
            "--align_source ctc needs --align_config (a CTC model to train) or --align_from",
        )
        overrides = options.words_of("align_args")
        return cls(options, options.align_config, overrides, options.align_exp, 9)

    @property
    def _model_arguments(self) -> list[str]:
        rate = f"fs={parse_rate(self.options.fs)}"
        return ["--config", self.config, "--frontend_conf", rate, *self.overrides]

    @cached_property
    def task(self) -> type[BaseTask]:
        return choose_task(self._model_arguments)

    @cached_property
    def settings(self) -> argparse.Namespace:
        """The YAML with its overrides."""
        return self.task.parse(self._model_arguments)

    @property
    def _early_settings(self) -> argparse.Namespace:
        """With stand-ins for tokens that may not exist yet."""
        stand_ins = {"token_list": token_list([]), "token_type": "word"}
        return argparse.Namespace(**vars(self.settings) | stand_ins)

    def outline(self) -> Any:
        return self.task.outline(self._early_settings)

    def check(self) -> None:
        self.task.check(self._early_settings)
        self.pretrained_files()
        require(
            not (self.options.translation and self.needs_word_times),
            f"{self.config}: splicing needs words in spoken order, not a translation",
        )

    def pretrained_files(self) -> list[Path]:
        sources = map(source_of, self.settings.init_param)
        return [averaged_weights(path) if path.is_dir() else path for path in sources]

    @cached_property
    def needs_word_times(self) -> bool:
        return self.task.needs_word_times(self._early_settings)

    @property
    def _features(self) -> dict[str, object]:
        stock = {} if self.task.name == "chunkwise" else {"stock": self.settings.frontend}
        return self.settings.frontend_conf | stock | self._pretrained

    @cached_property
    def _pretrained(self) -> dict[str, object]:
        """What names a pretrained front end's weights, if there is one."""
        if self.task.name != "chunkwise" or self.settings.frontend != "huggingface":
            return {}
        return {"weights": self.outline().pretrained.measured["digest"]}

    @property
    def stats_dir(self) -> Path:
        # Models with other features, ESPnet's own among them, keep their statistics apart.
        suffix = digest_of({k: v for k, v in self._features.items() if k != "fs"})[:6]
        default = Path(self.options.expdir, f"asr_stats_{self.options.data_tag}_{suffix}")
        return Path(self.options.asr_stats_dir or default)

    @cached_property
    def dumps(self) -> dict[str, Path]:
        names = (self.options.training_set, self.options.valid_set)
        return {
            side: current(self.options.dump(n), 4) for side, n in zip(SIDES, names, strict=True)
        }

    def arguments(self) -> list[str]:
        tokens = current(self.options.token_dir, 5)
        arguments = [*self._model_arguments, "--token_type", self.options.token_type]
        arguments += ["--token_list", str(tokens / TOKENS)]
        if self.options.token_type == "bpe":
            arguments += ["--bpemodel", str(tokens / PIECES)]
        if self._pretrained and not self.settings.feature_dir:
            arguments += ["--feature_dir", str(Path(self.options.dumpdir, "features"))]
        for side, dump in self.dumps.items():
            for stream in ("wav.scp,speech,sound", "text,text,text"):
                arguments += [f"--{side}_data_path_and_name_and_type", f"{dump}/{stream}"]
        return arguments

    def collect_stats(self) -> None:
        arguments = self.arguments()

        def build(draft: Path) -> None:
            keys = {side: list(read_table(dump / "wav.scp")) for side, dump in self.dumps.items()}
            most = min(self.options.nj, len(keys["valid"]))
            gpus = int(bool(self._pretrained and self.options.ngpu))
            count = 1 if gpus else len(split_keys(keys["train"], most, _LEAST_PER_STATS_JOB))
            parts = [draft / "logdir" / f"stats.{index + 1}" for index in range(count)]
            jobs = []
            for index, part in enumerate(parts):
                extra: list[object] = ["--collect_stats", "true", "--output_dir", part]
                extra += ["--ngpu", gpus]
                for side in SIDES:
                    write_table(part / f"{side}.keys", dict.fromkeys(keys[side][index::count], "-"))
                    extra += [f"--{side}_shape_file", part / f"{side}.keys"]
                jobs.append(Job(_TRAIN_MODULE, [*arguments, *extra], Path(f"{part}.log")))
            run_jobs(jobs, "cuda_cmd" if gpus else "train_cmd", gpus=gpus)
            aggregate_stats_dirs(parts, draft, log_level="WARNING", skip_sum_stats=False)

        inputs = [*self.dumps.values(), self.options.token_dir]
        build_once(self.stats_dir, Stamp.of(10, self._features, inputs), build)

    def check_resumable(self, inputs: Sequence[Path]) -> Stamp:
        used = [*self.dumps.values(), self.options.token_dir, *self.pretrained_files(), *inputs]
        return resumable_stamp(self.folder, self.stage, vars(self.settings), used)

    def train(self, shapes: Path, extra: Sequence[str] = (), inputs: Sequence[Path] = ()) -> None:
        """Train, or resume, on the utterances that `shapes` lists."""
        ngpu, stats = self.options.ngpu, current(self.stats_dir, 10)
        require(
            ngpu <= torch.cuda.device_count() or bool(launcher_words("cuda_cmd")),
            f"--ngpu {ngpu}, but this machine has {torch.cuda.device_count()} GPUs",
        )
        arguments: list[object] = [*self.arguments(), *extra]
        if self.settings.normalize == "global_mvn":
            arguments += ["--normalize_conf", f"stats_file={stats}/train/feats_stats.npz"]
        for shape, fold_length in zip(SHAPES, _FOLD_LENGTHS, strict=True):
            arguments += ["--fold_length", fold_length]
            for side in SIDES:
                arguments += [f"--{side}_shape_file", shapes / side / shape]

        self.check_resumable(inputs).write(self.folder)
        settings, show = vars(self.settings), self._show_progress
        train_or_resume(self.folder, _TRAIN_MODULE, arguments, settings, self.options, show)

    def best_accuracy(self) -> float | None:
        """The best validation `acc` in the log, if there is one."""
        log = self.folder / "train.log"
        text = log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
        return max(map(float, _VALID_ACCURACY.findall(text)), default=None)

    def _show_progress(self, line: str) -> None:
        if result := _EPOCH_RESULT.search(line):
            valid = dict(re.findall(r"(\w+)=([^,]+)", result[3]))
            quality = f"loss {float(valid['loss']):.2f}"
            if self.task.name == "chunkwise":
                quality = f"WER {100 * float(valid['wer']):.1f} %"
            print(
                f"  epoch {result[1]}/{self.settings.max_epoch}: loss {float(result[2]):.2f}, "
                f"validation {quality}",
                file=sys.stderr,
            )
