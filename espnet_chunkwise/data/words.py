"""What counts as a word, also in scripts that are written without spaces."""

import re
from collections.abc import Iterable

# Thai and Lao, kana, and Han characters.
_UNSPACED = "\u0e00-\u0eff\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_TIMED_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


def timed_words(text: str) -> list[str]:
    """The parts of a transcript that get a time each: words, or unspaced characters."""
    return text.split() if text.isascii() else _TIMED_WORD.findall(text)


def join_words(words: Iterable[str]) -> str:
    """Join with spaces, except between unspaced characters."""
    parts: list[str] = []
    for word in filter(None, words):
        if parts and not all(map(UNSPACED_CHARACTER.match, (parts[-1][-1], word[0]))):
            parts.append(" ")
        parts.append(word)
    return "".join(parts)
