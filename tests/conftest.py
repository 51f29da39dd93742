import functools
import importlib
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from tones import overfitted, tiny_config, write_pack

from espnet_chunkwise.cli.main import main

ROOT = Path(__file__).parents[1]
OVERFIT_TEXTS = ["DO RE MI", "DO FA", "MI DO FA RE", "MI DO RE", "RE", "RE FA FA"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def shared_data():
    path = ROOT.parent / "shared" / "data"
    if not path.is_dir():
        pytest.skip(f"needs the real speech and TextGrids in {path}")
    return path


@pytest.fixture(scope="session")
def pack():
    """A streaming Aligner for the tone language, stored in format version 1. Never remake it."""
    return ROOT / "tests" / "data" / "tones_format1.zip"


@pytest.fixture(scope="session")
def overfit(tmp_path_factory):
    """Gives the pack of a model that was trained on OVERFIT_TEXTS, by joiner."""

    @functools.cache
    def train(joiner, chunk_size=5):
        config = tiny_config(joiner, chunk_size=chunk_size)
        path = tmp_path_factory.mktemp("packs") / "model.zip"
        return write_pack(path, overfitted(config, OVERFIT_TEXTS), config)

    return train


@pytest.fixture
def jobs_in_process(monkeypatch):
    """Runs a recipe's jobs here, which saves each one the seconds that ESPnet takes to import."""

    def run_jobs(jobs, *unused, **also_unused):
        for job in jobs:
            job.log.parent.mkdir(parents=True, exist_ok=True)
            importlib.import_module(job.module).main([str(word) for word in job.arguments])

    for name in ("training_run", "resuming", "decode_stages"):
        monkeypatch.setattr(f"espnet_chunkwise.recipe.{name}.run_jobs", run_jobs)


@pytest.fixture
def chunkwise(capsys):
    """Runs the command in this process. Gives its output, and its error message or None."""

    def run(*arguments):
        error = None
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            error = stop.code
        run.stdout, run.stderr = capsys.readouterr()
        return run.stdout, error

    return run
