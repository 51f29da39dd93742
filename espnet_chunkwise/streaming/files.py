"""Recognising audio files: short ones in batches, long ones piece by piece."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched

import numpy as np
import soundfile

from espnet_chunkwise.data.audio import check_rate, read_samples, resample
from espnet_chunkwise.data.batches import BATCH_SECONDS, length_batches
from espnet_chunkwise.data.folder import Utterance, read_each
from espnet_chunkwise.streaming.speech2text import Speech2Text
from espnet_chunkwise.streaming.transcript import Transcript

_PIECE_SECONDS = 20
_FILES_AT_A_TIME = 1024


def read_pieces(
    audio: soundfile.SoundFile, first: int, last: int, seconds: int
) -> Iterator[np.ndarray]:
    size = seconds * audio.samplerate
    for start in range(first, last, size):
        piece = read_samples(audio, min(size, last - start), first if start == first else None)
        if not len(piece):  # an MP3's header only estimates its length
            return
        yield piece


def transcribe_utterances(
    speech2text: Speech2Text,
    utterances: Sequence[Utterance],
    batch_size: int = 64,
    on_progress: Callable[[float], object] = lambda utterances_done: None,
) -> Iterator[tuple[Utterance, Transcript | str]]:
    """Yield each utterance in order, with its transcript or the reason why it has none."""
    for group in batched(utterances, _FILES_AT_A_TIME):
        outcomes = _transcribe_group(speech2text, group, batch_size, on_progress)
        yield from ((utterance, outcomes[utterance]) for utterance in group)


def _transcribe_group(
    speech2text: Speech2Text,
    utterances: Sequence[Utterance],
    batch_size: int,
    on_progress: Callable[[float], object],
) -> dict[Utterance, Transcript | str]:
    outcomes: dict[Utterance, Transcript | str] = {}

    def read(
        utterance: Utterance, audio: soundfile.SoundFile, first: int, last: int
    ) -> np.ndarray | None:
        rate = check_rate(round(audio.samplerate * utterance.speed))
        speech2text.check_duration((last - first) / rate)
        if last - first <= BATCH_SECONDS * rate or not speech2text.runtime.can_stream:
            return resample(read_samples(audio, last - first, first), rate, speech2text.sample_rate)
        stream = speech2text.stream(rate)
        for piece in read_pieces(audio, first, last, _PIECE_SECONDS):
            stream.accept(piece)
            on_progress(len(piece) / (last - first))
        outcomes[utterance] = stream.finish()
        return None

    loaded = read_each(utterances, read, outcomes.__setitem__)
    short = ((utterance, samples) for utterance, samples in loaded if samples is not None)
    for batch in length_batches(short, speech2text.sample_rate, batch_size):
        transcripts = speech2text.transcribe([samples for _, samples in batch])
        outcomes.update(zip((utterance for utterance, _ in batch), transcripts, strict=True))
        on_progress(len(batch))
    return outcomes
