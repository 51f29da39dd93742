import functools
import io
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from tones import TOKENS, make_batch, tiny_config, tiny_model

from espnet_chunkwise.build import complete_sections
from espnet_chunkwise.cli.main import main
from espnet_chunkwise.storage import StoredModel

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
        model = tiny_model(joiner, chunk_size=chunk_size).train()
        batch = make_batch(model, OVERFIT_TEXTS)
        optimiser = torch.optim.Adam(model.parameters(), 0.006)
        for _ in range(400):
            optimiser.zero_grad()
            model(**batch)[0].backward()
            optimiser.step()
        config = tiny_config(joiner, chunk_size=chunk_size) | {
            "chunkwise_format": 1,
            "token_list": TOKENS,
            "token_type": "word",
            "frontend": "default",
            "normalize": "global_mvn",
            "normalize_conf": {},
            "encoder": "chunkwise_conformer",
            "decoder": "rnn",
        }
        torch.save(model.state_dict(), weights := io.BytesIO())
        path = tmp_path_factory.mktemp("packs") / "model.zip"
        StoredModel(path, config | complete_sections(config), None, weights.getvalue()).write_pack(
            path
        )
        return path

    return train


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
