"""Make a data folder from one part of LibriSpeech or Mini LibriSpeech, such as train-clean-5."""

import argparse
from pathlib import Path

from espnet_chunkwise.data.folder import Utterance, write_folder
from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.errors import exit_on_user_error, require


def read_part(part: Path) -> list[Utterance]:
    utterances = []
    for transcripts in sorted(part.glob("*/*/*.trans.txt")):
        audio = {file.stem: file.resolve() for file in transcripts.parent.iterdir()}
        for key, text in read_table(transcripts).items():
            require(key in audio, f"{transcripts}: {key} has no audio file beside it")
            speaker = key.partition("-")[0]
            utterances.append(Utterance(id=key, source=str(audio[key]), text=text, speaker=speaker))
    require(bool(utterances), f"{part}: holds no SPEAKER/CHAPTER/*.trans.txt")
    return utterances


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", type=Path)
    parser.add_argument("data", type=Path, help="the folder to write")
    args = parser.parse_args()
    with exit_on_user_error():
        write_folder(args.data, read_part(args.part))


if __name__ == "__main__":
    main()
