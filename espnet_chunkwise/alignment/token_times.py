"""From the times of words to the times of their tokens."""

from functools import lru_cache
from itertools import accumulate

import numpy as np

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.vocabulary import Vocabulary


def token_stretches(text: str, vocabulary: Vocabulary) -> np.ndarray:
    """How many of the transcript's characters, spaces aside, each token completes.

    Tokens and timed words are both stretches of these characters, which relates them even where
    a token spans several timed words, as in Japanese.
    """
    token_ends: list[int] = []
    offset = 0
    for word in text.split():
        token_ends += [offset + end for end in _ends_in_word(vocabulary, word, offset == 0)]
        offset += len(word)
    return np.array(token_ends, dtype=np.int64)


@lru_cache(maxsize=1 << 17)
def _ends_in_word(vocabulary: Vocabulary, word: str, is_first: bool) -> tuple[int, ...]:
    tokens = vocabulary.split_word(word, is_first)
    spelled = list(accumulate(len(vocabulary.spelling(token).strip()) for token in tokens))
    # Scaled, as sentencepiece's normalisation can change a word's length. A bare space goes with
    # the first character of the word that it opens.
    return tuple(max(len(word) * count // (spelled[-1] or 1), 1) for count in spelled)


def token_times(text: str, times: WordTimes, vocabulary: Vocabulary, label_time: str) -> np.ndarray:
    """One time in seconds for each token of `text`, whose timed words are `times`."""
    lengths = np.fromiter(map(len, times.words), dtype=np.int64)
    word_ends = np.cumsum(lengths)
    token_ends = token_stretches(text, vocabulary)
    owners = np.searchsorted(word_ends, token_ends)
    starts, ends = times.spans[owners].T
    if label_time == "word_end":
        return ends
    if label_time == "word_start":
        return starts
    return ends - (ends - starts) * (word_ends[owners] - token_ends) / lengths[owners]
