"""Greedy decoding for a model that has only a CTC head."""

import math
from itertools import pairwise

from torch import Tensor

from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.search.beams import Hypothesis, Label


def best_path(log_probs: Tensor) -> Hypothesis:
    """Collapse the likeliest label of each frame, [frames, V]."""
    scores, path = log_probs.max(-1)
    ids = path.tolist()
    labels = [
        Label(label, frame, math.exp(scores[frame]))
        for frame, (before, label) in enumerate(pairwise([BLANK_ID, *ids]))
        if label not in (BLANK_ID, before)
    ]
    return Hypothesis(float(scores.sum()), labels)
