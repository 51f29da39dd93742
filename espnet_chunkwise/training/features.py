"""Augmentation of features."""

import torch
from torch import Tensor, nn


class FeatureAugmentation(nn.Module):
    """A random stretch of the frequency axis, then ESPnet's SpecAugment."""

    def __init__(self, frequency_warp: float, specaug: nn.Module | None):
        super().__init__()
        self.frequency_warp = frequency_warp
        self.specaug = specaug

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if self.frequency_warp:
            batch, _, size = features.shape
            stretch = features.new_empty(batch, 1, 1).uniform_(-1, 1) * self.frequency_warp + 1
            bins = torch.arange(size, device=features.device)
            weights = (1 - ((bins * stretch).clamp(max=size - 1) - bins[:, None]).abs()).relu()
            features = (features @ weights).to(features.dtype)
        return (features, lengths) if self.specaug is None else self.specaug(features, lengths)
