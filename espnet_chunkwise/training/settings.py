"""Checks of the trainer's settings. ESPnet takes YAML values unchecked, and fails on them late."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from espnet2.tasks.abs_task import AbsTask, scheduler_classes
from espnet2.utils.types import int_or_none, str2bool
from typeguard import TypeCheckError

from espnet_chunkwise.data.configs import read_config
from espnet_chunkwise.errors import UserError, name_some, require

_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+")
_KINDS: dict[object, tuple[type, ...]] = {
    int: (int,),
    int_or_none: (int, type(None)),
    float: (float, int),
    str2bool: (bool,),
}
_POSITIVE = ("batch_size", "batch_bins", "max_epoch", "accum_grad", "num_iters_per_epoch")


def parse_checked(task: type[AbsTask], arguments: Sequence[str] | None) -> argparse.Namespace:
    """Parse a command line and its YAML, with one message for a mistake, not pages of usage."""

    def refuse(message: str) -> None:
        raise UserError(message)

    parser = task.get_parser()
    parser.error = refuse
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    early.add_argument("--config")
    given, others = early.parse_known_args(arguments)
    if given.config:
        config, known = read_config(Path(given.config)), {a.dest for a in parser._actions}
        unknown = [str(key) for key in config if key not in known]
        require(not unknown, f"{given.config}: unknown key {name_some(unknown)}")
        parser.set_defaults(**config | {"config": None})
    args = parser.parse_args(others)
    args.config = given.config

    for action in parser._actions:
        name, value = action.dest, getattr(args, action.dest, None)
        if isinstance(value, dict):  # YAML 1.1 reads 1e-3 as text
            value.update({k: float(v) for k, v in value.items() if _EXPONENT.fullmatch(str(v))})
        if value == action.default is None or isinstance(value, list):
            continue
        require(
            action.choices is None or value in action.choices,
            f"{name} must be one of {', '.join(map(str, action.choices or ()))}, not {value}",
        )
        kinds = _KINDS.get(action.type, (object,))
        require(isinstance(value, kinds), f"{name} must be {kinds[0].__name__}, not {value!r}")
        require(name not in _POSITIVE or value is None or value > 0, f"{name} must be positive")
    return args


def check_optimiser(task: type[AbsTask], args: argparse.Namespace) -> None:
    """Build the optimiser and its schedule for a stand-in model."""
    key = "optim"
    try:
        [optimiser] = task.build_optimizers(args, torch.nn.Linear(1, 1))
        key = "scheduler"
        if args.scheduler is not None:
            scheduler_classes[args.scheduler](optimiser, **args.scheduler_conf)
    except (TypeError, ValueError, AssertionError, TypeCheckError) as error:
        raise UserError(f"{key}_conf: {error}") from None
