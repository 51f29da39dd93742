"""The Corpus of Spontaneous Japanese, from MORPH/SDB and WAV, with fillers kept."""

import re
import zlib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from espnet_chunkwise.corpora.sets import audio_by_stem, corpus_parser, supplied, write_sets
from espnet_chunkwise.data.folder import Utterance
from espnet_chunkwise.errors import UserError, exit_on_user_error, require

# The customary test talks, and the other recordings of A01M0056's speaker.
TALKS = {
    "eval1": "A01M0097 A01M0110 A01M0137 A03M0106 A03M0112 A03M0156 A04M0051 A04M0121 A04M0123 "
    "A05M0011",
    "eval2": "A01F0001 A01F0034 A01F0063 A01M0056 A01M0141 A02M0012 A03F0072 A03M0016 A06F0135 "
    "A06M0064",
    "eval3": "S00F0019 S00F0066 S00F0148 S00F0152 S00M0008 S00M0070 S00M0079 S00M0112 S00M0213 "
    "S01F0105",
    "excluded": "D01M0019 D02M0028 D03M0017 D04M0056 R00M0187 S05M0613",
}
_TIME_COLUMN, _WORD_COLUMN = 3, 9  # the word as written, without the transcribers' tags
_UNIT = re.compile(r"(\d+) (\d+\.\d+)-(\d+\.\d+) ([LR]):")
_NOISE = re.compile(r"<[^>]*>")
_MASK = "×"  # stands for a name that was removed from the audio
_HELD_OUT_SHARE = 100
_MAX_PAUSE, _MAX_SECONDS = 0.5, 10.0


def read_talk(path: Path, audio: dict[str, str], left_out: dict[str, str]) -> list[Utterance]:
    """Stretches between pauses, joined up to ten seconds where the pause is short."""
    units: dict[tuple[str, float, float], str] = defaultdict(str)
    try:
        lines = path.read_text(encoding="cp932").splitlines()
    except UnicodeError:
        raise UserError(f"{path}: not Shift JIS text, as CSJ ships it") from None
    for number, line in enumerate(lines, 1):
        if line.strip():
            cells = line.split("\t") + [""] * _WORD_COLUMN
            if not (unit := _UNIT.match(cells[_TIME_COLUMN])):
                raise UserError(f"{path}:{number}: column 4 is not `0001 00000.308-00001.128 L:`")
            word = "".join(_NOISE.sub("", cells[_WORD_COLUMN]).split())
            units[unit[4], float(unit[2]), float(unit[3])] += word

    utterances: list[Utterance] = []
    may_join = False
    for (channel, start, end), text in sorted(units.items()):
        # A dialogue has a file for each channel.
        recording = f"{path.stem}-{channel}" if path.stem.startswith("D") else path.stem
        require(recording in audio, f"{path}: {recording} has no audio under WAV")
        key = f"{recording}_{round(1000 * start):07}"
        if _MASK in text or not text or end <= start:
            left_out[key] = "has masked words" if _MASK in text else "has no speech"
            may_join = False
            continue
        last = utterances[-1] if may_join else None
        is_near = last and start - last.end < _MAX_PAUSE and end - last.start <= _MAX_SECONDS
        if last and is_near and last.recording == recording:
            utterances[-1] = replace(last, text=last.text + text, end=end)
        else:
            talk = Utterance(id=key, source=audio[recording], text=text, speaker=recording)
            utterances.append(replace(talk, recording=recording, start=start, end=end))
        may_join = True
    return utterances


def prepare(corpus: Path, data: Path) -> None:
    talks = {path.stem: path for path in sorted(corpus.glob("MORPH/SDB/*/*.sdb"))}
    require(bool(talks), f"{corpus} is not CSJ: it has no MORPH/SDB/*/*.sdb")
    set_of = {talk: name for name, listed in TALKS.items() for talk in listed.split()}
    training = sorted(talks.keys() - set_of.keys(), key=lambda talk: zlib.crc32(talk.encode()))
    set_of |= dict.fromkeys(training[: len(training) // _HELD_OUT_SHARE + 1], "dev")
    audio = audio_by_stem(corpus.glob("WAV/*/*"))
    sets: dict[str, list[Utterance]] = {name: [] for name in ("train", "dev", *TALKS)}
    left_out: dict[str, str] = {}
    for talk, path in talks.items():
        sets[set_of.get(talk, "train")] += read_talk(path, audio, left_out)
    left_out |= {u.id: "its speaker is in eval2" for u in sets.pop("excluded")}
    write_sets(data, sets, left_out)


def main() -> None:
    args = corpus_parser(__doc__).parse_args()
    with exit_on_user_error():
        prepare(supplied(args.corpus, "CSJ"), Path("data"))


if __name__ == "__main__":
    main()
