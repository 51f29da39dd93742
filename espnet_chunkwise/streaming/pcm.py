"""Raw audio that arrives as bytes, cut anywhere."""

import numpy as np

from espnet_chunkwise.data.audio import MAX_CHANNELS
from espnet_chunkwise.errors import require

SAMPLE_FORMATS = {"s16le": "<i2", "f32le": "<f4"}
_CONTAINER_SIGNATURES = (
    b"RIFF",
    b"fLaC",
    b"OggS",
    b"NIST",
    b"\x1a\x45\xdf\xa3",
    b"ID3\x03",
    b"ID3\x04",
)


class PcmDecoder:
    def __init__(self, sample_format: str, channels: int):
        require(
            sample_format in SAMPLE_FORMATS,
            f"sample_format must be s16le or f32le, not {sample_format}",
        )
        require(1 <= channels <= MAX_CHANNELS, f"channels must be from 1 to {MAX_CHANNELS}")
        self.dtype = np.dtype(SAMPLE_FORMATS[sample_format])
        self.channels = channels
        self.rest = b""
        self.is_start = True

    def __call__(self, data: bytes) -> np.ndarray:
        """The whole samples so far, [time, channels]. A split one waits for its other bytes."""
        require(
            not (self.is_start and data.startswith(_CONTAINER_SIGNATURES)),
            "expected raw samples, but these bytes start an audio file; send it as a file",
        )
        self.is_start &= not data
        data = self.rest + data
        whole = len(data) - len(data) % (self.dtype.itemsize * self.channels)
        self.rest = data[whole:]
        return np.frombuffer(data[:whole], self.dtype).reshape(-1, self.channels)
