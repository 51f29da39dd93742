"""Word times from a CTM file, by utterance or by recording."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from espnet_chunkwise.alignment.sources import AlignOptions, Found, Outcome
from espnet_chunkwise.alignment.sources.segments import cut_segments
from espnet_chunkwise.alignment.word_times import WordTimes, read_ctm, stored_source
from espnet_chunkwise.data.folder import Utterance
from espnet_chunkwise.errors import UserError


def find_times(utterances: Sequence[Utterance], options: AlignOptions) -> Found:
    if options.origin is None:
        raise UserError("the source ctm needs --from, the CTM file")
    path = Path(options.origin)
    source = stored_source(path)
    return source or "ctm", _outcomes(utterances, path, is_ours=source is not None)


def _outcomes(
    utterances: Sequence[Utterance], path: Path, is_ours: bool
) -> Iterator[tuple[str, Outcome]]:
    channels: dict[str, list[WordTimes]] = defaultdict(list)
    for (key, _), times in read_ctm(path).items():
        channels[key].append(times)
    by_recording: dict[str, list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        # A segment that shares its recording's id has the recording's clock, unless we wrote it.
        if utterance.recording in channels and (
            utterance.id not in channels or (utterance.id == utterance.recording and not is_ours)
        ):
            by_recording[utterance.recording].append(utterance)
        elif not (found := channels.pop(utterance.id, None)):
            yield utterance.id, f"is not in {path}"
        elif len(found) > 1:
            yield utterance.id, f"has words on several channels in {path}"
        else:
            yield utterance.id, found[0]
    for recording, segments in by_recording.items():
        yield from cut_segments(channels[recording], segments)
