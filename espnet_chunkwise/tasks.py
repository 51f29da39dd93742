"""Which task a command line or its YAML asks for. Each is imported only when chosen."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from espnet_chunkwise.data.configs import read_config
from espnet_chunkwise.errors import require

if TYPE_CHECKING:
    from espnet_chunkwise.training.base_task import BaseTask

TASKS = {
    "chunkwise": ("espnet_chunkwise.task", "ChunkwiseASRTask"),
    "asr_transducer": ("espnet_chunkwise.baselines.transducer", "StockTransducerTask"),
    "asr": ("espnet_chunkwise.baselines.attention", "StockASRTask"),
}


def task_named(name: object) -> type["BaseTask"]:
    require(str(name) in TASKS, f"asr_task is {name}, but must be one of {', '.join(TASKS)}")
    module, attribute = TASKS[str(name)]
    return getattr(import_module(module), attribute)


def choose_task(arguments: Sequence[str] | None) -> type["BaseTask"]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--asr_task")
    given = parser.parse_known_args(arguments)[0]
    config = read_config(given.config) if given.config else {}
    return task_named(given.asr_task or config.get("asr_task", "chunkwise"))
