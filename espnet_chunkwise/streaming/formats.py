"""Transcripts as JSON, CTM and subtitles."""

import html
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from espnet_chunkwise.data.words import join_words

if TYPE_CHECKING:
    from espnet_chunkwise.streaming.transcript import Segment, Transcript, Word

_CUE_CHARACTERS, _CUE_SECONDS = 42, 6.0


def _words_json(words: Sequence["Word"]) -> list[dict[str, Any]]:
    return [word._asdict() for word in words]


def segment_json(segment: "Segment") -> dict[str, Any]:
    return {"start": segment.words[0].start, "end": segment.words[-1].end, "text": segment.text}


def transcript_json(
    transcript: "Transcript", nbest: int = 1, *, with_words: bool = True
) -> dict[str, Any]:
    result: dict[str, Any] = {"text": transcript.text, "duration": round(transcript.duration, 3)}
    if with_words:
        result["words"] = _words_json(transcript.words)
        result["segments"] = [
            {"id": i} | segment_json(s) for i, s in enumerate(transcript.segments)
        ]
    if nbest > 1:
        ranked = transcript.nbest(nbest)
        result["nbest"] = [{"text": r.text, "score": r.hypothesis.score} for r in ranked]
    return result


class Events:
    """What is new in each result of one stream."""

    def __init__(self, nbest: int = 1):
        self.nbest = nbest
        self.segments_seen = 0
        self.partial = ("", "")

    def __call__(self, transcript: "Transcript") -> Iterator[dict[str, Any]]:
        for segment in transcript.closed_segments(self.segments_seen):
            self.segments_seen += 1
            if segment.words:
                self.partial = ("", "")
                yield {
                    "type": "segment",
                    **segment_json(segment),
                    "words": _words_json(segment.words),
                }
        if transcript.is_final:
            # The words went out with their segments; hours of them would not fit in a message.
            yield {"type": "final", **transcript_json(transcript, self.nbest, with_words=False)}
        elif (
            partial := (transcript.open_segment.text, transcript.open_stable_text)
        ) != self.partial:
            self.partial = partial
            yield {"type": "partial", "text": partial[0], "stable": partial[1]}


def ctm(name: str, transcript: "Transcript") -> str:
    key = "_".join(name.split())
    return "".join(
        f"{key} 1 {start:.3f} {end - start:.3f} {word} {confidence:.3f}\n"
        for word, start, end, confidence in transcript.words
    )


def _cues(transcript: "Transcript") -> Iterator[list["Word"]]:
    for segment in transcript.segments:
        cue: list[Word] = []
        for word in segment.words:
            length = len(join_words(w.word for w in (*cue, word)))
            if cue and (length > _CUE_CHARACTERS or word.end - cue[0].start > _CUE_SECONDS):
                yield cue
                cue = []
            cue.append(word)
        yield cue


def _clock(seconds: float, separator: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{separator}{milliseconds:03}"


def subtitles(transcript: "Transcript", kind: str) -> str:
    """`kind` is srt or vtt."""
    blocks, separator = (["WEBVTT\n\n"], ".") if kind == "vtt" else ([], ",")
    for number, cue in enumerate(_cues(transcript), 1):
        text = join_words(word.word for word in cue)
        # Players would hide <unk> as a tag, and SRT has no escapes.
        text = (
            html.escape(text, False) if kind == "vtt" else text.replace("<", "‹").replace(">", "›")
        )
        span = f"{_clock(cue[0].start, separator)} --> {_clock(cue[-1].end, separator)}"
        blocks.append(f"{number}\n{span}\n{text}\n\n")
    return "".join(blocks)
