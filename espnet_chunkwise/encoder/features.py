"""Log-mel features that never look ahead, and their normalisation."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks

from espnet_chunkwise.data.audio import parse_rate
from espnet_chunkwise.errors import require

# Near the noise of 16-bit audio, so that digital silence is no outlier.
_POWER_FLOOR = 1e-8
_FRAMES_AT_A_TIME = 256  # their spectra fit in a CPU core's cache


class LogMel(nn.Module):
    """Frames without padding: the caller supplies the samples before the first hop."""

    window: Tensor
    filters: Tensor

    def __init__(
        self,
        *,
        fs: int | str = 16000,
        n_mels: int = 80,
        window_ms: float = 25.0,
        hop_ms: float = 10.0,
    ):
        super().__init__()
        self.sample_rate = parse_rate(fs)
        self.size = n_mels
        self.window_samples = round(window_ms * self.sample_rate / 1000)
        self.hop_samples = round(hop_ms * self.sample_rate / 1000)
        require(
            0 < self.hop_samples <= self.window_samples,
            f"hop_ms ({hop_ms}) must be above 0 and at most window_ms ({window_ms})",
        )
        require(n_mels > 0, f"n_mels must be positive, not {n_mels}")
        self.fft_size = 1 << (self.window_samples - 1).bit_length()
        with torch.device("cpu"):
            window = torch.hann_window(self.window_samples)
            filters = melscale_fbanks(
                self.fft_size // 2 + 1, 20, self.sample_rate / 2, n_mels, self.sample_rate
            )
        self.register_buffer("window", window, persistent=False)
        # Each row twice, for a bin's real and imaginary part.
        self.register_buffer("filters", filters.repeat_interleave(2, 0), persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        """[batch, samples] -> [batch, frames, mels], in full precision."""
        frames = samples.unfold(1, self.window_samples, self.hop_samples)
        step = -(-_FRAMES_AT_A_TIME // len(frames)) if frames.is_cpu else frames.size(1)
        with torch.autocast(samples.device.type, enabled=False):
            power = torch.cat([self._mel_power(part) for part in frames.split(step, 1)], 1)
        return power.add_(_POWER_FLOOR).log_()

    def _mel_power(self, frames: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(frames * self.window, self.fft_size)
        return torch.view_as_real(spectrum).flatten(2).square_() @ self.filters


class GlobalNorm(nn.Module):
    """Corpus mean and deviation. They are stored with the weights, so loading needs no file."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int, *, stats_file: str | None = None):
        super().__init__()
        mean, deviation = np.zeros(size), np.ones(size)
        if stats_file is not None:
            stats = np.load(Path(stats_file))
            mean = stats["sum"] / stats["count"]
            require(
                mean.shape == (size,),
                f"{stats_file} describes {mean.size} features, but the front end makes {size}",
            )
            deviation = np.sqrt(np.maximum(stats["sum_square"] / stats["count"] - mean**2, 1e-4))
        self.register_buffer("mean", torch.from_numpy(mean).float())
        self.register_buffer("deviation", torch.from_numpy(deviation).float())

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation
