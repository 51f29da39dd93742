"""Each recipe's stage 1, on a small folder in its corpus's layout."""

import os
import subprocess
import tarfile

import numpy as np
import pytest
import soundfile

from espnet_chunkwise.corpora import csj, librispeech, own
from espnet_chunkwise.data.folder import Utterance, read_folder
from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.errors import UserError


def sound(path, seconds=0.3):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.zeros(round(16000 * seconds)), 16000)


def tsv(path, *rows, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding)


@pytest.fixture
def stage_1(tmp_path, chunkwise):
    def run(name, *options, **corpora):
        assert chunkwise("recipe", name, tmp_path / "recipe")[1] is None
        environment = os.environ | {key: str(path) for key, path in corpora.items()}
        command = [tmp_path / "recipe/run.sh", *options, "--stop_stage", "1"]
        subprocess.run(command, env=environment, check=True)
        return lambda name: read_table(tmp_path / "recipe/data" / name)

    return run


def librispeech_part(root, part, speakers):
    for speaker in speakers:
        chapter = root / "LibriSpeech" / part / str(speaker) / "1"
        sound(chapter / f"{speaker}-1-0000.flac")
        (chapter / f"{speaker}-1.trans.txt").write_text(f"{speaker}-1-0000 IT'S {part.upper()}\n")


@pytest.mark.parametrize(("hours", "count"), [("960", 3), ("100", 1)])
def test_librispeech(stage_1, tmp_path, hours, count):
    parts = [f"{kind}-{quality}" for kind in ("dev", "test") for quality in ("clean", "other")]
    parts += ["train-clean-100", "train-clean-360", "train-other-500"][:count]
    for speaker, part in enumerate(parts):
        librispeech_part(tmp_path, part, [speaker])
    table = stage_1("librispeech", "--hours", hours, LIBRISPEECH=tmp_path)
    assert len(table(f"train_{hours}/text")) == count and len(table("dev/text")) == 2
    assert table("test_other/text") == {"3-1-0000": "IT'S TEST-OTHER"}


