"""The front end that runs a pretrained network, and stores what it has computed."""

import hashlib
import uuid
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor, nn

from espnet_chunkwise.atomic import atomic_file
from espnet_chunkwise.data.audio import parse_rate
from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.pretrained.network import Network
from espnet_chunkwise.stamps import digest_of


class Measured(TypedDict):
    """What a stored model knows of its network without loading it."""

    size: int
    hop_samples: int
    parameters: int
    digest: str
    features: str
    """Names all that the features depend on."""


class PretrainedFrontend(nn.Module):
    """It reads whole utterances. The network is no submodule, and so in no checkpoint."""

    def __init__(
        self,
        *,
        fs: int | str = 16000,
        model: str = "facebook/wav2vec2-base-960h",
        layer: int | None = None,
        measured: Measured | None = None,
    ):
        super().__init__()
        self.sample_rate, self.name, self.layer = parse_rate(fs), model, layer
        self.feature_dir: Path | None = None
        self.audio_is_augmented = False  # then it never comes again, and is not worth storing
        self._network: Network | None = None
        if measured is None:
            with torch.device("cpu"):
                self._network = network = Network.fetch(model)
                size, hop = network.measure(layer)
            measured = Measured(
                size=size,
                hop_samples=hop,
                parameters=network.model.num_parameters(),
                digest=network.digest,
                features=digest_of([network.digest, network.extractor.to_dict(), layer])[:16],
            )
            self._check_rate(network)
        self.measured = measured
        self.size = measured["size"]
        self.window_samples = self.hop_samples = measured["hop_samples"]

    def _check_rate(self, network: Network) -> None:
        require(
            network.sample_rate == self.sample_rate,
            f"{self.name} reads audio at {network.sample_rate} Hz, but fs is {self.sample_rate}",
        )

    def attach(self, network: Network) -> None:
        require(
            network.digest == self.measured["digest"],
            f"the weights of {self.name} are not those that this model was built on",
        )
        self._check_rate(network)
        self._network = network

    @property
    def network(self) -> Network:
        if self._network is None:
            self.attach(Network.fetch(self.name))
        assert self._network is not None
        return self._network

    def forward(self, samples: Tensor) -> Tensor:
        """[samples] -> [frames, size]. Stored or not, they are rounded to float16."""
        audio, path = samples.float().cpu().numpy(), None
        if self.feature_dir is not None:
            key = hashlib.sha256(np.ascontiguousarray(audio)).hexdigest()[:32]
            path = self.feature_dir / self.measured["features"] / key[:2] / f"{key}.npy"
        if path and path.exists():
            frames = _read(path)
        else:
            self.network.model.to(samples.device)
            frames = self.network(audio, self.layer, self.hop_samples)
            most = torch.finfo(torch.float16).max
            frames = frames.float().clamp(-most, most).half()
            if path and not (self.training and self.audio_is_augmented):
                _write(path, frames)
        return frames.to(samples.device).float()


def _read(path: Path) -> Tensor:
    try:
        return torch.from_numpy(np.load(path))
    except (ValueError, EOFError):
        raise UserError(f"{path} is damaged; remove it, and it is computed again") from None


def _write(path: Path, frames: Tensor) -> None:
    own = path.with_suffix(f".{uuid.uuid4().hex}")  # another job may have the same audio
    with atomic_file(own, "wb") as file:
        np.save(file, frames.cpu().numpy())
    own.replace(path)
