"""Emission latency: from a word's end to the end of the chunk in which it was recognised."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import jiwer

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.data.words import timed_words
from espnet_chunkwise.streaming.decoded import EMISSIONS


def correct_words(said: Sequence[str], found: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The places in both of each word that was recognised."""
    reference, hypothesis = (" ".join(words).casefold() for words in (said, found))
    for run in jiwer.process_words(reference, hypothesis).alignments[0]:
        if run.type == "equal":
            yield from zip(
                range(run.ref_start_idx, run.ref_end_idx),
                range(run.hyp_start_idx, run.hyp_end_idx),
                strict=True,
            )


def emission_latencies(decoded: Path, reference: Mapping[str, WordTimes]) -> list[float]:
    """Seconds for each correct word of a streaming model's decoding, without computing time."""
    texts, latencies = read_table(decoded / "text"), []
    for key, row in read_table(decoded / EMISSIONS).items():
        if times := reference.get(key):
            emitted = row.split()
            for said, found in correct_words(times.words, timed_words(texts[key])):
                latencies.append(float(emitted[found]) - times.spans[said, 1])
    return latencies
