from itertools import pairwise

import numpy as np
import pytest
import soundfile
import torch
from conftest import OVERFIT_TEXTS
from hypothesis import given
from hypothesis import strategies as st
from tones import RATE, sentences, speak, write_corpus

from espnet_chunkwise.alignment.ctc_spans import label_frames
from espnet_chunkwise.alignment.matching import match_transcript
from espnet_chunkwise.alignment.sources import ctc
from espnet_chunkwise.alignment.sources.textgrid import write_textgrids
from espnet_chunkwise.alignment.word_times import WordTimes, read_stored, stored_source, write_ctm
from espnet_chunkwise.data.tables import read_table, write_table
from espnet_chunkwise.errors import UserError

MATCHES = {
    "lower case": ("GO HOME", [("go", 0.1, 0.3), ("home", 0.3, 0.8)], [0.1, 0.3, 0.3, 0.8]),
    "split clitic": (
        "ANNA'S HAT",
        [("anna", 0.1, 0.4), ("s", 0.4, 0.5), ("hat", 0.5, 0.9)],
        [0.1, 0.5, 0.5, 0.9],
    ),
    "unknown word": (
        "SEE ZORBLAT NOW",
        [("see", 0, 0.2), ("<unk>", 0.2, 0.9), ("now", 0.9, 1.2)],
        [0, 0.2, 0.2, 0.9, 0.9, 1.2],
    ),
    "glued": ("WE GO ON", [("wego", 0, 0.4), ("on", 0.4, 0.7)], [0, 0.2, 0.2, 0.4, 0.4, 0.7]),
    "punctuation and silence": (
        "Yes, sir.",
        [("", 0, 0.2), ("yes", 0.2, 0.5), ("sil", 0.5, 0.6), ("sir", 0.6, 1)],
        [0.2, 0.5, 0.6, 1],
    ),
    "glued at an apostrophe": (
        "THE DOGS' BOWL",
        [("the", 0, 1), ("dogs'bowl", 1, 3)],
        [0, 1, 1, 2, 2, 3],
    ),
    "unknown twice": (
        "XX YYY A",
        [("<unk>", 0, 1), ("spn", 1, 2), ("a", 2, 3)],
        [0, 1, 1, 2, 2, 3],
    ),
    "unknown with clitic": ("ZED'S A", [("<unk>", 0, 1), ("'s", 1, 2), ("a", 2, 3)], [0, 2, 2, 3]),
    "a noise": ("A B", [("a", 0, 1), ("[laughter]", 1, 2), ("b", 2, 3)], [0, 1, 2, 3]),
    "a word that looks like silence": (
        "SIL B",
        [("sil", 0, 1), ("sp", 1, 2), ("b", 2, 3)],
        [0, 1, 2, 3],
    ),
    "a noise beside an unknown word": (
        "ZORK B",
        [("<unk>", 0, 1), ("[SIL]", 1, 2), ("b", 2, 3)],
        [0, 1, 2, 3],
    ),
    "unknown Japanese": ("東京に", [("<unk>", 0, 2), ("に", 2, 3)], [0, 1, 1, 2, 2, 3]),
    "a lone dash": ("A - B", [("a", 0, 1), ("b", 2, 3)], [0, 1, 1, 1, 2, 3]),
    "Japanese": ("今日は", [("今日", 0, 2), ("は", 2, 3)], [0, 1, 1, 2, 2, 3]),
}


@pytest.mark.parametrize("case", MATCHES)
def test_words_are_matched_to_the_transcript(case):
    text, aligned, edges = MATCHES[case]
    times = match_transcript(text, WordTimes.from_intervals(aligned))
    assert "".join(times.words) == text.replace(" ", "")
    assert times.spans.ravel() == pytest.approx(edges)


@pytest.mark.parametrize(
    "words",
    [
        "three nine two",
        "go",
        "go home now",
        "home go",
        "<unk>",
        "",
        "go [noise]",
        "go <unk> <unk>",
        "gohome",
    ],
)
def test_other_words_are_refused(words):
    with pytest.raises(UserError, match="the alignment"):
        match_transcript("GO HOME", WordTimes.from_intervals((w, 0, 9) for w in words.split()))


