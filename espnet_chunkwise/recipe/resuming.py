"""A checkpoint is continued only with the settings and the data that made it."""

import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.errors import name_some, require
from espnet_chunkwise.recipe.jobs import Job, run_jobs
from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.stamps import Stamp
from espnet_chunkwise.storage import has_trained_weights

_PROGRESS, _UNFINISHED = ".progress", "unfinished\n"
# Settings that a resumed run may change.
_FREE_SETTINGS = frozenset({
    "config", "max_epoch", "patience", "num_workers", "log_interval", "log_level", "use_matplotlib",
    "use_tensorboard", "use_wandb",
})  # fmt: skip


def changed_settings(folder: Path, settings: Mapping[str, object]) -> list[str]:
    """Those that the weights in `folder` were trained with another value of."""
    earlier = Stamp.read(folder)
    if not (earlier and has_trained_weights(folder)):
        return []
    now = Stamp.of(earlier.stage, settings, []).settings
    return [key for key, value in earlier.settings.items() if now.get(key, value) != value]


def resumable_stamp(
    folder: Path, stage: int, settings: Mapping[str, object], inputs: Sequence[Path]
) -> Stamp:
    """The stamp for training in `folder`. Refuses if its weights have another."""
    stamp = Stamp.of(stage, {k: v for k, v in settings.items() if k not in _FREE_SETTINGS}, inputs)
    if has_trained_weights(folder) and (earlier := Stamp.read(folder)):
        # A setting that the earlier release did not have yet cannot have changed.
        known = earlier.settings | earlier.inputs | stamp.inputs
        changed = [key for key in stamp.differences(earlier) if key in known]
        tag = {7: ", or choose another --lm_tag", 11: ", or choose another --asr_tag"}.get(
            stage, ""
        )
        require(
            not changed,
            f"{folder} was trained with another {name_some(changed)}. Remove that folder to train "
            f"it anew{tag}",
        )
    return stamp


def _progress(folder: Path) -> str:
    return (folder / _PROGRESS).read_text(encoding="utf-8") if (folder / _PROGRESS).exists() else ""


def _ending(settings: Mapping[str, object]) -> str:
    return f"{settings['max_epoch']} epochs, patience {settings['patience']}\n"


def has_ended(folder: Path, settings: Mapping[str, object]) -> bool:
    return _progress(folder) == _ending(settings)


def check_finished(folder: Path, stage: int) -> None:
    """An average that lies there would be from before training was taken up again."""
    require(
        _progress(folder) != _UNFINISHED,
        f"the training of {folder} has not finished: run stage {stage} again",
    )


def train_or_resume(
    folder: Path,
    module: str,
    arguments: Sequence[object],
    settings: Mapping[str, object],
    options: Options,
    on_line: Callable[[str], None] | None = None,
) -> None:
    gpus, nodes, progress = options.ngpu, options.num_nodes, folder / _PROGRESS
    trained = max((int(path.stem[:-5]) for path in folder.glob("[0-9]*epoch.pth")), default=0)
    require(
        trained <= int(str(settings["max_epoch"])),
        f"{folder} has been trained for {trained} epochs, which is more than max_epoch",
    )
    # Where only the result is left, without its checkpoint, training would start over it.
    can_go_on = (folder / "checkpoint.pth").exists() and not has_ended(folder, settings)
    if any(folder.glob("*.ave.pth")) and not can_go_on:
        print(f"{folder} is trained already", file=sys.stderr)
        return
    placement: list[object] = ["--output_dir", folder, "--resume", "true", "--ngpu", gpus]
    placement += ["--multiprocessing_distributed", gpus > 1 or nodes > 1]
    log = folder / "train.log"
    print(f"training {folder} (log: {log})", file=sys.stderr)
    jobs = [Job(module, [*arguments, *placement], log)]
    meeting = (folder / f".nodes_{uuid.uuid4().hex}").absolute()
    if nodes > 1:
        placement += ["--dist_world_size", nodes, "--dist_backend", "nccl" if gpus else "gloo"]
        placement += ["--dist_init_method", f"file://{meeting}"]
        logs = [log, *(folder / f"train.{rank}.log" for rank in range(1, nodes))]
        jobs = [
            Job(module, [*arguments, *placement, "--dist_rank", rank], own_log)
            for rank, own_log in enumerate(logs)
        ]
    write_text(progress, _UNFINISHED)
    try:
        run_jobs(jobs, "cuda_cmd", on_line, gpus)
    finally:
        meeting.unlink(missing_ok=True)
    write_text(progress, _ending(settings))
