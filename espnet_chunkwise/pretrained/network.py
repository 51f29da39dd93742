"""One Hugging Face speech encoder: fetching it, running it, and keeping it in one file."""

import hashlib
import io
import json
import pickle
from functools import cached_property, lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from espnet_chunkwise.errors import UserError, import_extra, require
from espnet_chunkwise.precision import bfloat16_where_native

_LEAST_SECONDS = 0.1  # shorter audio is padded, as it may not fill the network's first window
_MOST_SECONDS = 40  # longer audio goes in overlapping windows, as attention is quadratic
# Settings by which a stored configuration could have transformers fetch code.
_UNSAFE = ("attn_implementation", "experts_implementation", "quantization_config", "auto_map")


def import_transformers() -> ModuleType:
    transformers = import_extra("transformers", "huggingface")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


class Network:
    def __init__(self, model: Any, extractor: Any):
        self.model, self.extractor = model.float().eval().requires_grad_(False), extractor
        self.sample_rate: int = extractor.sampling_rate
        # Whisper pads all audio to one length, and cuts off what is longer.
        self.window: int | None = getattr(extractor, "n_samples", None)

    @classmethod
    @lru_cache(maxsize=1)
    def fetch(cls, name: str) -> "Network":
        transformers = import_transformers()
        try:
            extractor = transformers.AutoFeatureExtractor.from_pretrained(
                name, trust_remote_code=False
            )
            model, report = transformers.AutoModel.from_pretrained(
                name, trust_remote_code=False, output_loading_info=True
            )
            encoder = model.get_encoder() if model.config.is_encoder_decoder else model
            used = set(encoder.parameters())
            # What a checkpoint lacks would be drawn anew by every process.
            for key, weight in model.named_parameters():
                if key in report["missing_keys"] and weight in used:
                    require(key == "masked_spec_embed", f"its weights lack {key}")
                    weight.data.zero_()
            return cls(encoder, extractor)
        except Exception as error:  # the hub and the weights' readers have no common base
            raise UserError(
                f"{name} is not a Hugging Face speech encoder that can be loaded: "
                f"{str(error).partition(chr(10))[0]}"
            ) from None

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Network":
        transformers = import_transformers()
        try:
            parts = torch.load(io.BytesIO(stored), "cpu", weights_only=True)
            settings = json.loads(parts["config"]).items()
            config = transformers.AutoConfig.for_model(
                **{k: v for k, v in settings if not k.startswith("_") and k not in _UNSAFE}
            )
            reading = json.loads(parts["extractor"])
            extractor = getattr(transformers, reading["feature_extractor_type"])
            require(issubclass(extractor, transformers.SequenceFeatureExtractor), "no extractor")
            module = import_module(f"transformers.models.{parts['module']}")
            model = getattr(module, parts["class"])
            require(issubclass(model, transformers.PreTrainedModel), "no model")
            model = model.from_pretrained(None, config=config, state_dict=parts["weights"])
            return cls(model, extractor.from_dict(reading))
        except (
            RuntimeError, EOFError, ValueError, LookupError, AttributeError, TypeError, OSError,
            pickle.UnpicklingError, ImportError,
        ) as error:  # fmt: skip
            raise UserError(f"the front end is damaged ({str(error)[:200]})") from None

    def to_bytes(self) -> bytes:
        kind, stored = type(self.model), io.BytesIO()
        parts = {
            "module": kind.__module__.removeprefix("transformers.models."),
            "class": kind.__name__,
            "config": json.dumps(self.model.config.to_dict() | {"_name_or_path": ""}),
            "extractor": self.extractor.to_json_string(),
            "weights": dict(self.model.state_dict()),
        }
        torch.save(parts, stored)
        return stored.getvalue()

    @cached_property
    def digest(self) -> str:
        """Of the weights alone and in any order, so that renaming them changes nothing."""
        weights = (weight.cpu().contiguous().numpy() for weight in self.model.parameters())
        each = sorted(hashlib.sha256(weight).digest() for weight in weights)
        return hashlib.sha256(b"".join(each)).hexdigest()[:16]

    def measure(self, layer: int | None) -> tuple[int, int]:
        """The size of a frame, and the samples from one frame to the next."""
        count = self.model.config.num_hidden_layers
        require((layer or 0) <= count, f"layer must be at most {count}, not {layer}")
        # 1.6 s hold a whole number of frames at every usual rate.
        span = self.window or round(1.6 * self.sample_rate)
        frames = self._run(np.zeros(span, np.float32), layer)
        added = len(frames)
        if not self.window:
            added = len(self._run(np.zeros(2 * span, np.float32), layer)) - added
        require(added > 0 and span % added == 0, "its frames do not come at a steady rate")
        return frames.size(1), span // added

    def __call__(self, samples: np.ndarray, layer: int | None, hop: int) -> Tensor:
        """[frames, size] of one utterance. In a batch, padding would change them."""
        window = (self.window or _MOST_SECONDS * self.sample_rate) // hop
        count = -(-len(samples) // hop)
        if count <= window:
            return self._run(samples, layer)[:count]
        margin, pieces = window // 10, []
        for first in range(0, count, kept := window - 2 * margin):
            start = max(first - margin, 0)
            frames = self._run(samples[start * hop : (start + window) * hop], layer)
            pieces.append(frames[first - start :][:kept])
        return torch.cat(pieces)[:count]

    @torch.no_grad()
    def _run(self, samples: np.ndarray, layer: int | None) -> Tensor:
        shortfall = max(round(_LEAST_SECONDS * self.sample_rate) - len(samples), 0)
        with torch.autocast("cpu", enabled=False):
            inputs = self.extractor(
                np.pad(samples, (0, shortfall)), sampling_rate=self.sample_rate, return_tensors="pt"
            ).to(self.model.device)
        with bfloat16_where_native(self.model.device.type):
            output = self.model(**inputs, output_hidden_states=layer is not None)
        return (output.last_hidden_state if layer is None else output.hidden_states[layer])[0]
