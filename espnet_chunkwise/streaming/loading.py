"""From a path or a Hugging Face name to a model that is ready to run."""

import re
import zipfile
from pathlib import Path

import torch

from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.storage import StoredModel, is_hub_name
from espnet_chunkwise.streaming.runtime import Runtime, TorchRuntime

PACK = "model.zip"
EXPORT_SETTINGS = "export.yaml"
DTYPES = ("float32", "float64", "float16", "bfloat16")


def locate(name: str | Path) -> Path:
    """A local model, or the model.zip of a Hugging Face repository."""
    if not is_hub_name(str(name)):
        return Path(name)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(str(name), PACK))
    except Exception as error:  # the client raises many kinds, with no common base
        raise UserError(
            f"{name}: no such model here, and Hugging Face gave no {PACK} for it "
            f"({type(error).__name__})"
        ) from None


def check_placement(device: str, dtype: str) -> None:
    require(dtype in DTYPES, f"dtype must be one of {', '.join(DTYPES)}, not {dtype}")
    require(re.fullmatch(r"cpu|cuda(:\d+)?", device) is not None, f"unknown device {device}")
    count = 0 if device == "cpu" else torch.cuda.device_count()
    require(
        device == "cpu" or int(device[5:] or 0) < count, f"{device}: this machine has {count} GPUs"
    )


def load_runtime(name: str | Path, device: str, dtype: str) -> Runtime:
    check_placement(device, dtype)
    path = locate(name)
    if is_export(path):
        require((device, dtype) == ("cpu", "float32"), "an export runs as it is, on the CPU")
        from espnet_chunkwise.export.runtime import OnnxRuntime

        return OnnxRuntime(path)
    return TorchRuntime(StoredModel.open(path).load(), device, dtype)


def is_export(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return EXPORT_SETTINGS in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False