@given(st.lists(st.text("abc", min_size=1, max_size=4), min_size=1, max_size=6), st.data())
def test_any_regrouping_of_the_letters_gives_the_same_times(words, data):
    spelled = "".join(words)
    cuts = sorted({0, len(spelled)} | data.draw(st.sets(st.integers(0, len(spelled)))))
    aligned = [(spelled[a:b], a / 10, b / 10) for a, b in pairwise(cuts)]
    times = match_transcript(" ".join(words).upper(), WordTimes.from_intervals(aligned))
    assert times.spans[:, 1] == pytest.approx(np.cumsum([len(word) for word in words]) / 10)


@pytest.fixture
def align(tmp_path, chunkwise):
    def run(source, origin, *more):
        output = tmp_path / "out.ctm"
        _, error = chunkwise(
            "align", tmp_path / "data", "--source", source, "--from", origin, "-o", output, *more
        )
        return error or read_stored(output)

    return run


def assert_same(found, expected, tolerance=1e-3):
    assert found.keys() == expected.keys(), found
    for key, times in expected.items():
        assert found[key].words == times.words
        np.testing.assert_allclose(found[key].spans, times.spans, atol=tolerance)


def test_ctm_as_users_save_it_and_textgrids_round_trip(align, tmp_path):
    truth = write_corpus(tmp_path / "data", sentences(5))
    lines = [
        f"{key}\tA {start:.3f}  {end - start:.3f} {word.lower()} 0.9"
        for key, times in truth.items()
        for word, start, end in times.intervals()
    ]
    (tmp_path / "in.ctm").write_bytes("\r\n".join(["\ufeff;; mine", "", *lines[::-1]]).encode())
    assert_same(align("ctm", tmp_path / "in.ctm", "--textgrids", tmp_path / "grids"), truth)
    assert_same(align("textgrid", tmp_path / "grids"), truth)
    assert stored_source(tmp_path / "out.ctm") == "textgrid"


def test_missing_textgrids_are_listed_and_limited(align, tmp_path, chunkwise):
    truth = write_corpus(tmp_path / "data", sentences(5))
    write_ctm(tmp_path / "in.ctm", truth.items(), "mfa")
    align("ctm", tmp_path / "in.ctm", "--textgrids", tmp_path / "grids")
    (tmp_path / "grids/data002.TextGrid").unlink()
    assert "more than 5 % failed" in align("textgrid", tmp_path / "grids")
    assert len(read_stored(tmp_path / "out.ctm")) == 5  # the earlier result stands
    assert len(align("textgrid", tmp_path / "grids", "--max_unaligned", 20)) == 4
    assert "aligned 4 of 5 utterances (80.00 %)" in chunkwise.stderr
    assert list(read_table(tmp_path / "out.ctm.unaligned")) == ["data002"]
    (tmp_path / "empty").mkdir()
    assert "holds no TextGrid files" in align(
        "textgrid", tmp_path / "empty", "--max_unaligned", 100
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("data000 1 100 200 do\ndata000 1 400 200 re", "times must be in seconds"),
        ("data000 1 0.1 0.5 do\ndata000 1 0.4 0.2 re", "`RE` overlaps"),
        ("data000 1 0,1 0,2 do", "in.ctm:1: expected"),
        ("data000 1 0.1 nan do", "in.ctm:1: expected"),
        ("data000 1 0.1 0.2 do\ndata000 1 0.4 0.2 mi", "data000: the alignment has `mi` where"),
        ("other 1 0.1 0.2 do", "data000: is not in"),
    ],
)
def test_a_ctm_that_cannot_be_right_is_refused(align, tmp_path, lines, message):
    write_corpus(tmp_path / "data", ["DO RE"])
    (tmp_path / "in.ctm").write_text(lines)
    assert message in align("ctm", tmp_path / "in.ctm", "--max_unaligned", 100)


@pytest.fixture
def recording(tmp_path):
    """A data folder of two segments in one piped recording, with its true times both ways."""
    samples, whole = speak("DO RE, MI FA")
    soundfile.write(tmp_path / "long.wav", samples, RATE)
    data = tmp_path / "data"
    write_table(data / "wav.scp", {"long": f"cat '{tmp_path}/long.wav' |"})
    write_table(data / "segments", {"a": "long 0 0.7", "b": "long 3.1 -1"})
    write_table(data / "text", {"a": "DO RE", "b": "MI FA"})
    return whole, {
        "a": whole.select(np.arange(2)),
        "b": whole.select(np.arange(2, 4)).shifted(-3.1),
    }


