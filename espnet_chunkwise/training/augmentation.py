"""Augmentation that moves word times together with the audio."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import soxr

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.audio import open_audio, read_samples
from espnet_chunkwise.data.words import UNSPACED_CHARACTER, timed_words
from espnet_chunkwise.errors import require

_MARGIN = 0.15  # the most seconds of a pause that a spliced word takes along on each side


class Example(NamedTuple):
    samples: np.ndarray
    text: str
    times: WordTimes | None


class WordPool:
    """The aligned words of the training set, to be cut out and joined at random."""

    def __init__(
        self, sources: Mapping[str, str], texts: Mapping[str, str], times: Mapping[str, WordTimes]
    ):
        self.entries = [
            (sources[key], text, times[key])
            for key, text in texts.items()
            if text and key in times and key in sources
        ]
        require(bool(self.entries), "splicing needs word times for the training set, but has none")
        self.word_counts = list(accumulate(len(text.split()) for _, text, _ in self.entries))
        unspaced = all(" " not in t and UNSPACED_CHARACTER.search(t) for _, t, _ in self.entries)
        self.separator = "" if unspaced else " "

    def draw(self) -> tuple[np.ndarray, str, WordTimes]:
        return _cut_word(self, np.random.randint(self.word_counts[-1]))


@lru_cache(maxsize=8192)
def _cut_word(pool: WordPool, number: int) -> tuple[np.ndarray, str, WordTimes]:
    entry = bisect_right(pool.word_counts, number)
    source, text, times = pool.entries[entry]
    *earlier, word = text.split()[: number - (pool.word_counts[entry - 1] if entry else 0) + 1]
    first = len(timed_words(" ".join(earlier)))
    last = first + len(timed_words(word)) - 1
    start, end = times.spans[first, 0], times.spans[last, 1]
    before = (start - times.spans[first - 1, 1]) / 2 if first else start
    after = (times.spans[last + 1, 0] - end) / 2 if last + 1 < len(times.words) else _MARGIN
    start, end = start - np.clip(before, 0, _MARGIN), end + np.clip(after, 0, _MARGIN)
    with open_audio(source) as audio:
        offset = min(round(start * audio.samplerate), audio.frames)
        samples = read_samples(audio, max(round(end * audio.samplerate) - offset, 0), offset)
    return samples, word, times.select(np.arange(first, last + 1)).shifted(-start)


class Augmentation:
    """The YAML section `augment_conf`. Draws from NumPy's generator, which ESPnet seeds."""

    def __init__(
        self,
        sample_rate: int,
        *,
        splice_probability: float = 0.0,
        speed: float = 0.0,
        shift_ms: float = 0.0,
        gain_db: float = 0.0,
        frequency_warp: float = 0.0,
    ):
        require(max(speed, frequency_warp) <= 0.5, "speed and frequency_warp must be at most 0.5")
        self.sample_rate = sample_rate
        self.splice_probability = splice_probability
        self.speed = speed
        self.shift_samples = round(shift_ms * sample_rate / 1000)
        self.gain_db = gain_db
        self.frequency_warp = frequency_warp  # acts on features: see FeatureAugmentation

    @property
    def changes_audio(self) -> bool:
        return any((self.splice_probability, self.speed, self.shift_samples, self.gain_db))

    def __call__(self, example: Example, pool: WordPool | None) -> Example:
        if pool is not None and np.random.random() < self.splice_probability:
            example = self._splice(example, pool)
        samples, text, times = example
        if self.speed:
            speed = 1 + np.random.uniform(-self.speed, self.speed)
            samples = soxr.resample(samples, self.sample_rate * speed, self.sample_rate, "QQ")
            times = times and times.at_speed(speed)
        if self.shift_samples:
            shift = np.random.randint(self.shift_samples)
            samples = np.concatenate([np.zeros(shift, samples.dtype), samples])
            times = times and times.shifted(shift / self.sample_rate)
        if self.gain_db:
            samples = samples * 10 ** (np.random.uniform(-self.gain_db, self.gain_db) / 20)
        return Example(samples, text, times)

    def _splice(self, example: Example, pool: WordPool) -> Example:
        """Fill the spoken part with random words. The length stays close, for even batches."""
        if example.times is None or not example.times.words:
            return example
        rate = self.sample_rate
        start = max(round((example.times.spans[0, 0] - _MARGIN) * rate), 0)
        end = round((example.times.spans[-1, 1] + _MARGIN) * rate)
        pieces, length = [example.samples[:start]], start
        words: list[str] = []
        intervals = []
        while len(words) < 4 * len(example.times.words):
            samples, word, times = pool.draw()
            if words and length + len(samples) // 2 > end:
                break
            pieces.append(samples)
            words.append(word)
            intervals += times.shifted(length / rate).intervals()
            length += len(samples)
        text = pool.separator.join(words)
        if len(timed_words(text)) != len(intervals):  # Latin letters fused in an unspaced text
            return example
        samples = np.concatenate([*pieces, example.samples[end:]])
        return Example(samples, text, WordTimes.from_intervals(intervals))
