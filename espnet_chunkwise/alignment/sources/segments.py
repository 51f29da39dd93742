"""From the word times of a whole recording to those of its segments."""

from collections.abc import Iterator, Sequence

import numpy as np

from espnet_chunkwise.alignment.matching import match_transcript
from espnet_chunkwise.alignment.sources import Outcome
from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.folder import Utterance
from espnet_chunkwise.errors import UserError


def cut_segments(
    tracks: Sequence[WordTimes], segments: Sequence[Utterance]
) -> Iterator[tuple[str, Outcome]]:
    """Give each segment the words whose middles lie in it, on the segment's own clock.

    `tracks` are the recording's channels or speakers. The one that says the transcript is taken.
    """
    middles = [np.maximum.accumulate(track.spans.mean(1)) for track in tracks]
    for segment in segments:
        matches, reason = [], ""
        for track, middle in zip(tracks, middles, strict=True):
            inside = track.select(np.arange(*np.searchsorted(middle, [segment.start, segment.end])))
            spans = inside.spans.clip(segment.start, segment.end) - segment.start
            try:
                matches.append(match_transcript(segment.text, WordTimes(inside.words, spans)))
            except UserError as error:
                reason = reason or str(error)
        if len(matches) > 1:
            yield segment.id, "several speakers or channels say its words during its segment"
        else:
            yield segment.id, matches[0] if matches else reason
