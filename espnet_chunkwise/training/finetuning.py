"""Starting from another model's weights, with a report of what was taken."""

import argparse
import sys
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.data.tables import read_yaml
from espnet_chunkwise.data.vocabulary import SPACE, WORD_START
from espnet_chunkwise.errors import located, name_some, require
from espnet_chunkwise.storage import CONFIG, StoredModel, is_stock
from espnet_chunkwise.streaming.loading import locate
from espnet_chunkwise.weights import load_weights

REPORT = "pretrained.txt"
_LOADED = "loaded"


def check_frozen(model: nn.Module, prefixes: Sequence[str]) -> None:
    names = [name for name, _ in model.named_parameters()]
    for prefix in prefixes:
        parts = ", ".join(dict.fromkeys(name.partition(".")[0] for name in names))
        require(
            any(_is_under(name, prefix) for name in names),
            f"freeze_param: no weight is called {prefix}; the model's parts are {parts}",
        )
    frozen = all(any(_is_under(name, prefix) for prefix in prefixes) for name in names)
    require(not frozen, "freeze_param leaves nothing to train")


def _is_under(name: str, prefix: str) -> bool:
    return not prefix or name == prefix or name.startswith(f"{prefix}.")


def source_of(init_param: str) -> Path:
    """The pack, experiment folder or file of weights in ESPnet's `path:from:to:excluded`."""
    path = locate(init_param.partition(":")[0])
    require(path.exists(), f"{path}: no such pretrained model")
    return path


def _open(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The weights, and their configuration where it is known."""
    if path.suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            is_espnets = "meta.yaml" in archive.namelist()
        require(not is_espnets, f"{path} is ESPnet's kind of pack; give its experiment folder")
    if path.is_dir() or path.suffix == ".zip":
        stored = StoredModel.open(path)
        content, config = stored.weights, stored.config
    else:
        beside = path.with_name(CONFIG)
        content, config = path.read_bytes(), read_yaml(beside) if beside.exists() else {}
    with located(path):
        return load_weights(content, allow_checkpoint=True), config


def _spellings(config: dict[str, Any]) -> list[str]:
    """Tokens in one form, so that a word and the word piece that spells it match."""
    tokens = config.get("token_list") or []
    if config.get("token_type") == "word":
        return [t if t.startswith("<") else WORD_START + t for t in tokens]
    return [WORD_START if token == SPACE else token for token in tokens]


def _take_rows(own: Tensor, given: Tensor, ours: list[str], theirs: list[str]) -> int:
    """Copy the rows of the tokens that both have. A layer without blank has one row less."""
    skipped = len(ours) - len(own)
    rows = {token: row for row, token in enumerate(theirs[skipped:])}
    shared = [(row, rows[token]) for row, token in enumerate(ours[skipped:]) if token in rows]
    own[[row for row, _ in shared]] = given[[row for _, row in shared]].to(own)
    return len(shared)


@torch.no_grad()
def load_pretrained(
    model: nn.Module,
    init_param: str,
    args: argparse.Namespace,
    vocabulary_weights: Callable[[], set[str]],
) -> None:
    path = source_of(init_param)
    _, source, target, excluded = [*init_param.split(":", 3), "", "", ""][:4]
    stored, config = _open(path)
    given = {
        ".".join(filter(None, [target, name.removeprefix(source).lstrip(".")])): weight
        for name, weight in stored.items()
        if _is_under(name, source) and not (excluded and name.startswith((*excluded.split(","),)))
    }
    ours, theirs = _spellings(vars(args)), _spellings(config)
    by_token = vocabulary_weights()
    has_other_head = config.get("joiner", "") != getattr(args, "joiner", "") and bool(config)
    # A mean without its deviation belongs to other features.
    has_statistics = all(n in given for n in model.state_dict() if n.startswith("normalize."))
    outcomes: dict[str, str] = {}
    misfits = []
    for name, own in model.state_dict().items():
        weight = given.pop(name, None)
        if not _is_under(name, target):
            continue
        if name.startswith("normalize.") and not has_statistics:
            weight = None
        if weight is None or (has_other_head and name.startswith("joiner.")):
            outcomes[name] = "new: the source has none for this model"
        elif name in by_token and theirs and theirs != ours and weight.shape[1:] == own.shape[1:]:
            count = _take_rows(own, weight, ours, theirs)
            outcomes[name] = f"partly loaded: the {count} of {len(own)} tokens that both have"
        elif weight.shape == own.shape:
            own.copy_(weight)
            outcomes[name] = _LOADED
        else:
            outcomes[name] = "new: the source's has another shape"
            if name not in by_token and not name.endswith("slot_embedding"):
                misfits.append(f"{name} {list(weight.shape)} for {list(own.shape)}")

    with located(path):
        require(
            any(outcomes.get(name) == _LOADED for name, _ in model.named_parameters())
            and is_stock(config) == is_stock(vars(args) if config else {}),
            "its weights are not for this kind of model",
        )
        require(
            not misfits or args.ignore_init_mismatch,
            f"its sizes differ: {name_some(misfits, 3)}. Give the YAML the same sizes, or start "
            "those weights anew with --ignore_init_mismatch true",
        )
        before, now = config.get("frontend_conf") or {}, args.frontend_conf
        # A pretrained front end is known by what was measured of it, wherever it lies.
        changed = [k for k in now if k != "model" and before.get(k, now[k]) != now[k]]
        require(
            not changed or args.ignore_init_mismatch,
            f"it was trained on other features: frontend_conf differs in {name_some(changed)}",
        )
    outcomes |= dict.fromkeys(given, "unused: this model has no such weight")
    if not args.dist_rank:
        _report(path, outcomes, Path(args.output_dir) / REPORT, args.init_param[0] == init_param)


def _report(source: Path, outcomes: dict[str, str], file: Path, is_first: bool) -> None:
    earlier = "" if is_first else file.read_text(encoding="utf-8")
    lines = "".join(f"{name}\t{outcome}\n" for name, outcome in outcomes.items())
    write_text(file, f"{earlier}# {source}\n{lines}")
    parts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, outcome in outcomes.items():
        parts[outcome.partition(":")[0]][name.partition(".")[0]] += 1
    summary = "; ".join(
        f"{kind}: {', '.join(f'{part} ({count})' for part, count in counts.items())}"
        for kind, counts in parts.items()
    )
    print(f"note: weights from {source}: {summary}. See {file}", file=sys.stderr)
