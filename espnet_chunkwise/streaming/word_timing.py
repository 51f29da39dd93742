"""Words with times and confidences, from the labels that the search found."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from espnet_chunkwise.alignment.ctc_spans import frames_needed, label_frames, widen
from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.search.beams import Label
from espnet_chunkwise.streaming.runtime import Runtime
from espnet_chunkwise.streaming.transcript import Word


def words_of(
    runtime: Runtime,
    labels: Sequence[Label],
    ctc: Tensor | None,
    first_frame: int,
    bounds: tuple[float, float],
) -> list[Word]:
    """`ctc` holds the log-probabilities from `first_frame` on. Times stay within `bounds`."""
    grid, vocabulary = runtime.grid, runtime.vocabulary
    ids = [label.id for label in labels]
    starts = [i for i, label in enumerate(ids) if i == 0 or vocabulary.starts_word(label)]
    pieces = [(a, b, vocabulary.decode(ids[a:b])) for a, b in pairwise([*starts, len(ids)])]
    pieces = [piece for piece in pieces if piece[2]]
    if not pieces:
        return []
    if ctc is not None and frames_needed(ids) <= len(ctc):
        frames = _from_ctc(ctc, ids) + first_frame
    else:
        frames = _from_chunks(labels, grid.chunk_frames) - grid.delay_samples / grid.frame_samples
    spikes = np.array([(frames[a, 0], frames[b - 1, 1]) for a, b, _ in pieces])
    spans = widen(spikes * grid.frame_samples / grid.sample_rate, runtime.can_stream, *bounds)
    return [
        Word(text, start, end, round(math.prod(label.probability for label in labels[a:b]), 4))
        for (a, b, text), (start, end) in zip(pieces, spans.round(3).tolist(), strict=True)
    ]


def _from_ctc(log_probs: Tensor, ids: list[int]) -> np.ndarray:
    """The frames may end in words not emitted yet, so a label that fits anything comes last."""
    anything = log_probs.amax(1, keepdim=True) - 0.01
    extended = F.pad(torch.cat([log_probs, anything], 1), (0, 0, 0, 1))
    return label_frames(extended, [*ids, log_probs.size(1)], BLANK_ID)[0][:-1]


def _from_chunks(labels: Sequence[Label], chunk_frames: int) -> np.ndarray:
    """Without CTC, the labels of a chunk are spread evenly over it."""
    chunks = np.array([label.chunk for label in labels])
    first, after = np.searchsorted(chunks, chunks), np.searchsorted(chunks, chunks, side="right")
    middles = (chunks + (np.arange(len(chunks)) - first + 0.5) / (after - first)) * chunk_frames
    return np.stack([middles, middles], 1)
