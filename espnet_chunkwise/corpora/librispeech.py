"""LibriSpeech, its 100-hour subset, and Mini LibriSpeech."""

from pathlib import Path

from espnet_chunkwise.corpora.download import download
from espnet_chunkwise.corpora.sets import audio_by_stem, corpus_parser, write_sets
from espnet_chunkwise.data.folder import Utterance
from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.errors import exit_on_user_error, require

URL = "https://www.openslr.org/resources"
_MINI_PART = "train-clean-5"  # resource 31; the others are in 12
_DEV, _TEST = ("dev-clean", "dev-other"), ("test-clean", "test-other")
_TRAINING = {
    "960": ("train-clean-100", "train-clean-360", "train-other-500"),
    "100": ("train-clean-100",),
}
_HELD_OUT_EVERY = 14


def read_part(part: Path) -> list[Utterance]:
    utterances = []
    for transcripts in sorted(part.glob("*/*/*.trans.txt")):
        audio = audio_by_stem(transcripts.parent.iterdir())
        for key, text in read_table(transcripts).items():
            require(key in audio, f"{transcripts}: {key} has no audio file beside it")
            speaker = key.partition("-")[0]
            utterances.append(Utterance(id=key, source=audio[key], text=text, speaker=speaker))
    require(bool(utterances), f"{part}: holds no SPEAKER/CHAPTER/*.trans.txt")
    return utterances


def prepare(corpus: str, subset: str, data: Path, url: str = URL) -> None:
    def read(*parts: str) -> list[Utterance]:
        return [utterance for part in parts for utterance in read_part(locate(part))]

    def locate(part: str) -> Path:
        folder = Path(corpus)
        if corpus == "downloads":
            resource = 31 if part == _MINI_PART else 12
            folder = download(f"{url}/{resource}/{part}.tar.gz", folder / part)
        # The folder that the archives make, or the one above it.
        return folder / part if (folder / part).exists() else folder / "LibriSpeech" / part

    if subset == "mini":
        training = read(_MINI_PART)
        held_out = sorted({u.speaker for u in training})[_HELD_OUT_EVERY // 2 :: _HELD_OUT_EVERY]
        sets = {
            "train": [u for u in training if u.speaker not in held_out],
            "dev": [u for u in training if u.speaker in held_out],
            "test_clean": read("test-clean"),
        }
    else:
        sets = {part.replace("-", "_"): read(part) for part in (*_DEV, *_TEST)}
        sets["dev"] = sets["dev_clean"] + sets["dev_other"]
        sets[f"train_{subset}"] = read(*_TRAINING[subset])
    write_sets(data, sets)


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--subset", choices=(*_TRAINING, "mini"), default="960")
    parser.add_argument("--url", default=URL)
    args = parser.parse_args()
    with exit_on_user_error():
        prepare(args.corpus, args.subset, Path("data"), args.url)


if __name__ == "__main__":
    main()
