"""One language of Common Voice, with the test sets of VoxPopuli and Multilingual LibriSpeech."""

import unicodedata
from collections.abc import Callable
from pathlib import Path

from espnet_chunkwise.corpora.sets import audio_by_stem, corpus_parser, supplied, write_sets
from espnet_chunkwise.data.folder import Utterance
from espnet_chunkwise.data.spreadsheets import read_rows
from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.errors import exit_on_user_error, require


def normalise(text: str) -> str:
    """Lower case without punctuation, which is how the other two corpora are written."""
    text = unicodedata.normalize("NFC", text).lower().replace("’", "'")
    kept = (c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return " ".join(filter(None, (word.strip("'") for word in "".join(kept).split())))


def read_clips(
    table: Path,
    audio: dict[str, str],
    text_of: Callable[[dict[str, str]], str],
    columns: tuple[str, str, str],
    left_out: dict[str, str],
) -> list[Utterance]:
    """`columns` name the audio file, the speaker and the text. These corpora have gaps."""
    utterances = []
    for line, row in read_rows(table, *columns):
        key = row[columns[0]].removesuffix(".mp3")
        if key not in audio or not Path(audio[key]).stat().st_size:
            left_out[key] = f"{table}:{line}: its audio file is missing or empty"
        elif not (text := text_of(row)):
            left_out[key] = f"{table}:{line}: has no text"
        else:
            speaker = row[columns[1]][:20] or key
            utterances.append(Utterance(id=key, source=audio[key], text=text, speaker=speaker))
    return utterances


def clips_of(corpus: Path) -> dict[str, str]:
    require(
        (corpus / "clips").is_dir(), f"{corpus} is not a Common Voice language: it has no clips"
    )
    return audio_by_stem((corpus / "clips").iterdir())


def read_mls(part: Path) -> list[Utterance]:
    audio, transcripts = audio_by_stem(part.glob("audio/*/*/*")), part / "transcripts.txt"
    utterances = []
    for key, text in read_table(transcripts).items():
        require(key in audio, f"{transcripts}: {key} has no audio under {part / 'audio'}")
        speaker = key.partition("_")[0]
        utterances.append(
            Utterance(id=key, source=audio[key], text=normalise(text), speaker=speaker)
        )
    return utterances


def prepare(corpus: Path, voxpopuli: Path, mls: Path, data: Path) -> None:
    left_out: dict[str, str] = {}
    audio, columns = clips_of(corpus), ("path", "client_id", "sentence")
    sets = {
        name: read_clips(
            corpus / f"{name}.tsv", audio, lambda row: normalise(row["sentence"]), columns, left_out
        )
        for name in ("train", "dev", "test")
    }
    sets["test_voxpopuli"] = read_clips(
        voxpopuli / "asr_test.tsv",
        audio_by_stem(voxpopuli.glob("*/*")),
        lambda row: normalise(row["normalized_text"]),
        ("id", "speaker_id", "normalized_text"),
        left_out,
    )
    sets["test_mls"] = read_mls(mls / "test")
    write_sets(data, sets, left_out)


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--voxpopuli", default="", help="transcribed_data/<language>")
    parser.add_argument("--mls", default="", help="mls_<language>")
    args = parser.parse_args()
    with exit_on_user_error():
        prepare(
            supplied(args.corpus, "COMMONVOICE"),
            supplied(args.voxpopuli, "VOXPOPULI"),
            supplied(args.mls, "MLS"),
            Path("data"),
        )


if __name__ == "__main__":
    main()
