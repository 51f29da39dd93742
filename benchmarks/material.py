"""The papers' configurations, and real speech of varied length."""

import sys
from pathlib import Path

import numpy as np
import yaml

from espnet_chunkwise.corpora.librispeech import read_part
from espnet_chunkwise.data.configs import read_config
from espnet_chunkwise.data.folder import Utterance, load_audio, measure_durations
from espnet_chunkwise.data.vocabulary import token_list

ROOT = Path(__file__).parents[1]
RATE, BEAM, LABELS_PER_SECOND = 16000, 8, 4
TOKENS = token_list(f"w{number}" for number in range(997))
HEADS = {"aligner": "chunkwise_aligner", "chat": "chat", "rnnt": "rnnt"}


def config_of(side: str, streaming: bool = True) -> dict:
    """`side` is stock or one of HEADS. All have the Aligner paper's encoder (4x subsampling)."""
    paper, mode = ROOT / "conf" / "paper", "streaming" if streaming else "offline"
    if side == "stock":
        config = read_config(paper / f"train_stock_transducer_{mode}.yaml")
    else:
        config = read_config(paper / f"train_rnnt_{mode}.yaml") | {"joiner": HEADS[side]}
    return config | {"token_list": TOKENS, "token_type": "word"}


def write_yaml(path: Path, config: dict) -> Path:
    path.write_text(yaml.safe_dump(config), encoding="utf-8")
    return path


def speech(part: Path, count: int, longest: float = 20) -> list[tuple[Utterance, np.ndarray]]:
    """Utterances of a part of LibriSpeech, spread evenly over its lengths, shortest first."""
    utterances = read_part(part)[::5]
    seconds = measure_durations(utterances)[0]
    ranked = sorted(
        (u for u in utterances if seconds[u.id] <= longest), key=lambda u: seconds[u.id]
    )
    chosen = [ranked[(2 * n + 1) * len(ranked) // (2 * count)] for n in range(count)]
    loaded = load_audio(chosen, RATE, lambda _, cause: sys.exit(cause))
    return sorted(loaded, key=lambda pair: len(pair[1]))
