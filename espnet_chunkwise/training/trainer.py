"""ESPnet's trainer, with checkpoints that survive a kill and mixed precision on the CPU."""

import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from espnet2.train.trainer import Trainer

from espnet_chunkwise.allocator import reuse_freed_memory
from espnet_chunkwise.atomic import atomic_file
from espnet_chunkwise.errors import UserError
from espnet_chunkwise.precision import cpu_has_bfloat16
from espnet_chunkwise.training.cost import record_cost

CHECKPOINT = "checkpoint.pth"


@contextmanager
def atomic_saves() -> Iterator[None]:
    """Make torch.save atomic: ESPnet overwrites files in place, and has no hook for saving."""
    save = torch.save
    held_back: dict[Path, object] = {}

    def write(path: Path, state: object) -> None:
        with atomic_file(path, "wb") as file:
            save(state, file)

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


class ChunkwiseTrainer(Trainer):
    @classmethod
    def run(cls, *, model: torch.nn.Module, trainer_options: Any, **others: Any) -> None:
        if trainer_options.use_amp and trainer_options.ngpu == 0:
            trainer_options = replace(trainer_options, use_amp=False)
            if cpu_has_bfloat16():
                model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
        reuse_freed_memory()
        with atomic_saves():
            super().run(model=model, trainer_options=trainer_options, **others)

    @classmethod
    def train_one_epoch(cls, **arguments: Any) -> bool:
        options, epoch = arguments["options"], arguments["reporter"].get_epoch()
        with ExitStack() as stack:
            if not arguments["distributed_option"].dist_rank:
                stack.enter_context(record_cost(Path(options.output_dir), epoch, options.ngpu > 0))
            all_failed = super().train_one_epoch(**arguments)
        if all_failed:
            # ESPnet would save this epoch and then end as if training had succeeded.
            raise UserError(
                "no step of this epoch had finite gradients; lower optim_conf.lr, or set "
                "use_amp: false"
            )
        return False

    @staticmethod
    def resume(checkpoint: Path, **others: Any) -> None:
        try:
            Trainer.resume(checkpoint, **others)
        except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError) as error:
            raise UserError(
                f"{checkpoint} is damaged or belongs to another model "
                f"({' '.join(str(error).split())[:300]}). Move it away to train anew; "
                "--init_param can start from one of the epoch files beside it."
            ) from None
