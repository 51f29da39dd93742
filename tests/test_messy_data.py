import re

import numpy as np
import pytest
import soundfile
from recipes import make_recipe, run_stages
from tones import speak

from espnet_chunkwise.data.tables import read_table


@pytest.fixture(autouse=True)
def recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_recipe(tmp_path)


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def test_stage_1_lists_every_problem_of_every_set(tmp_path, capsys):
    audio = tmp_path / "data/train/audio"
    (audio / "train003.wav").unlink()
    (audio / "train004.wav").write_text("not audio")
    (audio / "train005.wav").write_bytes((audio / "train005.wav").read_bytes()[:3000])
    soundfile.write(cut := audio / "train006.wav", speak("DO RE MI FA")[0], 16000, format="FLAC")
    cut.write_bytes(cut.read_bytes()[:9000])
    append("data/train/text", "train001\nstranger RE\n")
    segments = "".join(f"dev00{n} dev00{n} 0 {9 if n == 2 else 0.3}\n" for n in range(8))
    append("data/dev/segments", segments.replace("dev005 0 0.3", "dev005 0.3 0"))
    (tmp_path / "data/test/text").unlink()
    problems = run_stages("--stop_stage", 1)
    for expected in (
        "9 problem",
        "train/text:62: the id train001 appears twice",
        "train/text:63: stranger is not in wav.scp",
        "train/wav.scp:4: train003: .*no such audio",
        "train/wav.scp:5: train004: .*not readable",
        "train/wav.scp:6: train005: .*cut short",
        "train/wav.scp:7: train006: .*cut short",
        "dev/segments:3: dev002: .*past the end",
        "dev/segments:6: dev005 needs",
        "test/text: no such file",
    ):
        assert re.search(expected, problems)
    warnings = capsys.readouterr().err
    assert "text:63: stranger is out of order" in warnings and "train001 (line 62)" in warnings


def test_a_messy_folder_gives_the_dump_of_a_clean_one(tmp_path):
    assert run_stages("--stop_stage", 3, "--dumpdir", "clean") is None
    folder = tmp_path / "data/test"
    (folder / "audio").rename(folder / "sön 音")
    for number, (rate, channels) in enumerate([(44100, 2), (8000, 1), (16000, 2)]):
        samples = speak(read_table(folder / "text")[f"test00{number}"], rate, 0.08 + 0.03 * number)[
            0
        ]
        soundfile.write(folder / f"sön 音/test00{number}.wav", np.c_[(samples,) * channels], rate)
    for name in ("wav.scp", "text", "utt2spk"):
        lines = (folder / name).read_text().replace("/audio/", "/sön 音/").splitlines()
        messy = [line.replace(" ", "\t ", 1) + " " for line in reversed(lines)]
        (folder / name).write_text("\ufeff" + "\r\n\r\n".join(messy), newline="")
    assert run_stages("--stop_stage", 3) is None

    clean, messy = (tmp_path / dump / "raw/test" for dump in ("clean", "dump"))
    for name in ("text", "utt2spk", "utt2num_samples"):
        assert (messy / name).read_bytes() == (clean / name).read_bytes()
    for paths in zip(*(read_table(f / "wav.scp").values() for f in (clean, messy)), strict=True):
        np.testing.assert_allclose(*(soundfile.read(path)[0] for path in paths), atol=0.02)
