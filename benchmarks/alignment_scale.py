"""Time and memory of importing a CTM file and chunking it, on a generated corpus."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

WORDS_PER_UTTERANCE, SECONDS = 34, 13  # LibriSpeech's means


def generate(folder: Path, count: int) -> None:
    """Zipf-distributed words. As from MFA, they are lower case, and some clitics are split."""
    random = np.random.default_rng(0)
    letters = np.array([*"ETAOINSHRDLUCMFWYP"])
    lexicon = ["".join(random.choice(letters, random.integers(2, 9))) for _ in range(90_000)]
    soundfile.write(folder / "silence.flac", np.zeros(16000 * SECONDS), 16000)
    (folder / "audio").mkdir()
    with (
        (folder / "text").open("w") as text,
        (folder / "wav.scp").open("w") as audio,
        (folder / "in.ctm").open("w") as ctm,
    ):
        for number in range(count):
            key = f"u{number:07}"
            words = [
                lexicon[n % len(lexicon)] for n in random.zipf(1.2, WORDS_PER_UTTERANCE).tolist()
            ]
            aligned = [word.lower() for word in words]
            if number % 10 == 0:
                words[3] += "'S"
                aligned.insert(4, "s")
            (folder / "audio" / key).symlink_to(folder / "silence.flac")
            print(key, *words, file=text)
            print(key, folder / "audio" / key, file=audio)
            ctm.writelines(
                f"{key} 1 {0.36 * i:.2f} 0.30 {word}\n" for i, word in enumerate(aligned)
            )


def run_import(folder: Path) -> None:
    from espnet_chunkwise.cli.main import main

    main(f"align {folder} --source ctm --from {folder}/in.ctm -o {folder}/words.ctm".split())


def run_chunking(folder: Path) -> None:
    """What stage 10 does, with 1,000 word pieces."""
    from espnet_chunkwise.alignment.chunks import ChunkGrid
    from espnet_chunkwise.alignment.word_times import read_stored
    from espnet_chunkwise.data.tables import read_table
    from espnet_chunkwise.data.vocabulary import Vocabulary, train_pieces
    from espnet_chunkwise.training.report import ChunkReport
    from espnet_chunkwise.training.targets import TargetRule

    texts = read_table(folder / "text")
    vocabulary = Vocabulary.of_pieces(train_pieces([*texts.values()][:1000], 1000, "bpe"))
    grid = ChunkGrid(
        sample_rate=16000, frame_samples=640, chunk_frames=15, block_frames=15, delay_samples=5120
    )
    report = ChunkReport(TargetRule(vocabulary, grid, "word_end"))
    assert not report.add(
        texts, read_stored(folder / "words.ctm"), dict.fromkeys(texts, 16000 * SECONDS)
    )


def measured(work, folder: Path) -> tuple[float, float]:
    start = time.perf_counter()
    work(folder)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("utterances", type=int, nargs="*", default=[28_000, 280_000])
    for count in parser.parse_args().utterances:
        with tempfile.TemporaryDirectory() as scratch:
            generate(Path(scratch), count)
            for work in (run_import, run_chunking):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    seconds, gib = process.submit(measured, work, Path(scratch)).result()
                print(f"{count} utterances, {work.__name__[4:]}: {seconds:.1f} s, {gib:.2f} GiB")


if __name__ == "__main__":
    main()
