"""Where given labels lie in the output of a CTC head."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torchaudio.functional import forced_align

from espnet_chunkwise.alignment.chunks import ChunkGrid
from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.errors import require


def frames_needed(labels: Sequence[int]) -> int:
    """CTC needs a frame for each label, and a blank between equal neighbours."""
    return len(labels) + sum(first == second for first, second in pairwise(labels))


def label_frames(log_probs: Tensor, labels: Sequence[int], blank: int) -> tuple[np.ndarray, float]:
    """The first frame of each label and the frame after its last, [labels, 2], on the best path.

    Also gives the misfit: what that path loses against a free choice, in nats a label.
    """
    require(
        frames_needed(labels) <= len(log_probs),
        f"its {len(labels)} labels need {frames_needed(labels)} frames, but its audio has "
        f"{len(log_probs)}",
    )
    log_probs = log_probs.float().cpu().contiguous()
    path, scores = forced_align(log_probs[None], torch.tensor([labels]), blank=blank)
    ids = np.pad(path[0].numpy(), 1, constant_values=blank)
    changes = np.flatnonzero(ids[1:] != ids[:-1])
    frames = np.stack([changes[ids[changes + 1] != blank], changes[ids[changes] != blank]], 1)
    return frames, float(log_probs.amax(1).sum() - scores.sum()) / len(labels)


def ctc_chunks(
    log_probs: Tensor, frame_counts: Sequence[int], labels: Tensor, counts: Tensor, grid: ChunkGrid
) -> Tensor:
    """Each label's chunk, [batch, U], on the best path through a batch of CTC outputs."""
    chunks = np.zeros(labels.shape, np.int64)
    rows = zip(
        log_probs.detach().cpu(), frame_counts, labels.tolist(), counts.tolist(), strict=True
    )
    for row, (scores, frames, padded, count) in enumerate(rows):
        if count and frames_needed(padded[:count]) <= frames and scores.sum().isfinite():
            places = label_frames(scores[:frames], padded[:count], BLANK_ID)[0][:, 0]
        else:
            places = np.arange(count) * frames // max(count, 1)
        chunks[row, :count] = grid.spill(places // grid.chunk_frames, frames // grid.chunk_frames)
    return torch.from_numpy(chunks).to(labels.device)


def widen(spikes: np.ndarray, causal: bool, earliest: float, latest: float) -> np.ndarray:
    """From the spans of words' CTC spikes, [words, 2] in seconds, to the words' own.

    A spike is shorter than its sound. A causal model fires near the sound's end, and one with
    full context inside it. Neighbours share a gap that is too small for both.
    """
    before, after = (0.25, 0.04) if causal else (0.08, 0.06)
    starts, ends = spikes.T
    share = np.minimum((starts[1:] - ends[:-1]) / (before + after), 1)
    spans = np.stack([starts - before * np.r_[1, share], ends + after * np.r_[share, 1]], 1)
    return np.maximum.accumulate(spans.ravel()).clip(earliest, latest).reshape(-1, 2)
