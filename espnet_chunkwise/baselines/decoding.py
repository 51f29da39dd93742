"""Decoding files with a stock model, by ESPnet's own Speech2Text."""

import argparse
import inspect
import logging
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from typeguard import TypeCheckError

from espnet_chunkwise.data.audio import parse_rate
from espnet_chunkwise.data.folder import Utterance, load_audio
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.errors import UserError, located, name_some, require, warn
from espnet_chunkwise.storage import StoredModel
from espnet_chunkwise.streaming.decoded import Decoded, Outcome
from espnet_chunkwise.streaming.speech2text import MAX_OFFLINE_SECONDS
from espnet_chunkwise.streaming.stream import MIN_SECONDS
from espnet_chunkwise.weights import check_weights, load_weights

_RECOGNISERS = {
    "asr_transducer": ("transducer", "TransducerRecogniser"),
    "asr": ("attention", "AttentionRecogniser"),
}
_ALWAYS_GIVEN = ("asr_train_config", "asr_model_file", "dtype", "beam_size", "nbest")


class StockDecoder:
    def __init__(self, stored: StoredModel, args: argparse.Namespace, given: dict[str, Any]):
        """`given` holds the options that the user set, by the names of ESPnet's Speech2Text."""
        config = stored.config
        module, name = _RECOGNISERS[config["asr_task"]]
        kind = getattr(import_module(f"espnet_chunkwise.baselines.{module}"), name)
        foreign = [
            key for key in given if key not in inspect.signature(kind.stock_class).parameters
        ]
        require(not foreign, f"a stock {config['asr_task']} model has no {name_some(foreign)}")
        if args.lm_file:
            beside = Path(args.lm_file).with_name("config.yaml")
            given = {"lm_train_config": beside, "lm_weight": args.lm_weight} | given
        with located(stored.origin):  # ESPnet would accept any weights
            model = kind.stock_task.build_model(argparse.Namespace(**config))
            check_weights(model.state_dict(), load_weights(stored.weights))
        self.parameter_count = sum(weight.numel() for weight in model.parameters())
        fixed = {key: getattr(args, key) for key in _ALWAYS_GIVEN}
        if args.beam_size > (size := len(config["token_list"]) - 1):
            warn(f"the beam is cut to {size}: ESPnet's search fails with more than it has labels")
            fixed["beam_size"] = size
        try:
            self.recognise = kind(config, device="cuda" if args.ngpu else "cpu", **given | fixed)
        except (
            TypeError,
            ValueError,
            AssertionError,
            NotImplementedError,
            TypeCheckError,
        ) as error:
            raise UserError(f"ESPnet refuses these decoding settings: {error}") from None
        self.vocabulary = Vocabulary(config["token_list"], config["token_type"], stored.bpe_model)
        self.sample_rate = parse_rate(config["frontend_conf"].get("fs", 16000))

    def __call__(self, utterances: Sequence[Utterance]) -> Iterator[tuple[Utterance, Outcome]]:
        failures: list[tuple[Utterance, Outcome]] = []
        rate, streams = self.sample_rate, self.recognise.streams
        for utterance, samples in load_audio(utterances, rate, lambda *why: failures.append(why)):
            seconds = len(samples) / rate
            if seconds < MIN_SECONDS:
                yield utterance, (seconds, [Decoded([], 0.0, [] if streams else None)])
            elif seconds > MAX_OFFLINE_SECONDS:
                yield utterance, f"lasts {seconds:.0f} s; a stock model takes {MAX_OFFLINE_SECONDS}"
            else:
                logging.disable(logging.INFO)  # ESPnet logs a dozen lines for each utterance
                found = self.recognise(samples, rate)
                logging.disable(logging.NOTSET)
                yield utterance, (seconds, found or [Decoded([], 0.0)])
        yield from failures
