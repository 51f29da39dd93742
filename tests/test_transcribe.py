import io
import json
import re
import signal
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
import soundfile
import soxr
import torch
from tones import RATE, sentences, speak, write_corpus

from espnet_chunkwise.data.audio import open_audio_file
from espnet_chunkwise.streaming.files import read_pieces

TEXT = "DO MI RE FA"
COMMAND = [sys.executable, "-c", "from espnet_chunkwise.cli.main import main; main()"]


def save(path, text=TEXT, rate=RATE, channels=1, **how):
    samples = soxr.resample(speak(text)[0], RATE, rate)
    soundfile.write(path, np.stack([samples] * channels, 1), rate, **how)
    return path


def test_every_container_and_rate(chunkwise, pack, tmp_path):
    files = [
        save(tmp_path / "a é.wav", rate=8000),
        save(tmp_path / "b.flac", rate=48000, channels=2),
        save(tmp_path / "c.ogg", rate=22050),
        save(tmp_path / "d.opus", rate=48000, format="OGG", subtype="OPUS"),
        save(tmp_path / "e.mp3", rate=44100, channels=2),
        save(tmp_path / "not a command |", format="WAV"),
    ]
    assert chunkwise("transcribe", pack, *files) == (f"{TEXT}\n" * 6, None)


def test_bad_files_are_named_and_the_rest_transcribed(chunkwise, pack, tmp_path):
    good, whole = save(tmp_path / "good.wav"), save(tmp_path / "cut.flac").read_bytes()
    (tmp_path / "cut.flac").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.wav").write_text("hello")
    soundfile.write(tmp_path / "nan.wav", np.full(9000, np.nan), RATE, subtype="FLOAT")
    (tmp_path / "cut.wav").write_bytes(good.read_bytes()[:9000])
    (tmp_path / "x.raw").write_bytes(bytes(9000))
    (tmp_path / "joined.mp3").write_bytes(
        save(tmp_path / "one.mp3", TEXT + " DO" * 20).read_bytes() * 2
    )
    names = ("cut.flac", "text.wav", "nan.wav", "none.wav", "cut.wav", "x.raw", "joined.mp3", "")
    bad = [tmp_path / name for name in names]
    out, error = chunkwise("transcribe", pack, good, *bad, good)
    assert out.split("\n") == [TEXT, *[""] * 8, TEXT, ""] and "8 of 10" in error
    assert all(f"error: {path}: " in chunkwise.stderr for path in bad)


def test_a_data_folder_gives_kaldi_text(chunkwise, pack, tmp_path):
    write_corpus(tmp_path / "set", sentences(5))
    assert chunkwise("transcribe", pack, tmp_path / "set")[0] == (tmp_path / "set/text").read_text()


def test_a_long_file_is_read_in_pieces(chunkwise, pack, tmp_path):
    text = ", ".join(sentences(45))
    out, _ = chunkwise("transcribe", pack, save(tmp_path / "long.flac", text, rate=8000))
    assert out == text.replace(",", "") + "\n"


def test_an_mp3_read_in_pieces_is_the_mp3_read_whole(tmp_path):
    soundfile.write(
        path := tmp_path / "a.mp3", np.random.default_rng(0).normal(0, 0.1, 200_000), 44100
    )
    whole = soundfile.read(path, dtype="float32")[0]
    pieces = read_pieces(open_audio_file(path), 30_000, len(whole), seconds=1)
    np.testing.assert_allclose(np.concatenate([*pieces]), whole[30_000:], atol=1e-6)


def test_formats(chunkwise, pack, tmp_path):
    audio = save(tmp_path / "my file.wav", "DO MI, RE")

    def output(kind, *more):
        return chunkwise("transcribe", pack, audio, "--format", kind, *more)[0]

    result = json.loads(output("json", "--nbest", 2))
    assert (result["id"], result["text"], len(result["nbest"])) == ("my file", "DO MI RE", 2)
    key, _, start, duration, word, _ = output("ctm").splitlines()[2].split()
    assert (key, word) == ("my_file", "RE")
    assert float(start) + float(duration) == pytest.approx(result["words"][2]["end"])
    cues = r"1\n00:00:00,\d{3} --> 00:00:00,\d{3}\nDO MI\n\n2\n00:00:0[23],\d{3} --> \S+\nRE\n\n"
    assert re.fullmatch(cues, output("srt"))
    assert re.fullmatch("WEBVTT\n\n" + cues.replace(",", r"\."), output("vtt"))
    output("srt", "--output_dir", tmp_path / "out")
    assert (tmp_path / "out/my file.srt").read_text() == output("srt")
    assert "need --output_dir" in chunkwise("transcribe", pack, audio, audio, "--format", "srt")[1]


@pytest.mark.parametrize("ending", ["end of file", "Ctrl-C"])
def test_standard_input_gives_results_while_it_is_open(pack, ending):
    command = [*COMMAND, "transcribe", pack, "-", "--format", "json", "--sample_rate", "8000"]
    audio = (soxr.resample(speak(TEXT, pause=0.15)[0], RATE, 8000) * 32767).astype("<i2").tobytes()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(audio)
        assert json.loads(process.stdout.readline())["type"] == "partial"
        process.stdin.close() if ending == "end of file" else process.send_signal(signal.SIGINT)
        final = json.loads(process.stdout.readlines()[-1])
    assert (final["type"], final["text"], process.returncode) == ("final", TEXT, 0)


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "transcribe" in result.stdout
    assert not re.search(r"\| +(torch|numpy|espnet2|aiohttp)\n", result.stderr)


def test_audio_past_the_limit_is_refused_from_its_header(chunkwise, overfit, tmp_path):
    soundfile.write(path := tmp_path / "long.wav", np.zeros(16), 16000)
    with path.open("r+b") as file:  # ten hours, as a sparse file
        file.seek(40)
        file.write((size := 10 * 3600 * 32000).to_bytes(4, "little"))
        file.truncate(44 + size)
    model = overfit("aligner", None)
    tracemalloc.start()
    error = chunkwise("transcribe", model, path)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error and "at most 300 s" in chunkwise.stderr and peak < 50e6


def test_a_pack_runs_no_code_and_writes_no_file(chunkwise, pack, tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"weight": Trap()}, weights := io.BytesIO())
    with zipfile.ZipFile(pack) as original:
        members = {name: original.read(name) for name in original.namelist()}
    code = f"!!python/object/apply:open ['{tmp_path}/touched', w]"
    soundfile.write(tmp_path / "a.wav", speak("DO")[0], 16000)
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir(tmp_path / "inner")
    for change in ({"model.pth": weights.getvalue()}, {"config.yaml": code}, {"../touched": "x"}):
        with zipfile.ZipFile("model.zip", "w") as archive:
            for name, content in (members | change).items():
                archive.writestr(name, content)
        output, error = chunkwise("transcribe", "model.zip", "../a.wav")
        assert output == "DO\n" if "../touched" in change else "damaged" in error
        assert not (tmp_path / "touched").exists()
