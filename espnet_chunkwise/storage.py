"""Trained models on disk: experiment folders, and packs that hold one in a zip file."""

import io
import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import yaml

from espnet_chunkwise.atomic import atomic_file
from espnet_chunkwise.build import REGISTRY, build_model
from espnet_chunkwise.data.tables import read_yaml
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.errors import UserError, located, name_some, require
from espnet_chunkwise.model import ChunkwiseModel

FORMAT_VERSION = 1
CONFIG, WEIGHTS, BPE_MODEL = "config.yaml", "model.pth", "bpe.model"
AVERAGED_WEIGHTS = "valid.acc.ave.pth"
_MODEL_KEYS = ("chunkwise_format", "token_list", "token_type", "model_conf")


@dataclass(frozen=True)
class StoredModel:
    """Everything that recognition needs. Reading it runs no stored code and writes no file."""

    origin: Path
    config: dict[str, Any]
    weights: bytes
    bpe_model: bytes | None

    @classmethod
    def open(cls, path: Path) -> "StoredModel":
        """Read an experiment folder or a pack."""
        if path.is_dir():
            require((path / CONFIG).exists(), f"{path}: not an experiment folder (no {CONFIG})")
            require(
                (path / AVERAGED_WEIGHTS).exists(),
                f"{path}: has no {AVERAGED_WEIGHTS}; its training has not finished",
            )
            return cls.from_files(path / CONFIG, path / AVERAGED_WEIGHTS)
        require(path.exists(), f"{path}: no such model")
        try:
            with zipfile.ZipFile(path) as pack:
                bpe_model = pack.read(BPE_MODEL) if BPE_MODEL in pack.namelist() else None
                return cls(path, dict(yaml.safe_load(pack.read(CONFIG))), pack.read(WEIGHTS), bpe_model)
        except (zipfile.BadZipFile, KeyError, TypeError, ValueError, yaml.YAMLError) as error:
            raise UserError(f"{path}: not a model pack, or a damaged one ({error})") from None

    @classmethod
    def from_files(cls, config_path: Path, weights_path: Path) -> "StoredModel":
        config = read_yaml(config_path)
        bpe_model = None
        if config.get("token_type") == "bpe" and "chunkwise_format" in config:
            bpe_model = config_path.with_name(BPE_MODEL).read_bytes()
        return cls(weights_path, config, weights_path.read_bytes(), bpe_model)

    def model_config(self) -> dict[str, Any]:
        """The part of the training configuration that describes the model: no paths."""
        version = self.config.get("chunkwise_format")
        require(isinstance(version, int), "its configuration is not from espnet-chunkwise")
        require(
            self.config["chunkwise_format"] <= FORMAT_VERSION,
            f"format version {version} needs a newer espnet-chunkwise",
        )
        keys = [*_MODEL_KEYS, *REGISTRY, *(f"{key}_conf" for key in REGISTRY)]
        missing = [key for key in keys if key not in self.config]
        require(not missing, f"its configuration lacks {name_some(missing)}")
        return {key: self.config[key] for key in keys} | {"normalize_conf": {}}

    def load(self) -> ChunkwiseModel:
        """The model on the CPU in evaluation mode, with exactly the stored weights."""
        with located(self.origin):
            config = self.model_config()
            vocabulary = Vocabulary(config["token_list"], config["token_type"], self.bpe_model)
            try:
                weights = torch.load(io.BytesIO(self.weights), "cpu", weights_only=True)
            except (RuntimeError, OSError, EOFError, ValueError, pickle.UnpicklingError):
                raise UserError("the weights are damaged, or are not plain tensors") from None
            # Weights are assigned, not copied, so none need be initialised first.
            with torch.device("meta"):
                model = build_model(config, vocabulary)
            check_weights(model.state_dict(), weights)
            model.load_state_dict(weights, assign=True)
            return model.eval().requires_grad_(False)

    def write_pack(self, path: Path) -> None:
        self.load()
        with atomic_file(path, "wb") as file, zipfile.ZipFile(file, "w") as pack:
            pack.writestr(CONFIG, yaml.safe_dump(self.model_config(), allow_unicode=True))
            pack.writestr(WEIGHTS, self.weights)
            if self.bpe_model:
                pack.writestr(BPE_MODEL, self.bpe_model)


def check_weights(expected: dict[str, torch.Tensor], found: dict[str, torch.Tensor]) -> None:
    require(isinstance(found, dict), "the weights are not a table of tensors")
    faults = {
        "missing": [name for name in expected if name not in found],
        "extra": [name for name in found if name not in expected],
        "of another shape": [
            name for name in expected if name in found and found[name].shape != expected[name].shape
        ],
    }
    listed = "; ".join(f"{kind}: {name_some(names, 3)}" for kind, names in faults.items() if names)
    require(not listed, f"the weights do not fit the configuration ({listed})")
