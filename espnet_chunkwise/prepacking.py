"""Inference forms of the networks, with weights laid out once for the CPU's matrix kernels.

A stream or a beam multiplies a few rows by a large matrix. torch's Linear rearranges that matrix
in every call, which costs more than the product itself.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from espnet_chunkwise.predictor import LSTMPredictor

# Below this many multiplications, the packed kernel's overhead outweighs its gain.
_LEAST_WORK = 1 << 20
_LEAST_WEIGHTS = 1 << 12
_ALWAYS_PACKED = 1 << 16  # weights, from which on no plain copy is kept


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear):
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 16)
        # Plain attributes and one overload: looking either up costs microseconds in every call.
        self.offsets = None if linear.bias is None else linear.bias.detach()
        self.plain = linear.weight.detach() if linear.weight.numel() < _ALWAYS_PACKED else None
        self.multiply = torch.ops.mkldnn._linear_pointwise.default

    def forward(self, inputs: Tensor) -> Tensor:
        if self.plain is not None and inputs.numel() * len(self.plain) < _LEAST_WORK:
            return F.linear(inputs, self.plain, self.offsets)
        return self.multiply(inputs, self.packed, self.offsets, "none", [], "")


def prepack[M: nn.Module](module: M) -> M:
    """Replace the large float32 Linear layers in `module`. It can then neither train nor move."""
    for name, child in module.named_children():
        if type(child) is not nn.Linear:  # a subclass has a forward of its own
            prepack(child)
        elif (
            torch.backends.mkldnn.is_available()
            and child.weight.is_cpu
            and child.weight.dtype == torch.float32
            and child.weight.numel() >= _LEAST_WEIGHTS
        ):
            setattr(module, name, PackedLinear(child))
    return module


def _linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    linear = nn.Linear(weight.size(1), weight.size(0), bias is not None, device="meta")
    state = {"weight": weight} if bias is None else {"weight": weight, "bias": bias}
    linear.load_state_dict(state, assign=True)
    return linear


class SteppingPredictor(nn.Module):
    """An LSTMPredictor as Linear layers, with the first layer's inputs tabulated by label."""

    @torch.no_grad()
    def __init__(self, source: LSTMPredictor):
        super().__init__()
        self.size = source.size
        self.zeros = source.initial_state()
        layers = source.lstm.all_weights
        self.part_sizes = [self.size] * 2 * len(layers)
        first, *upper = (_linear(weight, bias + other) for weight, _, bias, other in layers)
        self.table = first(source.embedding.weight)
        self.upward = nn.ModuleList(upper)
        self.recurrent = nn.ModuleList(_linear(weight) for _, weight, _, _ in layers)

    def initial_state(self) -> Tensor:
        return self.zeros

    def step(self, labels: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        parts = list(state.split_with_sizes(self.part_sizes, 1))
        for layer, recurrent in enumerate(self.recurrent):
            gates = recurrent(parts[2 * layer])
            if layer:
                gates += self.upward[layer - 1](parts[2 * layer - 2])
            else:
                gates += self.table.index_select(0, labels)
            admit, keep, _, show = gates.sigmoid().chunk(4, 1)
            candidate = gates.narrow(1, 2 * self.size, self.size).tanh()
            cell = (keep * parts[2 * layer + 1]).addcmul_(admit, candidate)
            parts[2 * layer : 2 * layer + 2] = cell.tanh().mul_(show), cell
        return parts[-2], torch.cat(parts, 1)
