"""Heads that advance on blank and train on the sum over all paths."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.joiners.base import Decision, Joiner, Targets, at_least_float32


class _WantedLogProbs(torch.autograd.Function):
    """log_softmax and gather, an utterance at a time, so that no second lattice is made."""

    @staticmethod
    def forward(context: Any, logits: Tensor, wanted: Tensor) -> Tensor:
        context.save_for_backward(logits, wanted)
        rows = zip(logits, wanted, strict=True)
        return torch.stack([at_least_float32(x).log_softmax(-1).gather(-1, w) for x, w in rows])

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[Tensor, None]:
        logits, wanted = context.saved_tensors
        result = torch.empty_like(logits)
        for row, gradient in enumerate(gradients):
            spread = at_least_float32(logits[row]).softmax(-1).mul_(-gradient.sum(-1, keepdim=True))
            result[row] = spread.scatter_add_(-1, wanted[row], gradient)
        return result, None


class LatticeJoiner(Joiner):
    @abstractmethod
    def logits(self, chunks: Tensor, projected: Tensor) -> Tensor:
        """Every chunk [batch, N, ...] with every history [batch, H, size]: [batch, N, H, V]."""

    def step(self, chunk: Tensor, slot: int, projected: Tensor) -> Decision:
        log_probs = at_least_float32(self.logits(chunk[:, None], projected)[:, 0]).log_softmax(-1)
        return Decision(log_probs[..., BLANK_ID], lambda: log_probs[..., 1:])

    def loss(self, encoded: Tensor, predicted: Tensor, targets: Targets) -> Tensor:
        logits = self.logits(self.prepare(encoded), self.project(predicted))
        # Only two log-probabilities of a cell matter: blank's, and the next label's.
        next_labels = F.pad(targets.labels, (0, 1), value=BLANK_ID)
        wanted = torch.stack([torch.full_like(next_labels, BLANK_ID), next_labels], -1)
        wanted = wanted[:, None].expand(-1, logits.size(1), -1, -1)
        advance, emit = _WantedLogProbs.apply(logits, wanted).unbind(-1)
        return -path_sum(advance, emit, targets.chunk_counts, targets.label_counts)


def path_sum(advance: Tensor, emit: Tensor, chunk_counts: Tensor, label_counts: Tensor) -> Tensor:
    """The transducer log-likelihood from two [batch, N, U + 1] grids of log-probabilities."""
    if advance.size(1) <= advance.size(2):
        reach = _reach(advance, emit)
    else:
        reach = _reach(emit.mT, advance.mT).mT
    rows = torch.arange(len(advance), device=advance.device)
    return (reach + advance)[rows, chunk_counts - 1, label_counts].to(advance.dtype)


def _reach(down: Tensor, right: Tensor) -> Tensor:
    """The log-sum over the paths from the first cell to each cell, a whole row at a time."""
    # Differences of long running sums need float64.
    along = F.pad(right.double().cumsum(2)[..., :-1], (1, 0))
    entries = (along[:, :-1] + down[:, :-1] - along[:, 1:]).unbind(1)
    rows = [torch.zeros_like(along[:, 0])]
    for entry in entries:
        rows.append((rows[-1] + entry).logcumsumexp(1))
    return torch.stack(rows, 1) + along
