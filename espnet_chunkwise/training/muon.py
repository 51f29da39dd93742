"""The Muon optimiser (Jordan et al., 2024) for the weight matrices, with AdamW for all else."""

from collections import defaultdict

import torch
from torch import Tensor

from espnet_chunkwise.precision import cpu_has_bfloat16

_MOMENTUM = 0.95
_POLYNOMIAL, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_UPDATE_RMS = 0.2  # about AdamW's, so that one rate and one decay serve both


class Muon(torch.optim.AdamW):
    """torch.optim.Muon takes matrices only, and one at a time, which costs twice as much."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        if getattr(self, "found_inf", False):  # a GradScaler leaves skipping to a fused optimiser
            return
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None and weight.dim() == 2 and min(weight.shape) > 1:
                    by_shape[weight.shape].append(weight)
            for shape, weights in by_shape.items():
                updates = _orthogonalised(torch.stack([self._direction(w) for w in weights]))
                rate = group["lr"] * _UPDATE_RMS * max(shape) ** 0.5
                for weight, update in zip(weights, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=rate)
                    weight.grad = None  # AdamW passes it by
        super().step()

    def _direction(self, weight: Tensor) -> Tensor:
        """Nesterov's momentum."""
        state, gradient = self.state[weight], weight.grad
        assert gradient is not None
        if not state:  # AdamW expects a step in every state that it loads
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Bring all singular values near 1, by Newton-Schulz iterations."""
    if matrices.size(1) > matrices.size(2):
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if not matrices.is_cpu or cpu_has_bfloat16():
        matrices = matrices.to(torch.bfloat16, memory_format=torch.contiguous_format)
    first, third, fifth = _POLYNOMIAL
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=first)
    return matrices
