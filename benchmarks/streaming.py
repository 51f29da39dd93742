"""Measure trained models as live recognisers. Each check prints one line for each setting."""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

import aiohttp
import jiwer
import numpy as np
import psutil

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.alignment.word_times import read_stored
from espnet_chunkwise.data.folder import load_audio, read_folder
from espnet_chunkwise.evaluation.latency import correct_words
from espnet_chunkwise.export.writer import export
from espnet_chunkwise.storage import StoredModel
from espnet_chunkwise.streaming.transcript import Transcript

RATE = 16000


class Bench:
    def __init__(self, model: Path, args: argparse.Namespace):
        self.model, self.args = model, args
        loaded = load_audio(read_folder(args.data), RATE, lambda _, cause: sys.exit(cause))
        self.utterances, self.audio = zip(*loaded, strict=True)

    def say(self, text: str) -> None:
        print(f"{self.model.name}: {text}", flush=True)

    def decode(self, model: Path | None = None, **options: object) -> list[Transcript]:
        return Speech2Text.from_pretrained(model or self.model, **options).transcribe(self.audio)

    def wer(self, transcripts: Iterable[Transcript]) -> float:
        return 100 * jiwer.wer([u.text for u in self.utterances], [t.text for t in transcripts])

    def differing(self, first: list[Transcript], second: list[Transcript]) -> str:
        pairs = zip(first, second, strict=True)
        count = sum(a.nbest(1)[0].tokens != b.nbest(1)[0].tokens for a, b in pairs)
        return f"{count} of {len(first)} differ"

    def cuts(self) -> None:
        """Streams fed in pieces against whole files."""
        random_sizes = np.random.default_rng(0).integers(0, 20000, 997).tolist()
        for beam_size in (1, 8):
            whole = self.decode(beam_size=beam_size)
            speech2text = Speech2Text.from_pretrained(self.model, beam_size=beam_size)
            for name, sizes in {
                "1": [1],
                "160": [160],
                "1601": [1601],
                "random": random_sizes,
            }.items():
                finals, size = [], cycle(sizes)
                for samples in self.audio:
                    stream, start = speech2text.stream(), 0
                    while start < len(samples):
                        stream.accept(samples[start : (start := start + next(size))])
                    finals.append(stream.finish())
                self.say(f"beam {beam_size}, pieces of {name}: {self.differing(whole, finals)}")

    def exports(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for kind in ("fp32", "int8"):
                export(
                    StoredModel.open(self.model), path := Path(scratch, kind), int8=kind == "int8"
                )
                for beam_size in (1, 8):
                    source, found = (
                        self.decode(m, beam_size=beam_size) for m in (self.model, path)
                    )
                    rates = f"WER {self.wer(source):.2f} -> {self.wer(found):.2f} %"
                    self.say(
                        f"beam {beam_size}, {kind} export: {self.differing(source, found)}, {rates}"
                    )

    def times(self) -> None:
        """Against --word_times, over the words that were recognised correctly."""
        reference = read_stored(self.args.word_times)
        errors = []
        for utterance, found in zip(self.utterances, self.decode(), strict=True):
            times = reference[utterance.id]
            for said, heard in correct_words(times.words, [word.word for word in found.words]):
                errors.append(abs(found.words[heard].end - times.spans[said, 1]))
        median, ninetieth = 1000 * np.percentile(errors, [50, 90])
        self.say(f"word end error: median {median:.0f} ms, 90th percentile {ninetieth:.0f} ms")

    def hotwords(self) -> None:
        """The list must hold single words."""
        listed = self.args.hotwords.read_text().split()
        for weight in self.args.weights:
            found = self.decode(hotwords=listed, hotword_weight=weight)
            counts = [
                (utterance.text.split().count(word), transcript.text.split().count(word))
                for utterance, transcript in zip(self.utterances, found, strict=True)
                for word in listed
            ]
            said, written = np.sum(counts, 0)
            hits = sum(map(min, counts))
            tally = f"{hits} of {said} found, {written - hits} false"
            self.say(f"hotword weight {weight}: WER {self.wer(found):.2f} %, {tally}")

    def fusion(self) -> None:
        for weight in self.args.weights:
            for internal in sorted({0, weight / 2}):
                found = self.decode(
                    lm_file=self.args.lm_file, lm_weight=weight, internal_lm_weight=internal
                )
                self.say(f"LM weight {weight}, internal {internal}: WER {self.wer(found):.2f} %")

    def hours(self) -> None:
        """Loop the data through one stream for two hours, a block at a time."""
        stream = Speech2Text.from_pretrained(self.model).stream()
        joined, block = np.concatenate(self.audio), stream.grid.block_samples
        blocks = cycle(joined[: len(joined) // block * block].reshape(-1, block))
        for minutes in range(20, 121, 20):
            seconds = []
            while stream.duration < 60 * minutes:
                start = time.perf_counter()
                _ = stream.accept(next(blocks)).open_segment
                seconds.append(time.perf_counter() - start)
            memory = psutil.Process().memory_info().rss / 2**20
            self.say(
                f"to minute {minutes}: {1000 * np.median(seconds):.2f} ms a chunk, {memory:.0f} MiB"
            )

    def clients(self) -> None:
        """Rounds of 64 clients of `chunkwise serve` on loopback; half drop in mid-utterance."""
        command = [f"{sys.prefix}/bin/chunkwise", "serve", self.model, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                asyncio.run(
                    self._rounds(server.stderr.readline().split()[-1], psutil.Process(server.pid))
                )
            finally:
                server.terminate()

    async def _rounds(self, url: str, server: psutil.Process) -> None:
        expected = [transcript.text for transcript in self.decode()[:64:2]]

        async def client(samples: np.ndarray, drops: bool) -> str | None:
            async with aiohttp.ClientSession() as session:
                socket = await session.ws_connect(f"{url}/v1/stream?sample_format=f32le")
                for start in range(0, len(samples) // (1 + drops), 1600):
                    await socket.send_bytes(samples[start : start + 1600].tobytes())
                    await asyncio.sleep(0.01)
                if drops:
                    return None  # closing the session cuts the connection, with no goodbye
                await socket.send_str("end")
                return [message.json() async for message in socket][-1]["text"]

        for number in range(1, 9):
            texts = await asyncio.gather(
                *(client(x, n % 2 == 1) for n, x in enumerate(self.audio[:64]))
            )
            await asyncio.sleep(0.5)
            async with aiohttp.request("GET", f"{url}/health") as response:
                left = (await response.json())["connections"]
            memory = server.memory_info().rss / 2**20
            same = sum(a == b for a, b in zip(texts[::2], expected, strict=True))
            self.say(
                f"round {number}: {same} of {len(expected)} as from files, {left} connections "
                f"left, {server.num_fds()} open files, {memory:.0f} MiB"
            )


def main() -> None:
    checks = ("cuts", "exports", "times", "hotwords", "fusion", "hours", "clients")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("data", type=Path, help="a Kaldi data folder")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--word_times", type=Path)
    parser.add_argument("--hotwords", type=Path)
    parser.add_argument("--lm_file", type=Path)
    parser.add_argument("--weights", type=float, nargs="+", default=[0.0])
    args = parser.parse_args()
    for model in args.models:
        getattr(Bench(model, args), args.check)()


if __name__ == "__main__":
    main()
