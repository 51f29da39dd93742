"""Batches of similar length from a stream of utterances, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

BATCH_SECONDS = 120
_POOL_SECONDS = 1800


def length_batches[T](
    items: Iterable[tuple[T, np.ndarray]], rate: int, most: int = 64
) -> Iterator[list[tuple[T, np.ndarray]]]:
    """Sort half an hour of audio at a time, and cut it into batches of two padded minutes."""
    for pool in _pools(items, _POOL_SECONDS * rate):
        batch: list[tuple[T, np.ndarray]] = []
        for item in sorted(pool, key=lambda item: len(item[1])):
            if batch and (
                len(batch) == most or (len(batch) + 1) * len(item[1]) > BATCH_SECONDS * rate
            ):
                yield batch
                batch = []
            batch.append(item)
        if batch:
            yield batch


def _pools[T](
    items: Iterable[tuple[T, np.ndarray]], size: int
) -> Iterator[list[tuple[T, np.ndarray]]]:
    pool, samples = [], 0
    for item in items:
        pool.append(item)
        samples += len(item[1])
        if samples >= size:
            yield pool
            pool, samples = [], 0
    yield pool


def pad_batch(batch: Sequence[np.ndarray]) -> np.ndarray:
    padded = np.zeros((len(batch), max(map(len, batch))), np.float32)
    for row, samples in zip(padded, batch, strict=True):
        row[: len(samples)] = samples
    return padded