def test_alignments_by_recording(align, recording, tmp_path):
    whole, by_segment = recording
    write_ctm(tmp_path / "in.ctm", [("long", whole)], "ctm")
    with (tmp_path / "in.ctm").open("a") as file:
        file.write("long B 0.2 0.2 hello\n")
    assert_same(align("ctm", tmp_path / "in.ctm"), by_segment)
    write_textgrids(tmp_path / "grids", {"long": whole}, {})
    assert_same(align("textgrid", tmp_path / "grids"), by_segment)


def test_our_own_files_read_back_where_a_segment_is_named_as_its_recording(align, tmp_path):
    truth = write_corpus(tmp_path / "data", ["DO RE"])["data000"].shifted(-0.05)
    write_table(tmp_path / "data/segments", {"data000": "data000 0.05 -1"})
    (tmp_path / "in.ctm").write_text("data000 1 0.08 0.2 do\ndata000 1 0.36 0.2 re")
    assert_same(
        align("ctm", tmp_path / "in.ctm", "--textgrids", tmp_path / "g"), {"data000": truth}
    )
    (tmp_path / "out.ctm").rename(tmp_path / "in.ctm")
    assert_same(align("ctm", tmp_path / "in.ctm"), {"data000": truth})
    assert_same(align("textgrid", tmp_path / "g"), {"data000": truth})
    (tmp_path / "out.ctm").write_text("something else of the user's")
    assert "choose another name" in align("textgrid", tmp_path / "g")


def test_saving_mfas_model_never_replaces_a_dictionary(align, tmp_path):
    (tmp_path / "mine.dict").write_text("DO d o")
    assert "would overwrite" in align("mfa", "unused", "--save_model", tmp_path / "mine.zip")


def test_ctc_reads_segments_of_a_piped_recording(align, recording, pack, tmp_path):
    assert_same(align("ctc", pack), recording[1], tolerance=0.25)
    assert stored_source(tmp_path / "out.ctm") == "ctc_streaming"


def test_ctc_needs_a_blank_between_equal_labels():
    with pytest.raises(UserError, match="need 5 frames, but its audio has 4"):
        label_frames(torch.zeros(4, 3), [1, 1, 1], 0)
    path = torch.eye(3)[[0, 1, 1, 0, 1, 2, 0]]
    assert label_frames((path + 0.01).log(), [1, 1, 2], 0)[0].tolist() == [[1, 3], [4, 5], [5, 6]]


def test_ctc_lists_what_it_cannot_align(align, pack, tmp_path):
    write_corpus(tmp_path / "data", ["DO RE", "DO RE", "DO", "DO RE " * 8, "FA"])
    texts = read_table(tmp_path / "data/text")
    texts |= {"data001": "do re", "data002": "DO " * 12, "data003": "MI FA " * 8}
    write_table(tmp_path / "data/text", texts)
    (tmp_path / "data/audio/data004.wav").unlink()
    assert list(align("ctc", pack, "--max_unaligned", 90)) == ["data000"]
    reasons = read_table(tmp_path / "out.ctm.unaligned").values()
    causes = ("letter case", "need 23 frames", "does not fit the audio", "no such audio file")
    assert all(cause in reason for cause, reason in zip(causes, reasons, strict=True))


def test_an_interrupted_alignment_resumes(align, pack, tmp_path, monkeypatch):
    write_corpus(tmp_path / "data", OVERFIT_TEXTS)
    model, aligned, word_times = pack, [], ctc.word_times
    expected = align("ctc", model)

    def interrupted_once(emitter, text, *others):
        aligned.append(text)
        if len(aligned) == 3:
            raise KeyboardInterrupt
        return word_times(emitter, text, *others)

    monkeypatch.setattr(ctc, "word_times", interrupted_once)
    assert align("ctc", model) == 130
    assert_same(align("ctc", model), expected)
    assert len(aligned) == len(OVERFIT_TEXTS) + 1


def test_plot(chunkwise, tmp_path, pack):
    truth = write_corpus(tmp_path / "data", ["DO RE MI"])
    write_ctm(tmp_path / "in.ctm", truth.items(), "ctm")
    command = [
        "plot",
        tmp_path / "data",
        "data000",
        "--word_times",
        tmp_path / "in.ctm",
        "-o",
        tmp_path / "p.svg",
    ]
    assert chunkwise(*command, "--model", pack, "--delay_ms", 40)[1] is None
    drawing = (tmp_path / "p.svg").read_text()
    assert "200 ms chunks, 40 ms delay" in drawing and drawing.count("<!-- EOC -->") == 5
    command[2] = "nobody"
    assert "has no utterance nobody" in chunkwise(*command)[1]
