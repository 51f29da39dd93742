"""A bonus for phrases from a list."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from espnet_chunkwise.data.tables import read_lines
from espnet_chunkwise.data.vocabulary import UNKNOWN, Vocabulary
from espnet_chunkwise.errors import UserError, require

MAX_PHRASES = 200_000
MAX_LABELS = 2_000_000
MAX_PHRASE_CHARACTERS = 200

type Labels = tuple[int, ...]


class Match(NamedTuple):
    labels: Labels = ()
    """The longest ending of the labels so far that some phrase starts with."""
    on_loan: int = 0
    """A bit for each of those that no whole phrase covers yet, the newest lowest."""


class Hotwords:
    """Each label that follows a phrase earns `weight`, and gives it back if the phrase breaks off.

    In the end a hypothesis has earned it once for each label that lies inside a whole phrase.
    """

    def __init__(self, phrases: Iterable[Sequence[int]], vocab_size: int, weight: float):
        self.weight = weight
        self.vocab_size = vocab_size
        self.phrases = {tuple(phrase) for phrase in phrases}
        following: dict[Labels, set[int]] = defaultdict(set)
        for phrase in self.phrases:
            for length, label in enumerate(phrase):
                following[phrase[:length]].add(label)
        self.following = {start: tuple(labels) for start, labels in following.items()}
        self.bonus = lru_cache(maxsize=4096)(self._bonus)

    def extend(
        self, states: Sequence[Match | None], labels: Sequence[int], projected: Tensor
    ) -> tuple[list[Match], Tensor]:
        matches = list(map(self._next, states, labels))
        return matches, torch.stack([self.bonus(match) for match in matches])

    def at_end(self, state: Match) -> float:
        return -self.weight * state.on_loan.bit_count()

    def _next(self, match: Match | None, label: int) -> Match:
        labels, on_loan = match or Match()
        endings = [(*labels, label)[start:] for start in range(len(labels) + 1)]
        completed = next((len(ending) for ending in endings if ending in self.phrases), 0)
        kept = next((e for e in endings if e in self.following or e in self.phrases), ())
        on_loan = (on_loan << 1 | 1) >> completed << completed
        return Match(kept, on_loan % (1 << len(kept)))

    def _bonus(self, match: Match) -> Tensor:
        earned = torch.full((self.vocab_size,), -float(match.on_loan.bit_count()))
        for kept in range(len(match.labels) + 1):  # longer matches overwrite shorter ones
            if labels := self.following.get(match.labels[len(match.labels) - kept :]):
                earned[list(labels)] = 1 - (match.on_loan >> kept).bit_count()
        return self.weight * earned[1:]


def read_hotwords(hotwords: Path | str | Iterable[str], vocabulary: Vocabulary) -> list[list[int]]:
    """The labels of each phrase, from a list or from a file with a phrase on each line."""
    is_file = isinstance(hotwords, Path | str)
    lines = (
        read_lines(Path(hotwords)) if isinstance(hotwords, Path | str) else enumerate(hotwords, 1)
    )
    unknown = vocabulary.ids[UNKNOWN]
    phrases: list[list[int]] = []
    total = 0
    for number, line in lines:
        place = f"{hotwords}:{number}" if is_file else f"hotword {number}"
        require(isinstance(line, str), f"{place}: {line!r} is not text; in YAML, quote it")
        require(len(phrases) < MAX_PHRASES, f"{place}: the limit is {MAX_PHRASES} phrases")
        require(
            len(line) <= MAX_PHRASE_CHARACTERS,
            f"{place}: a phrase may have {MAX_PHRASE_CHARACTERS} characters at most",
        )
        # A model writes in its corpus's case, which the list need not know.
        spellings = map(vocabulary.encode, (line, line.upper(), line.lower()))
        if (labels := next((s for s in spellings if unknown not in s), None)) is None:
            raise UserError(f"{place}: the model's tokens cannot spell `{line}`")
        total += len(labels)
        require(total <= MAX_LABELS, f"{place}: the limit is {MAX_LABELS} tokens in all")
        if labels:
            phrases.append(labels)
    return phrases
