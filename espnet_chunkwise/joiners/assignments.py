"""The sum over the ways to deal labels into chunks.

A cell is [utterance, chunk, labels done, slot]. It either emits the next label and leads to the
next slot, or ends the chunk.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from espnet_chunkwise.joiners.base import Targets

IMPOSSIBLE = -1e9  # finite, so that gradients through closed cells are zero and not NaN


def open_cells(
    targets: Targets, chunk_count: int, max_labels: int, band: int | None
) -> tuple[Tensor, Tensor]:
    """The cells in which an allowed assignment ends a chunk, and those in which one emits."""
    label_count, device = targets.labels.size(1), targets.labels.device
    total, chunks = targets.label_counts[:, None], targets.chunk_counts[:, None]
    # The fewest and the most labels that may be done at each border between chunks.
    borders = torch.arange(chunk_count + 1, device=device)
    least = (total - (chunks - borders) * max_labels).clamp(min=0)
    most = torch.minimum(total, borders * max_labels)
    if band is not None:
        assert targets.label_chunks is not None
        is_padding = torch.arange(label_count, device=device) >= total
        centres = targets.label_chunks.masked_fill(is_padding, chunk_count + band)[:, None]
        least = torch.maximum(least, (centres + band < borders[:, None]).sum(2))
        most = torch.minimum(most, (centres - band < borders[:, None]).sum(2))
    least, most = least[..., None, None], most[..., None, None]
    done = torch.arange(label_count + 1, device=device)[:, None]
    slots = torch.arange(max_labels + 1, device=device)
    at_entry = done - slots
    reached = (least[:, :-1] <= at_entry) & (at_entry <= most[:, :-1])
    reached &= (borders[:-1] < chunks)[..., None, None] & (at_entry + max_labels >= least[:, 1:])
    ends = reached & (least[:, 1:] <= done) & (done <= most[:, 1:])
    return ends, reached & (done < most[:, 1:]) & (slots < max_labels)


def assignment_sum(end: Tensor, emit: Tensor, targets: Targets) -> Tensor:
    """The log-likelihood of each utterance from the log-probabilities of its cells."""
    batch, _, states, slots = end.shape
    # The score of a chunk's first k labels, for those that bring it to `done`.
    runs = [torch.zeros_like(end[..., 0])]
    for step in emit.unbind(3)[:-1]:
        runs.append(F.pad(runs[-1] + step, (1, -1), value=IMPOSSIBLE))
    entered = [F.pad(end.new_zeros(batch, 1), (0, states - 1), value=IMPOSSIBLE)]
    for chunk in (torch.stack(runs, 3) + end).flip(3).unbind(1):
        before = F.pad(entered[-1], (slots - 1, 0), value=IMPOSSIBLE).unfold(1, slots, 1)
        entered.append((before + chunk).logsumexp(2))
    rows = torch.arange(batch, device=end.device)
    return torch.stack(entered, 1)[rows, targets.chunk_counts, targets.label_counts]
