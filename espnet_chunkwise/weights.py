"""Reading weights safely, and making sure that they are the model's."""

import io
import pickle

import torch
from torch import Tensor

from espnet_chunkwise.errors import UserError, name_some, require


def load_weights(stored: bytes, allow_checkpoint: bool = False) -> dict[str, Tensor]:
    try:
        weights = torch.load(io.BytesIO(stored), "cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, ValueError, LookupError, pickle.UnpicklingError):
        raise UserError("the weights are damaged, or are not plain tensors") from None
    if allow_checkpoint and isinstance(weights, dict) and "optimizers" in weights:
        weights = weights["model"]
    require(
        isinstance(weights, dict) and all(isinstance(w, Tensor) for w in weights.values()),
        "not a file of weights (checkpoint.pth is for resuming; use an epoch or averaged file)",
    )
    broken = [name for name, weight in weights.items() if not weight.sum().isfinite()]
    require(not broken, f"training diverged: {name_some(broken, 3)} are not finite")
    return weights


def check_weights(expected: dict[str, Tensor], found: dict[str, Tensor]) -> None:
    faults = {
        "missing": [name for name in expected if name not in found],
        "extra": [name for name in found if name not in expected],
        "of another shape": [
            name for name in expected if name in found and found[name].shape != expected[name].shape
        ],
    }
    listed = "; ".join(f"{kind}: {name_some(names, 3)}" for kind, names in faults.items() if names)
    require(not listed, f"the weights do not fit the configuration ({listed})")
