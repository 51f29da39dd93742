"""Give an aligner's times to the transcript's own words.

Aligners change case, drop punctuation, split clitics, glue words together and write a marker for
a word they do not know. What survives all of that is the order of the letters, so the two sides
are matched letter by letter. Anything else is refused: a guess would be silently wrong.
"""

import re
import unicodedata
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate, pairwise, takewhile

import numpy as np

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.words import UNSPACED_CHARACTER, timed_words
from espnet_chunkwise.errors import UserError

_UNKNOWN = re.compile(r"spn|[<\[](unk|unknown|oov|bracketed)[>\]]", re.IGNORECASE)
_SILENCE_OR_NOISE = re.compile(r"|!?sil|sp|pau|<.*>|\[.*\]|\{.*\}|\+\+.*\+\+", re.IGNORECASE)
VARIANT_NUMBER = re.compile(r"(?<=.)\(\d+\)$")  # Sphinx and CMUdict write READ(2)
_SEARCH_WIDTH = 32
_LONGEST_UNSPACED_WORD = 10
_LONGEST_SHARED_SECONDS = 3.0


@lru_cache(maxsize=1 << 18)
def letters(word: str) -> str:
    """A word's letters, digits and combining marks, without case."""
    folded = unicodedata.normalize("NFKC", word).casefold()
    return "".join(c for c in folded if unicodedata.category(c)[0] in "LNM")


def match_transcript(text: str, aligned: WordTimes) -> WordTimes:
    """The timed words of `text`. Raises UserError if `aligned` holds other words."""
    words = timed_words(text)
    spellings = list(map(letters, words))
    if all(spellings) and spellings == list(map(letters, aligned.words)):
        return WordTimes(words, aligned.spans)

    bounds = [0, *accumulate(map(len, spellings))]
    stretches = _cover("".join(spellings), bounds, aligned.words, words)
    # An aligned word shares its time evenly among its letters.
    firsts, lasts = np.array(stretches, dtype=np.int64).reshape(-1, 2).T
    word_counts = np.searchsorted(bounds, lasts) - np.searchsorted(bounds, firsts, side="right") + 1
    too_long = (word_counts > 1) & (np.diff(aligned.spans)[:, 0] > _LONGEST_SHARED_SECONDS)
    if too_long.any():
        raise UserError(
            f"the alignment times `{aligned.words[too_long.argmax()]}` as a whole phrase"
        )
    owners = np.repeat(np.arange(len(firsts)), lasts - firsts)
    shares = np.diff(aligned.spans)[owners, 0] / (lasts - firsts)[owners]
    starts = aligned.spans[owners, 0] + shares * (np.arange(bounds[-1]) - firsts[owners])
    ends = aligned.spans[owners, 1] - shares * (lasts[owners] - 1 - np.arange(bounds[-1]))

    spans = np.empty((len(words), 2))
    previous_end = starts[0] if bounds[-1] else 0.0
    for index, (first, last) in enumerate(pairwise(bounds)):
        # Punctuation that stands alone takes no time.
        spans[index] = (starts[first], ends[last - 1]) if last > first else previous_end
        previous_end = spans[index, 1]
    return WordTimes(words, spans)


def _cover(
    spelled: str, bounds: list[int], labels: list[str], words: list[str]
) -> list[tuple[int, int]]:
    """The stretch of `spelled` that each label stands for, with the fewest assumptions."""
    # Each layer maps a position in `spelled` to its cost, the position before, and whether
    # another way there costs the same.
    layers = [{0: (0, 0, False)}]
    for label in labels:
        reached: dict[int, tuple[int, int, bool]] = {}
        for position, (cost, _, is_tied) in layers[-1].items():
            for end, extra in _readings(label, spelled, position, bounds):
                if end not in reached or cost + extra < reached[end][0]:
                    reached[end] = (cost + extra, position, is_tied)
                elif cost + extra == reached[end][0] and position != reached[end][1]:
                    reached[end] = (cost + extra, position, True)
        if not reached:
            word = (
                words[min(bisect_right(bounds, max(layers[-1])), len(words)) - 1] if words else ""
            )
            where = "has ended" if max(layers[-1]) == len(spelled) else f"has `{word}`"
            raise UserError(f"the alignment has `{label}` where the transcript {where}")
        layers.append(dict(sorted(reached.items(), key=lambda item: item[1])[:_SEARCH_WIDTH]))

    position = len(spelled)
    if position not in layers[-1]:
        word = words[bisect_right(bounds, max(layers[-1])) - 1]
        raise UserError(f"the alignment ends before the transcript's `{word}`")
    if layers[-1][position][2]:
        raise UserError(
            "the alignment's marks for unknown words fit the transcript in several ways"
        )
    stretches = []
    for layer in reversed(layers[1:]):
        stretches.append((layer[position][1], position))
        position = layer[position][1]
    return stretches[::-1]


def _readings(label: str, spelled: str, position: int, bounds: list[int]) -> list[tuple[int, int]]:
    """Where `label` can end if it starts at `position`, each with the cost of assuming so."""
    own = letters(VARIANT_NUMBER.sub("", label))
    readings = [(position + len(own), 0)] if spelled.startswith(own, position) else []
    first_line = letters(label.partition("\n")[0])  # the lines below it may be notes
    if first_line and "\n" in label and spelled.startswith(first_line, position):
        readings.append((position + len(first_line), 1))
    if _UNKNOWN.fullmatch(label):
        readings.append((position, 2))  # a noise that the transcript leaves out
        if UNSPACED_CHARACTER.match(spelled, position):
            ahead = spelled[position : position + _LONGEST_UNSPACED_WORD]
            run = list(takewhile(UNSPACED_CHARACTER.match, ahead))
            readings += [(position + length, 1) for length in range(1, len(run) + 1)]
        elif position < len(spelled):
            word_end = bounds[bisect_right(bounds, position)]
            readings += [(end, 3) for end in range(position + 1, word_end)] + [(word_end, 1)]
    elif _SILENCE_OR_NOISE.fullmatch(label):
        readings.append((position, 1))
    return readings
