"""From a configuration to a model, with every key checked. This does not import ESPnet's tasks."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from typeguard import TypeCheckError, check_type

from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.encoder.conformer import ConformerEncoder
from espnet_chunkwise.encoder.espnet import ESPNET_ENCODERS
from espnet_chunkwise.encoder.features import GlobalNorm, LogMel
from espnet_chunkwise.errors import UserError, located, require
from espnet_chunkwise.joiners import JOINERS
from espnet_chunkwise.model import ChunkwiseModel
from espnet_chunkwise.predictor import LSTMPredictor
from espnet_chunkwise.pretrained.frontend import PretrainedFrontend

# YAML key -> name -> class. The first name of each is the default.
REGISTRY: dict[str, Mapping[str, type]] = {
    "frontend": {"default": LogMel, "huggingface": PretrainedFrontend},
    "normalize": {"global_mvn": GlobalNorm},
    "encoder": {"chunkwise_conformer": ConformerEncoder, **ESPNET_ENCODERS},
    "decoder": {"rnn": LSTMPredictor},
    "joiner": JOINERS,
}


def settings_of(factory: Callable[..., object]) -> dict[str, inspect.Parameter]:
    """What YAML may set: the keyword-only parameters."""
    if hasattr(factory, "settings"):
        return factory.settings()
    parameters = inspect.signature(factory).parameters
    return {name: p for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}


def configure[T](factory: Callable[..., T], section: str, conf: object, *wiring: object) -> T:
    """Call `factory` with what it is wired to and with the user's settings from `section`."""
    with located(section):
        conf = {} if conf is None else conf
        if not isinstance(conf, dict):
            raise UserError(f"expected indented `key: value` lines, but found {conf!r}")
        known = settings_of(factory)
        for key, value in conf.items():
            require(key in known, f"unknown key {key}; the keys are {', '.join(known)}")
            try:
                if known[key].annotation is not known[key].empty:
                    check_type(value, known[key].annotation)
            except TypeCheckError:
                expected = inspect.formatannotation(known[key].annotation)
                raise UserError(f"{key} must be {expected}, not {value!r}") from None
            if isinstance(value, int | float):
                is_allowed = value >= 0 or value == known[key].default
                require(is_allowed, f"{key} must not be negative, but is {value}")
                require(value > 0 or not key.endswith("_size"), f"{key} must be positive")
                is_share = key.endswith(("_rate", "_probability", "_smoothing"))
                require(value <= 1 or not is_share, f"{key} must be at most 1, but is {value}")
        return factory(*wiring, **conf)


def with_defaults(factory: Callable[..., object], conf: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: (conf or {}).get(name, p.default) for name, p in settings_of(factory).items()}


def complete_sections(config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each of the model's sections with all its keys, so that new defaults cannot change it."""
    classes = {key: _chosen(config, key) for key in REGISTRY if config[key] is not None}
    return {
        f"{key}_conf": with_defaults(factory, config[f"{key}_conf"])
        for key, factory in (classes | {"model": ChunkwiseModel}).items()
    }


def _chosen(config: Mapping[str, Any], key: str) -> type:
    classes = REGISTRY[key]
    name = config.get(key, next(iter(classes)))
    require(str(name) in classes, f"{key} is {name}, but must be one of {', '.join(classes)}")
    return classes[name]


def build_model(config: Mapping[str, Any], vocabulary: Vocabulary) -> ChunkwiseModel:
    def part(key: str, *wiring: object) -> Any:
        return configure(_chosen(config, key), f"{key}_conf", config.get(f"{key}_conf"), *wiring)

    frontend = part("frontend")
    encoder = part("encoder", frontend.size)
    decoder = joiner = None
    if config.get("joiner", "") is not None:
        decoder = part("decoder", len(vocabulary))
        joiner = part("joiner", encoder.size, decoder.size, len(vocabulary))
        with located("encoder_conf"):
            encoder.mark_slots(joiner.chunk_frames)
    parts = (vocabulary, frontend, part("normalize", frontend.size), encoder, decoder, joiner)
    return configure(ChunkwiseModel, "model_conf", config.get("model_conf"), *parts)
