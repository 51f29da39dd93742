"""Time each way in on small and large inputs, with a trained model and start-up included."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import replace
from itertools import cycle, islice, pairwise
from pathlib import Path

import numpy as np

from espnet_chunkwise.data.audio import write_audio
from espnet_chunkwise.data.folder import load_audio, read_folder, write_folder

RATE = 16000
CHUNKWISE = f"{sys.prefix}/bin/chunkwise"
_STREAM = """
import soundfile, sys
from espnet_chunkwise import Speech2Text
stream = Speech2Text.from_pretrained(sys.argv[1]).stream()
for piece in soundfile.blocks(sys.argv[2], 1600, dtype="int16"):
    stream.accept(piece).open_segment
stream.finish().text
"""


def timed(name: str, *command: object) -> None:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    print(f"{name}: {time.perf_counter() - start:.1f} s", flush=True)


def time_uploads(model: Path, files: dict[str, Path]) -> None:
    command = [CHUNKWISE, "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[-1] + "/v1/audio/transcriptions"
            for name, path in files.items():
                head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
                body = head + path.read_bytes() + b"\r\n--x--\r\n"
                headers = {"Content-Type": "multipart/form-data; boundary=x"}
                start = time.perf_counter()
                urllib.request.urlopen(urllib.request.Request(url, body, headers)).close()
                print(f"upload to a running server, {name}: {time.perf_counter() - start:.2f} s")
        finally:
            server.terminate()


def time_stages(name: str, folder: Path, data: Path, training: Path) -> None:
    """The own-data recipe with 10 updates, so that all but the training shows."""
    subprocess.run([CHUNKWISE, "recipe", "own", folder], check=True, capture_output=True)
    for target, source in (("train", training), ("dev", data), ("test", data)):
        write_folder(folder / "data" / target, read_folder(source))
    command = [folder / "run.sh", "--token_type", "word", "--nj", "1", "--stop_stage", "11"]
    command += ["--asr_args", "--max_epoch 1 --num_iters_per_epoch 10"]
    marks = [("start-up", time.perf_counter())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            if stage := re.match(r"\S+ (stage \d+):", line):
                marks.append((stage[1], time.perf_counter()))
    assert process.returncode == 0
    steps = pairwise([*marks, ("", time.perf_counter())])
    print(f"recipe, {name}:", ", ".join(f"{a} {end - t:.1f} s" for (a, t), (_, end) in steps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path, help="a Kaldi data folder, which is repeated")
    args = parser.parse_args()
    utterances = read_folder(args.data)
    joined = np.concatenate(
        [x for _, x in load_audio(utterances, RATE, lambda _, why: sys.exit(why))]
    )
    with tempfile.TemporaryDirectory() as name:
        scratch, files, folders = Path(name), {}, {}
        for label, seconds in (("1 s", 1), ("1 hour", 3600)):
            files[label] = scratch / f"{seconds}.flac"
            write_audio(files[label], np.resize(joined, seconds * RATE), RATE)
            timed(f"transcribe, {label}", CHUNKWISE, "transcribe", args.model, files[label])
            timed(f"stream API, {label}", sys.executable, "-c", _STREAM, args.model, files[label])
        time_uploads(args.model, files)
        for count in (10, 10000):
            folders[count] = folder = scratch / f"{count}"
            folder.mkdir()
            copies = []
            for number, utterance in enumerate(islice(cycle(utterances), count)):
                (link := folder / f"{number}").symlink_to(Path(utterance.source).absolute())
                copies.append(replace(utterance, id=f"u{count}-{number:05}", source=str(link)))
            write_folder(folder, copies)
            timed(f"transcribe, {count} files", CHUNKWISE, "transcribe", args.model, folder)
            flags = ["--data_path_and_name_and_type", f"{folder}/wav.scp,speech,sound"]
            flags += ["--model_tag", args.model, "--output_dir", scratch / "out"]
            module = "espnet_chunkwise.bin.asr_inference"
            timed(f"asr_inference, {count} files", sys.executable, "-m", module, *flags)
            time_stages(f"{count} files", scratch / f"recipe{count}", folders[10], folder)


if __name__ == "__main__":
    main()
