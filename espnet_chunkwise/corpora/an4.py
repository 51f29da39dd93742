"""AN4: spelled letters, numbers and command words, recorded at Carnegie Mellon University."""

import re
from pathlib import Path

from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.corpora.download import download
from espnet_chunkwise.corpora.sets import audio_by_stem, corpus_parser, write_sets
from espnet_chunkwise.data.folder import Utterance
from espnet_chunkwise.data.tables import read_lines
from espnet_chunkwise.errors import UserError, exit_on_user_error, require

URL = "https://huggingface.co/datasets/espnet/an4/resolve/main/an4_sphere.tar.gz"
_HELD_OUT_EVERY = 10
_TRANSCRIPT = re.compile(r"(?:<s>)?(.*?)(?:</s>)?\s*\((\S+-(\S+)-\S+)\)")


def read_part(corpus: Path, part: str) -> list[Utterance]:
    """Utterances keep AN4's own ids, so that alignments made elsewhere fit."""
    path = corpus / "etc" / f"an4_{part}.transcription"
    require(path.is_file(), f"{corpus} is not the AN4 corpus: it has no etc/{path.name}")
    audio = audio_by_stem(corpus.glob("wav/*/*/*"))
    utterances = []
    for number, line in read_lines(path):
        if not (match := _TRANSCRIPT.fullmatch(line)):
            raise UserError(f"{path}:{number}: expected `WORDS (id)`, but found `{line}`")
        text, key, speaker = match.groups()
        require(key in audio, f"{path}:{number}: {key} has no audio under {corpus / 'wav'}")
        utterances.append(Utterance(id=key, source=audio[key], text=text.strip(), speaker=speaker))
    return utterances


def prepare(corpus: Path, data: Path) -> None:
    """Write train, dev and test. Every tenth training speaker is held out as dev."""
    training = read_part(corpus, "train")
    held_out = sorted({u.speaker for u in training})[_HELD_OUT_EVERY // 2 :: _HELD_OUT_EVERY]
    sets = {
        "train": [u for u in training if u.speaker not in held_out],
        "dev": [u for u in training if u.speaker in held_out],
        "test": read_part(corpus, "test"),
    }
    write_sets(data, sets)
    if (pronunciations := corpus / "etc" / "an4.dic").exists():
        write_text(data / "dictionary", pronunciations.read_text(encoding="utf-8"))


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--url", default=URL)
    args = parser.parse_args()
    with exit_on_user_error():
        corpus = Path(args.corpus)
        if args.corpus == "downloads":
            corpus = download(args.url, corpus / "an4") / "an4"
        prepare(corpus, Path("data"))


if __name__ == "__main__":
    main()
