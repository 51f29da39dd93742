"""Audio from files, commands and arrays, as mono float32 at a chosen rate."""

import io
import os
import re
import subprocess
from contextlib import ExitStack
from numbers import Real
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
import soxr

from espnet_chunkwise.errors import UserError, located, naming, require

MAX_CHANNELS = 8
MAX_TRAINING_SECONDS = 120
_MAX_PEAK = 64  # far above any overshoot, and far below floats that hold 16-bit values
MIN_RATE, MAX_RATE = 4000, 384000
_SHORT_WAV = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_SIZE_OF_A_PIPED_WAV = 0x7FFF0000
_UNKNOWN_LENGTH = 1 << 48
_MP3_TRAILER_BYTES = 4096  # room for tags


def parse_rate(fs: int | str) -> int:
    """ESPnet writes rates as 16000 or 16k."""
    text = str(fs).lower()
    number = text.removesuffix("k")
    require(number.replace(".", "", 1).isdecimal(), f"fs must look like 16000 or 16k, not {fs}")
    return check_rate(round(float(number) * (1000 if text.endswith("k") else 1)))


def check_rate(rate: int) -> int:
    require(
        isinstance(rate, Real) and MIN_RATE <= rate <= MAX_RATE,
        f"the sample rate must be from {MIN_RATE} to {MAX_RATE} Hz, not {rate!r}",
    )
    return rate


def to_mono(samples: np.ndarray) -> np.ndarray:
    """Turn float or 16-bit samples, shaped [time] or [time, channels], into mono float32."""
    samples = np.asarray(samples)
    if samples.dtype == np.int16:
        samples = samples / np.float32(32768)
    # Plain ifs: live streams call this for every piece, and messages are slow to format.
    if samples.dtype.kind != "f":
        raise UserError(f"samples must be floats or int16, not {samples.dtype}")
    if samples.ndim != 1:
        if samples.ndim != 2 or not 1 <= samples.shape[1] <= MAX_CHANNELS:
            raise UserError(
                f"samples must have the shape [time] or [time, channels] with at most "
                f"{MAX_CHANNELS} channels, not {list(samples.shape)}"
            )
        # As a product, because NumPy's mean over a short axis is ten times slower.
        samples = samples @ np.full(samples.shape[1], 1 / samples.shape[1], np.float32)
    if not (peak := np.abs(samples).max(initial=0)) <= _MAX_PEAK:
        require(bool(np.isfinite(peak)), "the audio holds NaN or infinite samples")
        raise UserError(f"float samples must run from -1 to 1, but these reach {peak:g}")
    return samples.astype(np.float32, copy=False)


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


class _SequentialFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which garbles the next frames of an MP3.
        return False


def open_audio(source: str) -> soundfile.SoundFile:
    """Open a wav.scp entry: a path, or a shell command that ends in `|` and prints the audio."""
    if not source.endswith("|"):
        return open_audio_file(Path(source))
    result = subprocess.run(source[:-1], shell=True, capture_output=True, stdin=subprocess.DEVNULL)
    complaint = " ".join(result.stderr.decode(errors="replace").split())[-300:]
    require(
        result.returncode == 0, f"`{source}` ended with status {result.returncode}: {complaint}"
    )
    return open_audio_data(io.BytesIO(result.stdout), f"`{source}`", is_piped=True)


def open_audio_file(path: Path) -> soundfile.SoundFile:
    require(os.path.isfile(path), f"{path}: no such audio file")
    return open_audio_data(path, path)


def open_audio_data(
    file: Path | IO[bytes], name: object, *, is_piped: bool = False
) -> soundfile.SoundFile:
    """A program that writes a WAV file to a pipe can only guess the size in its header."""
    try:
        audio = _SequentialFile(os.fsencode(file) if isinstance(file, Path) else file)
        if audio.frames > _UNKNOWN_LENGTH or (audio.format == "MP3" and _hides_audio(file)):
            raise UserError(f"{name}: its header does not give its whole length; re-encode it")
    except soundfile.LibsndfileError as error:
        raise UserError(f"{name}: not readable as audio: {error.error_string}") from None
    except TypeError:
        raise UserError(f"{name}: raw samples have no header that gives their rate") from None
    # libsndfile reads what there is of a WAV file, and only logs that there should be more.
    sizes = None if is_piped else _SHORT_WAV.search(audio.extra_info)
    if sizes and int(sizes[2]) + 4 < int(sizes[1]) < _SIZE_OF_A_PIPED_WAV:
        raise UserError(f"{name}: cut short: it has {sizes[2]} of its {sizes[1]} bytes of audio")
    return audio


def _hides_audio(file: Path | IO[bytes]) -> bool:
    """libsndfile ends an MP3 at its estimated length, which piped or joined files outrun."""
    with ExitStack() as stack:
        data = stack.enter_context(file.open("rb")) if isinstance(file, Path) else file
        stack.callback(data.seek, data.tell())
        data.seek(0)
        with soundfile.SoundFile(data) as audio:
            audio.seek(max(audio.frames - 1, 0))
        return len(data.read(_MP3_TRAILER_BYTES + 1)) > _MP3_TRAILER_BYTES


def read_samples(audio: soundfile.SoundFile, count: int, start: int | None = None) -> np.ndarray:
    """Read up to `count` samples as mono, at the file's own rate."""
    with located(os.fsdecode(audio.name) if isinstance(audio.name, bytes) else "the audio"):
        try:
            while audio.format == "MP3" and (gap := (start or 0) - audio.tell()) > 0:
                if not len(audio.read(min(gap, 1 << 20), dtype="int16")):
                    break
            if start is not None and start != audio.tell():
                audio.seek(start)
            return to_mono(audio.read(count, dtype="float32"))
        except soundfile.LibsndfileError as error:
            raise UserError(f"the audio is damaged or cut short: {error.error_string}") from None


def write_audio(path: Path, samples: np.ndarray, rate: int) -> None:
    # Through memory, as libsndfile does not report a full disk.
    soundfile.write(encoded := io.BytesIO(), samples, rate, "PCM_16", format=path.suffix[1:])
    with naming(path):
        path.write_bytes(encoded.getvalue())
