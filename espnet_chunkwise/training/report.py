"""What a configuration makes of a corpus's word times, found out before training."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.training.targets import TargetRule

MAX_STRAINED_SHARE = 0.05


def too_dense(
    rule: TargetRule, texts: Mapping[str, str], samples: Mapping[str, int]
) -> dict[str, str]:
    """The reason for each utterance whose labels the head has no room for."""
    found: dict[str, str] = {}
    for key, text in texts.items() if rule.room(1) < math.inf else ():
        try:
            rule.check_fit(len(rule.vocabulary.encode(text)), samples[key])
        except UserError as error:
            found[key] = str(error)
    return found


@dataclass
class ChunkReport:
    rule: TargetRule
    utterances: int = 0
    chunks_by_labels: Counter[int] = field(default_factory=Counter)
    labels: int = 0
    moved: int = 0
    moved_far: int = 0
    """Labels that overflow put more than one chunk from their own."""
    too_dense: int = 0

    def add(
        self, texts: Mapping[str, str], times: Mapping[str, WordTimes], samples: Mapping[str, int]
    ) -> dict[str, str]:
        """Count a set's targets. Returns the reason for each utterance that cannot have any."""
        grid, left_out = self.rule.grid, {}
        for key, text in texts.items():
            self.utterances += 1
            try:
                label_times = self.rule.label_times(text, times.get(key), samples[key])
                self.too_dense += not self.rule.fits(len(label_times), samples[key])
                chunks = grid.assign(label_times, samples[key])
            except UserError as error:
                left_out[key] = str(error)
                continue
            distances = np.abs(chunks - grid.wanted_chunks(label_times, samples[key]))
            self.labels += len(chunks)
            self.moved += int(np.count_nonzero(distances))
            self.moved_far += int(np.count_nonzero(distances > 1))
            per_chunk = np.bincount(chunks, minlength=grid.chunk_count(samples[key]))
            self.chunks_by_labels.update(per_chunk.tolist())
        return left_out

    def __str__(self) -> str:
        grid, chunks = self.rule.grid, max(self.chunks_by_labels.total(), 1)
        shares = (
            f"{n}: {100 * c / chunks:.1f} %" for n, c in sorted(self.chunks_by_labels.items())
        )
        return (
            f"chunks of {1000 * grid.chunk_samples / grid.sample_rate:g} ms hold up to "
            f"{grid.capacity} labels; the delay is "
            f"{1000 * grid.delay_samples / grid.sample_rate:g} ms\n"
            f"labels per chunk: mean {self.labels / chunks:.2f} ({', '.join(shares)})\n"
            f"overflow: {self.moved} of {self.labels} labels moved to another chunk, "
            f"{self.moved_far} by more than one; {self.too_dense} utterances have too few slots"
        )

    def check(self) -> None:
        require(
            self.moved_far <= MAX_STRAINED_SHARE * self.labels
            and self.too_dense <= MAX_STRAINED_SHARE * self.utterances,
            "this configuration cannot keep up with the speech. Raise joiner_conf.chunk_size "
            "(with encoder_conf.chunk_size), set encoder_conf.subsampling to 4 or "
            "model_conf.label_time to spread, or use longer tokens (--token_type, --nbpe).\n"
            f"{self}",
        )
