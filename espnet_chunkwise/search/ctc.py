"""Greedy decoding for a model that has only a CTC head."""

from torch import Tensor

from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.search.beams import Hypothesis, Label


def best_path(log_probs: Tensor) -> Hypothesis:
    """Collapse the likeliest label of each frame, [frames, V]."""
    scores, path = log_probs.max(-1)
    ids = path.tolist()
    labels = [
        Label(label, frame)
        for frame, (before, label) in enumerate(zip([BLANK_ID, *ids], ids, strict=False))
        if label not in (BLANK_ID, before)
    ]
    return Hypothesis(float(scores.sum()), labels)
