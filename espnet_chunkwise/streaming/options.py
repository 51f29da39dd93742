"""How to decode. One list serves Speech2Text, asr_inference and the chunkwise command."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from espnet_chunkwise.errors import require


def _option(default: Any, parse: Any, meaning: str) -> Any:
    return field(default=default, metadata={"type": parse, "help": meaning})


def threshold(text: str) -> float | str | None:
    return (
        {"auto": "auto", "null": None, "none": None}.get(text, 0) if text.isalpha() else float(text)
    )


@dataclass(frozen=True, kw_only=True)
class DecodeOptions:
    beam_size: int = _option(8, int, "hypotheses to keep; 1 is greedy search")
    nbest: int = _option(1, int, "hypotheses to give")
    eoc_threshold: Any = _option(
        "auto", threshold, "end a chunk above this probability; null searches both ways"
    )
    hotwords: Path | str | Sequence[str] | None = _option(
        None, str, "a file of phrases to favour, one on each line"
    )
    hotword_weight: float = _option(1.5, float, "the bonus for each token of a hotword")
    lm_file: Path | str | None = _option(None, str, "the weights of an ESPnet language model")
    lm_train_config: Path | str | None = _option(
        None, str, "its config.yaml, if that is not beside the weights"
    )
    lm_weight: float = _option(0.3, float, "the language model's weight")
    internal_lm_weight: float = _option(0.0, float, "how much of the joiner's own to subtract")
    ctc_weight: float | None = _option(
        None, float, "CTC's share in ranking a segment's hypotheses [the model's ctc_rescoring]"
    )
    endpoint_silence: float | None = _option(
        None, float, "seconds without a word that end a segment [1.8; never in a translation]"
    )
    max_segment: float = _option(30.0, float, "the longest segment, in seconds")

    def __post_init__(self) -> None:
        for option in fields(self):
            value, kind = getattr(self, option.name), option.metadata["type"]
            if value is option.default:
                continue
            if kind in (int, float):
                require(
                    isinstance(value, int | kind) and 0 <= value < math.inf,
                    f"{option.name} must be a{' whole' * (kind is int)} number from 0 on, "
                    f"not {value!r}",
                )
            elif (
                kind is str
                and value is not None
                and not (option.name == "hotwords" and isinstance(value, list | tuple))
            ):
                require(
                    isinstance(value, str | Path) and Path(value).is_file(),
                    f"{option.name}: no such file: {value}",
                )
        require((self.ctc_weight or 0) <= 1, "ctc_weight must be at most 1")
        require(self.nbest > 0, "nbest must be at least 1")

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group("decoding")
        for option in fields(cls):
            shown = "" if option.default is None else f" [{option.default}]"
            group.add_argument(
                f"--{option.name}",
                type=option.metadata["type"],
                default=option.default,
                metavar="X",
                help=option.metadata["help"] + shown,
            )

    @classmethod
    def given_in(cls, args: argparse.Namespace) -> dict[str, Any]:
        return {option.name: getattr(args, option.name) for option in fields(cls)}
