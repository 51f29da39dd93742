"""From feature frames to encoder frames."""

import torch
from torch import Tensor, nn


class Subsampling(nn.Module):
    """4x as in the Conformer, or 8x with depthwise convolutions as in the FastConformer.

    Nothing is padded in time: `factor * n + factor - 1` feature frames give `n` frames, each of
    which ends with its newest input.
    """

    def __init__(self, input_size: int, output_size: int, factor: int, channels: int):
        super().__init__()
        self.factor = factor

        def halve(inputs: int, groups: int = 1) -> nn.Conv2d:
            return nn.Conv2d(inputs, channels, 3, stride=2, padding=(0, 1), groups=groups)

        layers: list[nn.Module] = [halve(1), nn.ReLU(inplace=True)]
        if factor == 4:
            layers += [halve(channels), nn.ReLU(inplace=True)]
        else:
            for _ in range(2):
                pointwise = nn.Conv2d(channels, channels, 1)
                layers += [halve(channels, groups=channels), pointwise, nn.ReLU(inplace=True)]
        self.convolutions = nn.Sequential(*layers)
        self.output = nn.Linear(channels * -(-input_size // factor), output_size)
        # Channels-last weights select the fast kernels, and make the flattening below free.
        self.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, features: Tensor) -> Tensor:
        features = features.to(next(self.convolutions.parameters()).dtype)
        maps = self.convolutions(features.unsqueeze(-1).permute(0, 3, 1, 2))
        return self.output(maps.permute(0, 2, 3, 1).flatten(2))


class Stacking(nn.Linear):
    """1x or 2x, for the frames of a pretrained front end, which have no frequency axis."""

    def __init__(self, input_size: int, output_size: int, factor: int):
        super().__init__(input_size * factor, output_size)
        self.factor = factor

    def forward(self, features: Tensor) -> Tensor:
        own = features[:, self.factor - 1 :].to(self.weight.dtype)
        return super().forward(own.unflatten(1, (-1, self.factor)).flatten(2))
