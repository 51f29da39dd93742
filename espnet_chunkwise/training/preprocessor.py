"""One utterance from ESPnet's data loader, turned into what the model trains on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.audio import to_mono
from espnet_chunkwise.errors import located
from espnet_chunkwise.training.augmentation import Augmentation, Example, WordPool
from espnet_chunkwise.training.targets import TargetRule


@dataclass(frozen=True, kw_only=True, repr=False)
class Preprocessor:
    rule: TargetRule
    with_chunks: bool
    word_times: Mapping[str, WordTimes]
    augmentation: Augmentation | None
    pool: WordPool | None
    add_noise: Callable[[str, dict[str, np.ndarray]], dict[str, np.ndarray]]
    """ESPnet's own preprocessing of the audio: noise and reverberation."""

    def __call__(self, key: str, data: dict[str, Any]) -> dict[str, np.ndarray]:
        with located(f"utterance {key}"):
            example = Example(to_mono(data["speech"]), data["text"], self.word_times.get(key))
            if self.with_chunks and self.augmentation:
                # Checked first, so that splicing cannot hide a fault at random.
                self.rule.label_chunks(example.text, example.times, len(example.samples))
            labels = self.rule.vocabulary.encode(example.text)
            if self.augmentation:
                changed = self.augmentation(example, self.pool)
                new_labels = self.rule.vocabulary.encode(changed.text)
                if not self.with_chunks or self.rule.grid.fits(
                    len(new_labels), len(changed.samples)
                ):
                    example, labels = changed, new_labels
            samples, text, times = example
            result = self.add_noise(key, {"speech": samples}) | {"text": np.array(labels, np.int64)}
            if self.with_chunks:
                result["label_chunks"] = self.rule.label_chunks(text, times, len(samples))
            return result
