"""From label times to chunks: the Chunkwise Aligner's targets."""

from dataclasses import dataclass

import numpy as np

from espnet_chunkwise.errors import UserError


@dataclass(frozen=True, kw_only=True)
class ChunkGrid:
    """How a model divides audio. Arithmetic is in samples, so that boundaries are exact."""

    sample_rate: int
    frame_samples: int
    chunk_frames: int
    """Encoder frames in one of the joiner's chunks."""
    block_frames: int
    """Encoder frames that the encoder takes at a time: a whole number of chunks."""
    delay_samples: int
    max_labels: int | None = None

    @property
    def capacity(self) -> int:
        """Labels that fit in a chunk. One slot is kept for the end of the chunk."""
        return min(self.chunk_frames - 1, self.max_labels or self.chunk_frames)

    @property
    def chunk_samples(self) -> int:
        return self.chunk_frames * self.frame_samples

    @property
    def block_samples(self) -> int:
        return self.block_frames * self.frame_samples

    def padded_samples(self, samples: int) -> int:
        """The length to which training and decoding both pad audio with silence."""
        blocks = -(-(samples + self.delay_samples) // self.block_samples)
        return max(blocks, 1) * self.block_samples

    def chunk_count(self, samples: int) -> int:
        return self.padded_samples(samples) // self.chunk_samples

    def block_end(self, chunk: int) -> float:
        """The seconds of audio that the encoder has read when the joiner sees this chunk."""
        block = chunk * self.chunk_frames // self.block_frames
        return (block + 1) * self.block_samples / self.sample_rate

    def wanted_chunks(self, times: np.ndarray, samples: int) -> np.ndarray:
        """The chunk in which each delayed time (in seconds) falls, before any overflow."""
        positions = np.rint(times * self.sample_rate).astype(np.int64) + self.delay_samples
        chunks = np.maximum.accumulate(positions // self.chunk_samples)
        return np.minimum(chunks, self.chunk_count(samples) - 1)

    def assign(self, times: np.ndarray, samples: int) -> np.ndarray:
        """The chunk of each label. Overflow moves on, or back from the end; order is kept."""
        return self.spill(self.wanted_chunks(times, samples), self.chunk_count(samples))

    def spill(self, wanted: np.ndarray, chunk_count: int) -> np.ndarray:
        count, slots = len(wanted), chunk_count * self.capacity
        if count > slots:
            raise UserError(f"{count} labels do not fit in the {slots} slots of its audio")
        # Number all slots in a row. A label takes its chunk's first or, if later, the one
        # after the previous label, and leaves enough room for those that follow.
        order = np.arange(count)
        skipped = np.maximum.accumulate(wanted * self.capacity - order)
        return (order + np.minimum(skipped, slots - count)) // self.capacity