def test_mini_librispeech_downloads_and_holds_out_speakers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for resource, part, speakers in ((31, "train-clean-5", range(28)), (12, "test-clean", [99])):
        librispeech_part(tmp_path / part, part, speakers)
        (tmp_path / str(resource)).mkdir()
        with tarfile.open(tmp_path / f"{resource}/{part}.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / part / "LibriSpeech", "LibriSpeech")
    librispeech.prepare("downloads", "mini", tmp_path / "data", tmp_path.as_uri())
    sizes = [len(read_folder(tmp_path / "data" / name)) for name in ("train", "dev", "test_clean")]
    assert sizes == [26, 2, 1]


def test_csj(stage_1, tmp_path):
    def talk(name, *words):
        rows = [["1", "1", name, time, "", f"(F {w})", "", "", "", w, "ア"] for time, w in words]
        tsv(tmp_path / f"csj/MORPH/SDB/core/{name}.sdb", *rows, encoding="cp932")
        for channel in ("-L", "-R") if name.startswith("D") else [""]:
            sound(tmp_path / f"csj/WAV/core/{name}{channel}.wav", 5)

    first, second = "0001 00000.300-00001.100 L:-001-001", "0002 00001.300-00002.000 L:-001-001"
    masked, last = "0003 00002.100-00002.400 L:-001-001", "0004 00002.500-00003.000 L:-001-001"
    talk("A01M0097", (first, "えー"), (first, "今日"), (second, "は"), (masked, "××"), (last, "雨"))
    for name in ("A01F0001", "S00F0019", "S05M0613"):
        talk(name, (first, "はい"))
    for name in ("D01F0002", "D01F0003"):
        talk(name, (first, "左"), (second.replace("L", "R"), "右"), (last, "<雑音>"))
    table = stage_1("csj", CSJ=tmp_path / "csj")
    assert table("eval1/text") == {"A01M0097_0000300": "えー今日は", "A01M0097_0002500": "雨"}
    assert table("eval1/segments")["A01M0097_0000300"] == "A01M0097 0.3 2.0"
    assert list(table("train/text").values()) == list(table("dev/text").values()) == ["左", "右"]
    assert [key[-2:] for key in table("train/wav.scp")] == ["-L", "-R"]
    assert len(table("left_out")) == 4 and len(set(" ".join(csj.TALKS.values()).split())) == 36


def test_common_voice_with_voxpopuli_and_mls(stage_1, tmp_path):
    for name in ("train", "dev", "test"):
        sound(tmp_path / f"de/clips/{name}.mp3")
        rows = [["a", f"{name}.mp3", '"Geht’s gut, Jörg?', "2"], ["b", f"no{name}.mp3", "Ja.", ""]]
        tsv(tmp_path / f"de/{name}.tsv", ["client_id", "path", "sentence", "up_votes"], *rows)
    key = "20180314-0900-PLENARY-de_20180314-13:43:26_1"
    sound(tmp_path / f"vox/2018/{key}.ogg")
    header = ["id", "raw_text", "normalized_text", "speaker_id", "split", "gender"]
    tsv(tmp_path / "vox/asr_test.tsv", header, [key, "", "herr präsident!", "", "test", "male"])
    sound(tmp_path / "mls/test/audio/7/8/7_8_000000.flac")
    tsv(tmp_path / "mls/test/transcripts.txt", ["7_8_000000", "daß es regnet"])
    places = {"COMMONVOICE": "de", "VOXPOPULI": "vox", "MLS": "mls"}
    table = stage_1("commonvoice", **{name: tmp_path / path for name, path in places.items()})
    assert table("train/text") == {"train": "geht's gut jörg"}
    assert table("test_voxpopuli/text") == {key: "herr präsident"}
    assert table("test_mls/text") == {"7_8_000000": "daß es regnet"}
    assert list(table("left_out")) == ["nodev", "notest", "notrain"]


def test_covost_2(stage_1, tmp_path):
    splits = ["train", "train_covost", "dev", "dev_covost", "test", "test"]
    for number in range(6):
        sound(tmp_path / f"en/clips/c{number}.mp3")
    clips = [["s", f"c{number}.mp3", "Hello."] for number in range(5)]
    tsv(tmp_path / "en/validated.tsv", ["client_id", "path", "sentence"], *clips)
    rows = [[f"c{number}.mp3", '\\"你好\\"。', split] for number, split in enumerate(splits)]
    tsv(tmp_path / "en/covost_v2.en_zh-CN.tsv", ["path", "translation", "split"], *rows)
    table = stage_1("covost2", "--target", "zh-CN", COVOST2=tmp_path / "en")
    assert table("train_zh-CN/text") == {"c0": '"你好"。', "c1": '"你好"。'}
    assert (list(table("dev_zh-CN/text")), list(table("left_out"))) == (["c2"], ["c5"])


def test_a_table_is_split_by_speaker(stage_1, tmp_path):
    rows = [[f"my audio/{n}.wav", f"$(word) {n}", f"s {n % 10}"] for n in range(30)]
    for path, _, _ in rows:
        sound(tmp_path / path)
    tsv(tmp_path / "all.tsv", ["audio", "text", "speaker"], *rows)
    table = stage_1("own", "--corpus", tmp_path / "all.tsv")
    speakers = [set(table(f"{name}/utt2spk").values()) for name in own.SETS]
    assert list(map(len, speakers)) == [8, 1, 1] and len(set.union(*speakers)) == 10
    texts = {key: text for name in own.SETS for key, text in table(f"{name}/text").items()}
    assert texts == {f"my_audio/{n}": f"$(word) {n}" for n in range(30)}


@pytest.mark.parametrize(
    "content",
    [
        'audio,text\na.wav,"one, ""two"""\n',
        '\ufeffPath; Sentence ;\r\n\r\na.wav; "one, ""two""";\r\n;;\r\n',
        'audio\ttext\na.wav\tone, "two"\n',
        'audio\ttext\na.wav\t"one, ""two"""\n',
        '"id"\t"text"\n"a"\t"one,\n""two"""\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    sound(tmp_path / "a.wav")
    (tmp_path / "table").write_text(content, newline="")
    [utterance] = own.read_corpus_table(tmp_path / "table")[""]
    assert (utterance.id, utterance.text) == ("a", 'one, "two"')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("audio,text\na.wav,one, two\n", "table:2: has 3 cells"),
        ("audio,words\na.wav,one\n", "no column is called text"),
        (
            "audio,text\na.wav,x\nb.wav,y\na.wav,z\n",
            r"(?s)table:3: .*b.wav.*table:4: a is on line 2",
        ),
        ("audio,text,set\na.wav,x,eval\n", "the set is `eval`"),
        ("audio;text;start;end\na.wav;x;0,1;0,2\n", "such as 1.25"),
        ('audio,text\na.wav,"open\nb.wav,x\n', "broken quoting"),
    ],
)
def test_a_faulty_table_is_named(tmp_path, content, message):
    sound(tmp_path / "a.wav")
    (tmp_path / "table").write_text(content)
    with pytest.raises(UserError, match=message):
        own.read_corpus_table(tmp_path / "table")


def test_an_id_names_one_file_and_never_a_dumps(tmp_path):
    for path in ("audio/1.wav", "mine/dump/raw/test/data/0/1.flac"):
        sound(tmp_path / path)
    (tmp_path / "mine/dump/raw/test/.stamp").touch()
    tsv(tmp_path / "table", ["id", "text"], ["1", "one"])
    assert own.read_corpus_table(tmp_path / "table")[""][0].source == f"{tmp_path}/audio/1.wav"
    sound(tmp_path / "noisy/1.wav")
    with pytest.raises(UserError, match="1 could be"):
        own.read_corpus_table(tmp_path / "table")


@pytest.mark.parametrize("large", [[400, 300, 300], [500, 480], [1000], [100] * 3])
def test_large_speakers_do_not_empty_the_training_set(large):
    sizes = enumerate([*large, *[5] * 9])
    everyone = [
        Utterance(id=f"{s}-{n}", source="", speaker=str(s)) for s, k in sizes for n in range(k)
    ]
    sets = own.hold_out(everyone, ["dev", "test"])
    assert all(0.1 <= len(sets[name]) / len(everyone) <= 0.3 for name in ("dev", "test"))
