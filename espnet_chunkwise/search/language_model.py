"""Shallow fusion with ESPnet's language models, and subtraction of the joiner's own."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from espnet_chunkwise.data.tables import read_yaml
from espnet_chunkwise.errors import located, require
from espnet_chunkwise.joiners.base import Joining
from espnet_chunkwise.weights import check_weights, load_weights

_CLASSES = {
    "seq_rnn": ("espnet2.lm.seq_rnn_lm", "SequentialRNNLM"),
    "transformer": ("espnet2.lm.transformer_lm", "TransformerLM"),
}
MAX_CONTEXT = 256
"""A Transformer's cost grows with its context, so past this many labels it starts afresh."""


def load_language_model(config_path: Path, weights_path: Path, tokens: Sequence[str]) -> Any:
    """Build it directly: ESPnet's loader imports its tasks, and accepts wrong weights."""
    config = read_yaml(config_path)
    with located(config_path):
        require(config.get("lm") in _CLASSES, f"lm must be one of {', '.join(_CLASSES)}")
        require(config.get("token_list") == list(tokens), "its token list is not the recogniser's")
    module, name = _CLASSES[config["lm"]]
    kind, conf = getattr(import_module(module), name), config.get("lm_conf") or {}
    with warnings.catch_warnings(action="ignore"):  # about dropout, which decoding does not use
        model = kind(vocab_size=len(tokens), **conf)
    with located(weights_path):
        weights = load_weights(weights_path.read_bytes())
        weights = {name.removeprefix("lm."): tensor for name, tensor in weights.items()}
        check_weights(model.state_dict(), weights)
    model.load_state_dict(weights)
    return model.eval().requires_grad_(False)


class _Context(NamedTuple):
    labels: tuple[int, ...]
    cache: Any


class LanguageModel:
    def __init__(self, model: Any, start_id: int, weight: float):
        self.model = model
        self.start = _Context((start_id,), None)
        self.weight = weight
        self.is_recurrent = hasattr(model, "rnn_type")

    def _grown(self, state: _Context | None, label: int) -> _Context:
        if state is None:
            return self.start
        if self.is_recurrent:
            return _Context((label,), state.cache)
        if len(state.labels) == MAX_CONTEXT:
            return self.start
        return _Context((*state.labels, label), state.cache)

    def extend(
        self, states: Sequence[_Context | None], labels: Sequence[int], projected: Tensor
    ) -> tuple[list[_Context], Tensor]:
        contexts = list(map(self._grown, states, labels))
        # ESPnet scores a batch only if its contexts have one length.
        groups = defaultdict(list)
        for row, context in enumerate(contexts):
            groups[len(context.labels)].append(row)
        log_probs: dict[int, Tensor] = {}
        for rows in groups.values():
            inputs = torch.tensor([contexts[row].labels for row in rows], device=projected.device)
            scores, caches = self.model.batch_score(inputs, [contexts[r].cache for r in rows], None)
            for row, score, cache in zip(rows, scores, caches, strict=True):
                log_probs[row], contexts[row] = score, contexts[row]._replace(cache=cache)
        return contexts, self.weight * torch.stack([log_probs[r] for r in sorted(log_probs)])[:, 1:]

    def at_end(self, state: _Context) -> float:
        return 0.0


class InternalLanguageModel:
    """Subtracts what the joiner expects when it hears nothing: an encoder output of zeros."""

    def __init__(self, joiner: Joining, silence: Tensor, weight: float):
        self.joiner = joiner
        self.chunk = joiner.prepare(silence)[:, 0]
        self.weight = weight

    def extend(
        self, states: Sequence[None], labels: Sequence[int], projected: Tensor
    ) -> tuple[Sequence[None], Tensor]:
        expected = self.joiner.step(self.chunk, 0, projected[None]).labels()[0]
        return states, -self.weight * expected.log_softmax(-1)

    def at_end(self, state: None) -> float:
        return 0.0
