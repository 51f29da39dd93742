"""One utterance from ESPnet's data loader, turned into what the model trains on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.audio import MAX_TRAINING_SECONDS, to_mono
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.errors import located, require
from espnet_chunkwise.training.augmentation import Augmentation, Example, WordPool
from espnet_chunkwise.training.targets import TargetRule


@dataclass(frozen=True, kw_only=True, repr=False)
class Preprocessor:
    vocabulary: Vocabulary
    sample_rate: int
    rule: TargetRule | None
    """None for a stock model, and while statistics are collected."""
    with_chunks: bool
    word_times: Mapping[str, WordTimes]
    augmentation: Augmentation | None
    pool: WordPool | None
    add_noise: Callable[[str, dict[str, np.ndarray]], dict[str, np.ndarray]] | None
    """ESPnet's own preprocessing of the audio: noise and reverberation."""

    def __call__(self, key: str, data: dict[str, Any]) -> dict[str, np.ndarray]:
        with located(f"utterance {key}"):
            example = Example(to_mono(data["speech"]), data["text"], self.word_times.get(key))
            require(
                len(example.samples) <= MAX_TRAINING_SECONDS * self.sample_rate,
                f"lasts over {MAX_TRAINING_SECONDS} s, the most for training; cut it into segments",
            )
            labels, rule = self.vocabulary.encode(example.text), self.rule
            # Checked first, so that splicing cannot hide a fault at random.
            if rule:
                rule.check_fit(len(labels), len(example.samples))
            if rule and self.with_chunks and self.augmentation:
                rule.label_times(example.text, example.times, len(example.samples))
            if self.augmentation:
                changed = self.augmentation(example, self.pool)
                new_labels = self.vocabulary.encode(changed.text)
                if not rule or rule.fits(len(new_labels), len(changed.samples)):
                    example, labels = changed, new_labels
            samples, text, times = example
            result = {"speech": samples}
            if self.add_noise:
                result = self.add_noise(key, result)
            result["text"] = np.array(labels, np.int64)
            if rule and self.with_chunks:
                result["label_chunks"] = rule.label_chunks(text, times, len(samples))
            return result
