"""The quick start's corpus: commands to a robot, spoken by espeak-ng. All of it is synthetic."""

import argparse
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tqdm import tqdm

from espnet_chunkwise.data.folder import Utterance, write_folder
from espnet_chunkwise.errors import exit_on_user_error, require
from espnet_chunkwise.stamps import Stamp, build_once

WORDS = (
    "ZERO ONE TWO THREE FOUR FIVE SIX SEVEN EIGHT NINE GO STOP TURN LEFT RIGHT UP DOWN FORWARD "
    "BACK OPEN CLOSE RED GREEN YELLOW"
)
VOICES = ("en-us+m1", "en-us+f2", "en-us+m3", "en-gb+f3", "en-gb+m2", "en-gb-x-rp+f4")


def draw_sentences(count: int) -> list[str]:
    """Distinct sentences of random words, so that only the audio can tell what was said."""
    generator = random.Random(0)
    sentences: dict[str, None] = {}
    while len(sentences) < count:
        sentences[" ".join(generator.choices(WORDS.split(), k=generator.randint(2, 5)))] = None
    return generator.sample(list(sentences), count)


def _write_set(name: str, sentences: list[str], draft: Path) -> None:
    (draft / "audio").mkdir()

    def speak(number: int) -> Utterance:
        key, text = f"{name}{number:05}", sentences[number]
        generator = random.Random(key)
        voice = generator.choice(VOICES)
        style = ["-s", str(generator.randint(140, 190)), "-p", str(generator.randint(35, 65))]
        command = ["espeak-ng", "-v", voice, *style, "-w", f"{draft}/audio/{key}.wav", text.lower()]
        result = subprocess.run(command, capture_output=True, text=True)
        require(result.returncode == 0, f"espeak-ng failed: {result.stderr.strip()}")
        source = f"data/{name}/audio/{key}.wav"
        return Utterance(id=key, source=source, text=text, speaker=voice.replace("-", "_"))

    with ThreadPoolExecutor() as pool:
        spoken = pool.map(speak, range(len(sentences)))
        write_folder(draft, list(tqdm(spoken, f"speaking {name}", len(sentences), disable=None)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=1500, help="training sentences")
    parser.add_argument("--test", type=int, default=100, help="validation and test sentences each")
    args = parser.parse_args()
    with exit_on_user_error():
        require(
            shutil.which("espeak-ng") is not None,
            "espeak-ng is needed; run: sudo apt-get install espeak-ng",
        )
        sentences = draw_sentences(args.train + 2 * args.test)
        sets = {
            "test": sentences[: args.test],
            "dev": sentences[args.test : 2 * args.test],
            "train": sentences[2 * args.test :],
        }
        for name, own in sets.items():
            stamp = Stamp.of(1, {"sentences": own, "voices": VOICES}, [])
            build_once(Path("data", name), stamp, partial(_write_set, name, own))


if __name__ == "__main__":
    main()
