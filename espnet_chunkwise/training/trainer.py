"""ESPnet's trainer, with checkpoints that survive a kill and mixed precision on the CPU."""

import multiprocessing
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from espnet2.train.trainer import Trainer

from espnet_chunkwise.atomic import atomic_file
from espnet_chunkwise.errors import UserError, require, warn
from espnet_chunkwise.precision import cpu_has_bfloat16
from espnet_chunkwise.process import end_with_parent, reuse_freed_memory
from espnet_chunkwise.training.cost import record_cost

CHECKPOINT = "checkpoint.pth"
_MOST_SKIPPED_IN_A_ROW = 50  # a GPU's loss scale may need 20 to settle
_ADVICE = "lower optim_conf.lr, or set use_amp: false"


@contextmanager
def atomic_saves() -> Iterator[None]:
    """Make torch.save atomic: ESPnet overwrites files in place, and has no hook for saving."""
    save = torch.save
    held_back: dict[Path, object] = {}

    def write(path: Path, state: object) -> None:
        with atomic_file(path, "wb") as file:
            try:
                save(state, file)
            except RuntimeError as error:  # torch hides a full disk behind an error of its own
                raise (error.__context__ or error) from None

    def save_whole(state: object, path: Path) -> None:
        # ESPnet saves the checkpoint before the epoch's model. A run resumed from between the two
        # would lack that model when it averages, so the checkpoint waits.
        if path.name == CHECKPOINT:
            held_back[path] = state
            return
        write(path, state)
        if held_back:
            write(*held_back.popitem())

    with patch.object(torch, "save", save_whole):
        yield


class _StepCounter:
    """ESPnet skips a step whose gradient norm is not finite, and would do so for ever."""

    def __init__(self) -> None:
        self.total = self.skipped = self.in_a_row = 0
        self._clip = torch.nn.utils.clip_grad_norm_

    def clip(self, *arguments: Any, **options: Any) -> torch.Tensor:
        norm = self._clip(*arguments, **options)
        failed = not norm.isfinite()
        self.total, self.skipped = self.total + 1, self.skipped + failed
        self.in_a_row = (self.in_a_row + 1) * failed
        require(
            self.in_a_row < _MOST_SKIPPED_IN_A_ROW,
            f"{self.in_a_row} steps in a row had no finite gradients; {_ADVICE}",
        )
        return norm


class ChunkwiseTrainer(Trainer):
    @classmethod
    def run(cls, *, model: torch.nn.Module, trainer_options: Any, **others: Any) -> None:
        if trainer_options.use_amp and trainer_options.ngpu == 0:
            trainer_options = replace(trainer_options, use_amp=False)
            if cpu_has_bfloat16():
                model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
        reuse_freed_memory()
        if multiprocessing.parent_process():  # one of the ranks that ESPnet starts
            end_with_parent()
        with atomic_saves():
            super().run(model=model, trainer_options=trainer_options, **others)

    @classmethod
    def train_one_epoch(cls, **arguments: Any) -> bool:
        options, epoch = arguments["options"], arguments["reporter"].get_epoch()
        is_first = not arguments["distributed_option"].dist_rank
        steps = _StepCounter()
        # Batches left over from accum_grad would reach into this epoch, but not into a resumed one.
        arguments["model"].zero_grad()
        with ExitStack() as stack:
            if is_first:
                stack.enter_context(record_cost(Path(options.output_dir), epoch, options.ngpu > 0))
            stack.enter_context(patch.object(torch.nn.utils, "clip_grad_norm_", steps.clip))
            all_failed = super().train_one_epoch(**arguments)
        require(
            steps.total > 0 or not all_failed,
            f"an epoch has fewer batches than accum_grad ({options.accum_grad}); lower that, or "
            "batch_bins or batch_size",
        )
        # ESPnet would save this epoch and then end as if training had succeeded.
        require(not all_failed, f"no step of epoch {epoch} had finite gradients; {_ADVICE}")
        if steps.skipped and is_first:
            warn(f"epoch {epoch}: skipped {steps.skipped} of {steps.total} steps as not finite")
        require(
            steps.skipped <= max(steps.total / 2, _MOST_SKIPPED_IN_A_ROW),
            f"most steps of epoch {epoch} had no finite gradients; {_ADVICE}",
        )
        return False

    @staticmethod
    def resume(checkpoint: Path, **others: Any) -> None:
        try:
            Trainer.resume(checkpoint, **others)
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError) as error:
            raise UserError(
                f"{checkpoint} is damaged or belongs to another model "
                f"({' '.join(str(error).split())[:300]}). Move it away to train anew; "
                "--init_param can start from one of the epoch files beside it."
            ) from None
