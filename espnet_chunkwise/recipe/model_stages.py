"""Stages 9 to 11: word times, targets and training."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import torch

from espnet_chunkwise.alignment.align import Alignment, align, check_share
from espnet_chunkwise.alignment.sources import AlignOptions
from espnet_chunkwise.alignment.word_times import read_stored
from espnet_chunkwise.data.audio import parse_rate
from espnet_chunkwise.data.folder import original_of, read_folder
from espnet_chunkwise.data.tables import read_table, write_table
from espnet_chunkwise.errors import UserError, located, require, warn
from espnet_chunkwise.recipe.data_stages import read_sample_counts
from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.recipe.resuming import has_ended
from espnet_chunkwise.recipe.training_run import SHAPES, TrainingRun
from espnet_chunkwise.stamps import Stamp, build_once, current, exclusive
from espnet_chunkwise.storage import AVERAGED_WEIGHTS
from espnet_chunkwise.training.report import MAX_STRAINED_SHARE, ChunkReport, too_dense
from espnet_chunkwise.weights import check_weights

WORD_TIMES = "words.ctm"
_LEAST_CTC_ACCURACY = 0.25


def _trains_ctc(options: Options) -> bool:
    return options.align_source == "ctc" and not options.align_from


def check_settings(options: Options) -> None:
    """Refuse what stages 9 to 11 would refuse, before any stage has run."""
    run = TrainingRun.of_asr(options)
    run.check()
    require(
        not options.align_init or _trains_ctc(options),
        "--align_init true needs the recipe's own CTC model: --align_source ctc, no --align_from",
    )
    require(
        not (options.align_init and run.settings.init_param),
        "--align_init true would replace the pretrained encoder; add --align_init false",
    )
    if not (run.needs_word_times or options.align_init):
        return
    if options.align_source in ("ctm", "textgrid"):
        require(
            bool(options.align_from), f"--align_source {options.align_source} needs --align_from"
        )
        require(Path(options.align_from).exists(), f"--align_from {options.align_from}: not found")
    if _trains_ctc(options):
        ctc = TrainingRun.of_aligner(options)
        ctc.check()
        require(ctc.task.name == "chunkwise", f"{ctc.config}: a stock model cannot align")
        require(not ctc.needs_word_times, f"{ctc.config}: the model that aligns cannot need times")
        if options.align_init:
            ours, theirs = (each.outline().encoder.state_dict() for each in (run, ctc))
            ours.pop("slot_embedding", None)
            with located(f"--align_init: the encoders of {run.config} and {ctc.config} differ"):
                check_weights(ours, theirs)


def align_options_of(options: Options) -> AlignOptions:
    return AlignOptions(
        source=options.align_source,
        origin=options.align_from or None,
        dictionary=options.align_dictionary or None,
        tier=options.align_tier or None,
        speaker=options.align_speaker or None,
        device="cuda" if options.ngpu and torch.cuda.is_available() else "cpu",
        jobs=options.nj,
        work_dir=options.align_dir.with_name(f".{options.align_dir.name}.work"),
    )


def _align_settings(options: Options) -> dict[str, object]:
    settings = align_options_of(options).description()
    if _trains_ctc(options):
        settings |= {"align_config": options.align_config, "align_args": options.align_args}
    return settings


def align_words(options: Options) -> None:
    run = TrainingRun.of_asr(options)
    if not (run.needs_word_times or options.align_init):
        print(f"{run.config} needs no word times", file=sys.stderr)
        return
    align_options, inputs = align_options_of(options), list(run.dumps.values())
    if _trains_ctc(options):
        ctc = TrainingRun.of_aligner(options)
        ctc.collect_stats()
        with exclusive(ctc.folder):  # several experiments may need it at once
            ctc.train(ctc.stats_dir)
        # Forced alignment always gives some path, even from a model that hears nothing.
        if (accuracy := ctc.best_accuracy()) is not None and accuracy < _LEAST_CTC_ACCURACY:
            raise UserError(
                f"{ctc.folder} has not learned enough to align: its validation accuracy is "
                f"{100 * accuracy:.0f} %. Train it longer (--align_args), or use --align_source mfa"
            )
        align_options = replace(align_options, origin=str(ctc.folder))
        inputs.append(ctc.folder / AVERAGED_WEIGHTS)

    # Beside the folder, where it also stands when the stage fails.
    unaligned = options.align_dir.with_name(f"{options.align_dir.name}.unaligned")

    def build(draft: Path) -> None:
        alignment = _align_dumps(options, run, align_options)
        alignment.save(draft / WORD_TIMES, unaligned, options.max_unaligned)
        if unaligned.exists():
            shutil.copy(unaligned, draft / "unaligned")

    build_once(options.align_dir, Stamp.of(9, _align_settings(options), inputs), build)
    # The folder may be an earlier run's: the list beside it may since have come from a failed
    # try, and the limit may now be stricter.
    unaligned.unlink(missing_ok=True)
    if (options.align_dir / "unaligned").exists():
        shutil.copy(options.align_dir / "unaligned", unaligned)
        total = len({key for dump in run.dumps.values() for key in read_table(dump / "text")})
        check_share(len(read_table(unaligned)) / total, options.max_unaligned, f"see {unaligned}")
    shutil.rmtree(align_options.work_dir, ignore_errors=True)


def _align_dumps(options: Options, run: TrainingRun, align_options: AlignOptions) -> Alignment:
    rate = parse_rate(options.fs)
    dumped = {u.id: u for dump in run.dumps.values() for u in read_folder(dump)}
    counts = {k: n for dump in run.dumps.values() for k, n in read_sample_counts(dump).items()}
    # data/ knows the segments' recordings, and the originals that the dump has only copies of.
    folders = [options.data(name) for name in (options.train_set, options.valid_set)]
    prepared = {u.id: u for folder in folders if folder.exists() for u in read_folder(folder)}
    needed = {original_of(key)[0] for key in dumped} & prepared.keys()
    if options.align_source in ("mfa", "ctc"):
        needed -= dumped.keys()
    utterances = dumped | {key: prepared[key] for key in sorted(needed)}
    result = align(
        list(utterances.values()), {k: n / rate for k, n in counts.items()}, align_options
    )
    return replace(
        result,
        aligned={key: times for key, times in result.aligned.items() if key in dumped},
        unaligned={key: reason for key, reason in result.unaligned.items() if key in dumped},
    )


def _word_times(run: TrainingRun) -> list[Path]:
    """The stored alignment, if this run needs one."""
    if not run.needs_word_times:
        return []
    folder = current(run.options.align_dir, 9)
    if stamp := Stamp.read(folder):
        wanted = Stamp.of(9, _align_settings(run.options), [])
        changed = wanted.differences(replace(stamp, inputs={}))
        require(not changed, f"{folder} was made with another {', '.join(changed)}: repeat stage 9")
    return [folder / WORD_TIMES]


def _word_times_flag(run: TrainingRun) -> list[str]:
    return [word for path in _word_times(run) for word in ("--word_times", str(path))]


def _targets_stamp(run: TrainingRun) -> Stamp:
    sections = ("frontend_conf", "encoder_conf", "joiner", "joiner_conf", "model_conf")
    settings = {name: getattr(run.settings, name, None) for name in sections}
    return Stamp.of(10, settings, [current(run.stats_dir, 10), *_word_times(run)])


def prepare_targets(options: Options) -> None:
    run = TrainingRun.of_asr(options)
    word_times = _word_times(run)
    run.collect_stats()

    def build(draft: Path) -> None:
        left_out: dict[str, str] = {}
        settings = run.task.parse([*run.arguments(), *_word_times_flag(run)])
        rule = run.task.target_rule(settings)
        if rule and not run.task.trains_on_times(settings):
            for dump in run.dumps.values():
                left_out |= too_dense(rule, read_table(dump / "text"), read_sample_counts(dump))
            total = sum(len(read_table(dump / "text")) for dump in run.dumps.values())
            require(
                len(left_out) <= MAX_STRAINED_SHARE * total,
                f"{len(left_out)} of {total} utterances have more labels than slots. Raise "
                "joiner_conf.max_labels, or use longer tokens (--token_type, --nbpe)",
            )
        elif rule:
            report = ChunkReport(rule)
            times = read_stored(word_times[0])
            for dump in run.dumps.values():
                left_out |= report.add(read_table(dump / "text"), times, read_sample_counts(dump))
            report.check()
            print(report, file=sys.stderr)
            (draft / "report.txt").write_text(f"{report}\n", encoding="utf-8")
        for side, dump in run.dumps.items():
            for name in SHAPES:
                shapes = read_table(run.stats_dir / side / name)
                if name == "text_shape" and rule is None:  # as ESPnet's batch_bins count them
                    size = len(run.task.vocabulary(settings))
                    shapes = {key: f"{shape},{size}" for key, shape in shapes.items()}
                kept = {key: shape for key, shape in shapes.items() if key not in left_out}
                if not kept:
                    raise UserError(f"{dump}: no utterance has usable word times")
                write_table(draft / side / name, kept)
        if left_out:
            write_table(draft / "left_out", left_out)
            warn(f"{len(left_out)} utterances get no targets; see {run.folder}/targets/left_out")

    run.check_resumable(_training_inputs(run))
    build_once(run.folder / "targets", _targets_stamp(run), build)


def _training_inputs(run: TrainingRun) -> list[Path]:
    start = [current(run.options.align_exp / AVERAGED_WEIGHTS, 9)] if run.options.align_init else []
    return _word_times(run) + start


def is_trained(options: Options) -> bool:
    """Whether training has run to its end with today's settings, data and word times."""
    run = TrainingRun.of_asr(options)
    try:
        run.check_resumable(_training_inputs(run))
    except UserError:
        return False
    return has_ended(run.folder, vars(run.settings))


def train(options: Options) -> None:
    run = TrainingRun.of_asr(options)
    inputs = _training_inputs(run)
    run.check_resumable(inputs)
    targets = current(run.folder / "targets", 10)
    require(
        Stamp.read(targets) == _targets_stamp(run),
        f"{targets} was made for another model or alignment: repeat stage 10",
    )
    extra = _word_times_flag(run)
    if options.align_init:
        extra += ["--init_param", f"{options.align_exp / AVERAGED_WEIGHTS}:encoder:encoder"]
    run.train(targets, extra, inputs)
