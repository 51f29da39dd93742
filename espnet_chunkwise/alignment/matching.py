"""Give an aligner's times to the transcript's own words.

Aligners change case, drop punctuation, split clitics, glue words together and write a marker for
a word they do not know. What survives all of that is the order of the letters, so the two sides
are matched letter by letter. Anything else is refused: a guess would be silently wrong.
"""

import re
import unicodedata
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.words import timed_words
from espnet_chunkwise.errors import UserError

_SILENCE = re.compile(r"|sil|sp|!sil|pau|<eps>|</?s>|<sil>|<p:?>|\{sl\}|#", re.IGNORECASE)
_MARKER = re.compile(r"spn|<.*>|\[.*\]|\{.*\}|\+\+.*\+\+", re.IGNORECASE)
_VARIANT_NUMBER = re.compile(r"(?<=.)\(\d+\)$")  # Sphinx and CMUdict write READ(2)
_SEARCH_WIDTH = 32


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
    owners = np.repeat(np.arange(len(firsts)), lasts - firsts)
    shares = np.diff(aligned.spans)[owners, 0] / (lasts - firsts)[owners]
    starts = aligned.spans[owners, 0] + shares * (np.arange(bounds[-1]) - firsts[owners])
    ends = starts + shares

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
    # Each layer maps a position in `spelled` to its cost and the position before.
    layers = [{0: (0, 0)}]
    for label in labels:
        reached: dict[int, tuple[int, int]] = {}
        for position, (cost, _) in layers[-1].items():
            for end, extra in _readings(label, spelled, position, bounds):
                reached[end] = min(
                    reached.get(end, (cost + extra, position)), (cost + extra, position)
                )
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
    stretches = []
    for layer in reversed(layers[1:]):
        stretches.append((layer[position][1], position))
        position = layer[position][1]
    return stretches[::-1]


def _readings(label: str, spelled: str, position: int, bounds: list[int]) -> list[tuple[int, int]]:
    """Where `label` can end if it starts at `position`, each with the cost of assuming so."""
    own = letters(_VARIANT_NUMBER.sub("", label))
    readings = [(position + len(own), 0)] if spelled.startswith(own, position) else []
    first_line = letters(label.partition("\n")[0])  # the lines below it may be notes
    if first_line and "\n" in label and spelled.startswith(first_line, position):
        readings.append((position + len(first_line), 1))
    if _SILENCE.fullmatch(label):
        readings.append((position, 1))
    elif _MARKER.fullmatch(label):
        readings.append((position, 2))  # a noise that the transcript leaves out
        if position < len(spelled):
            word_end = bounds[bisect_right(bounds, position)]
            readings += [
                (end, 1 if end == word_end else 3) for end in range(position + 1, word_end + 1)
            ]
    return readings
