"""Trained models on disk: experiment folders, and packs that hold one in a zip file."""

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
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
from espnet_chunkwise.pretrained.network import Network
from espnet_chunkwise.weights import check_weights, load_weights

FORMAT_VERSION = 1
CONFIG, WEIGHTS, BPE_MODEL, FRONTEND = "config.yaml", "model.pth", "bpe.model", "frontend.pth"
AVERAGED_WEIGHTS = "valid.acc.ave.pth"
_AVERAGED_BY_LOSS = "valid.loss.ave.pth"  # a stock transducer or CTC model reports no accuracy
_MODEL_KEYS = ("chunkwise_format", "token_list", "token_type", "model_conf")


def is_stored_model(path: Path) -> bool:
    return path.is_file() or (path / CONFIG).exists()


def has_trained_weights(experiment: Path) -> bool:
    return any(path.name != FRONTEND for path in experiment.glob("*.pth"))


def averaged_weights(experiment: Path) -> Path:
    paths = [experiment / AVERAGED_WEIGHTS, experiment / _AVERAGED_BY_LOSS]
    return next(filter(Path.exists, paths), paths[0])


def is_stock(config: dict[str, Any]) -> bool:
    return config.get("asr_task") in ("asr", "asr_transducer")


def is_hub_name(name: str) -> bool:
    """Whether it reads as Hugging Face's `owner/model`, and not as a path here."""
    path = Path(name)
    is_local = path.parent.exists() or path.suffix == ".zip"
    return not is_local and re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", name) is not None


def model_config(config: dict[str, Any]) -> dict[str, Any]:
    """The part of a training configuration that describes the model. It holds no paths."""
    require(not is_stock(config), "a stock ESPnet model decodes in a recipe or by asr_inference")
    version = config.get("chunkwise_format")
    if not isinstance(version, int):
        raise UserError("its configuration is not from espnet-chunkwise")
    require(version <= FORMAT_VERSION, f"format version {version} needs a newer espnet-chunkwise")
    keys = [*_MODEL_KEYS, *REGISTRY, *(f"{key}_conf" for key in REGISTRY)]
    missing = [key for key in keys if key not in config]
    require(not missing, f"its configuration lacks {name_some(missing)}")
    kept: dict[str, Any] = {key: config[key] for key in keys} | {"normalize_conf": {}}
    if config["frontend"] == "huggingface":
        name = Path(config["frontend_conf"]["model"])
        if name.is_absolute() or ".." in name.parts:
            kept["frontend_conf"] = config["frontend_conf"] | {"model": name.name}
    return kept


def outline_model(config: dict[str, Any], bpe_model: bytes | None) -> ChunkwiseModel:
    """The model of a stored configuration, with no memory for its weights yet."""
    config = model_config(config)
    vocabulary = Vocabulary(config["token_list"], config["token_type"], bpe_model)
    with torch.device("meta"):
        return build_model(config, vocabulary)


def read_archive(
    path: Path, settings: str, members: Sequence[str]
) -> tuple[dict[str, Any], bytes | None, list[bytes]]:
    """The configuration, the word-piece model and other members of a zip file, in memory."""
    require(path.exists(), f"{path}: no such model")
    try:
        with zipfile.ZipFile(path) as archive:
            config = dict(yaml.safe_load(archive.read(settings)))
            bpe_model = archive.read(BPE_MODEL) if BPE_MODEL in archive.namelist() else None
            return config, bpe_model, [archive.read(name) for name in members]
    except (
        zipfile.BadZipFile,
        zlib.error,
        KeyError,
        TypeError,
        ValueError,
        yaml.YAMLError,
    ) as error:
        raise UserError(f"{path}: not a model pack, or a damaged one ({error})") from None


@dataclass(frozen=True)
class StoredModel:
    """Everything that recognition needs. Reading it runs no stored code and writes no file."""

    origin: Path
    config: dict[str, Any]
    bpe_model: bytes | None
    weights: bytes
    frontend: bytes | None = None
    """A pretrained front end's network."""

    @classmethod
    def open(cls, path: Path) -> "StoredModel":
        """Read an experiment folder or a pack."""
        if not path.is_dir():
            config, bpe_model, [weights] = read_archive(path, CONFIG, [WEIGHTS])
            if config.get("frontend") != "huggingface":
                return cls(path, config, bpe_model, weights)
            return cls(path, config, bpe_model, weights, *read_archive(path, CONFIG, [FRONTEND])[2])
        require((path / CONFIG).exists(), f"{path}: not an experiment folder (no {CONFIG})")
        require(
            averaged_weights(path).exists(),
            f"{path}: has no {AVERAGED_WEIGHTS}; its training has not finished",
        )
        return cls.from_files(path / CONFIG, averaged_weights(path))

    @classmethod
    def from_files(cls, config_path: Path, weights_path: Path) -> "StoredModel":
        config = read_yaml(config_path)
        bpe_model, frontend = (
            path.read_bytes() if path.exists() else None
            for path in map(config_path.with_name, (BPE_MODEL, FRONTEND))
        )
        return cls(weights_path, config, bpe_model, weights_path.read_bytes(), frontend)

    def load(self) -> ChunkwiseModel:
        """The model on the CPU in evaluation mode, with exactly the stored weights."""
        with located(self.origin):
            model, weights = outline_model(self.config, self.bpe_model), load_weights(self.weights)
            check_weights(model.state_dict(), weights)
            if model.pretrained:
                require(self.frontend is not None, f"its {FRONTEND} is missing")
                model.pretrained.attach(Network.from_bytes(self.frontend or b""))
        model.load_state_dict(weights, assign=True)
        return model.float().eval().requires_grad_(False)

    def write_pack(self, path: Path) -> None:
        self.load()  # a pack that would not open must not be written
        self.write_archive(path, CONFIG, {WEIGHTS: self.weights, FRONTEND: self.frontend})

    def write_archive(self, path: Path, settings: str, members: Mapping[str, bytes | None]) -> None:
        with atomic_file(path, "wb") as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(
                settings, yaml.safe_dump(model_config(self.config), allow_unicode=True)
            )
            for name, content in {**members, BPE_MODEL: self.bpe_model}.items():
                if content:
                    archive.writestr(name, content)
