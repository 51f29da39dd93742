"""Taking each run of a study through the recipe's stages."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import yaml

from espnet_chunkwise.alignment.align import align
from espnet_chunkwise.alignment.sources.mfa import find_program
from espnet_chunkwise.alignment.word_times import read_stored
from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.data.audio import parse_rate
from espnet_chunkwise.data.folder import read_folder
from espnet_chunkwise.errors import name_some, require
from espnet_chunkwise.recipe.data_stages import read_sample_counts
from espnet_chunkwise.recipe.model_stages import WORD_TIMES, align_options_of
from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.recipe.resuming import changed_settings
from espnet_chunkwise.recipe.stages import check_stages, run_stages
from espnet_chunkwise.recipe.training_run import TrainingRun
from espnet_chunkwise.stamps import Stamp, build_once, current, exclusive
from espnet_chunkwise.study.plan import Plan, Run, read_plan
from espnet_chunkwise.study.report import write_report


def _within(options: Options, first: int, last: int) -> Iterator[Options]:
    """These options for those of their stages that lie in a range, if there are any."""
    first, last = max(first, options.stage), min(last, options.stop_stage)
    if first <= last:
        yield replace(options, stage=first, stop_stage=last)


def _steps(plan: Plan, run: Run, seed: int) -> Iterator[Options]:
    yield from _within(plan.training(run, seed), 9, 11)
    for name in plan.decodings:
        yield from _within(plan.decoding(run, seed, name), 12, 13)


def _write_config(plan: Plan, run: Run, seed: int) -> None:
    path = plan.config_path(run, seed)
    with exclusive(path):
        write_text(path, yaml.safe_dump(run.config | {"seed": seed}, allow_unicode=True))
    training = TrainingRun.of_asr(plan.training(run, seed))
    require(training.task.name == "chunkwise", f"{path}: for a stock model, use chunkwise compare")
    require(training.settings.seed == seed, "a study sets the seeds: take --seed out of --asr_args")
    changed = changed_settings(training.folder, vars(training.settings))
    require(
        not changed,
        f"{training.folder} was trained with another {name_some(changed)}. Remove that folder to "
        "train it anew, or give the run another name",
    )


def run_study(options: Options) -> None:
    require(not options.translation, "a study measures word errors and latency, not translations")
    require(not (options.asr_tag or options.asr_exp), "a study names its experiments itself")
    require(not options.skip_train, "a study decodes its validation set too: use --stage 12")
    plan = read_plan(options)
    if options.study_times:
        read_stored(Path(options.study_times))
    for run in plan.runs.values():
        for seed in range(run.seeds):
            _write_config(plan, run, seed)
    steps = list(_within(options, 1, 8))
    chosen = [plan.runs[name] for name in options.study_runs.split() or plan.runs]
    # Seed by seed, so that every run has a result early.
    for seed in range(max(run.seeds for run in chosen)):
        steps += (step for run in chosen if seed < run.seeds for step in _steps(plan, run, seed))
    for step in steps:
        check_stages(step)
    reports = options.stop_stage >= 13 and not options.skip_eval
    if (reports and not options.study_times) or any(run.align_source == "mfa" for run in chosen):
        find_program()
    for step in steps:
        if step.stage > 8:
            print(f"== {step.experiment}", file=sys.stderr)
        run_stages(step)
    if reports:
        times = Path(options.study_times) if options.study_times else _reference_times(plan)
        with exclusive(plan.folder / "report"):
            print(write_report(plan, times))


def _reference_times(plan: Plan) -> Path:
    """MFA's times for all sets: a test set alone may be too short for it to learn from."""
    options, folder = plan.options, plan.folder / "reference"
    names = dict.fromkeys([options.training_set, options.valid_set, *options.test_sets.split()])
    dumps = [current(options.whole_dump(name), 3) for name in names]
    origin = options.align_from if options.align_source == "mfa" else ""
    settings = align_options_of(replace(options, align_source="mfa", align_from=origin))
    settings = replace(settings, work_dir=plan.folder / ".reference.work")

    def build(draft: Path) -> None:
        utterances = {u.id: u for dump in dumps for u in read_folder(dump)}
        rate = parse_rate(options.fs)
        seconds = {k: n / rate for dump in dumps for k, n in read_sample_counts(dump).items()}
        alignment = align(list(utterances.values()), seconds, settings)
        alignment.save(draft / WORD_TIMES, plan.folder / "unaligned", options.max_unaligned)
        shutil.rmtree(settings.work_dir, ignore_errors=True)

    build_once(folder, Stamp.of(13, settings.description(), dumps), build)
    return folder / WORD_TIMES
