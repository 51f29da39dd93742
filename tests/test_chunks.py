from itertools import combinations_with_replacement

import numpy as np
import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from espnet_chunkwise.alignment.chunks import ChunkGrid
from espnet_chunkwise.alignment.token_times import token_times
from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.vocabulary import Vocabulary, train_pieces
from espnet_chunkwise.errors import UserError
from espnet_chunkwise.training.report import ChunkReport
from espnet_chunkwise.training.targets import TargetRule


def grid(chunk_frames, delay_ms=0):
    return ChunkGrid(
        sample_rate=16000,
        frame_samples=640,
        chunk_frames=chunk_frames,
        block_frames=chunk_frames,
        delay_samples=16 * delay_ms,
    )


@pytest.mark.parametrize(
    ("frames", "delay_ms", "seconds", "times", "chunks", "eoc_slots"),
    [
        (15, 0, 2.0, [0.3, 0.55, 1.45], [0, 0, 2], [2, 0, 1, 0]),
        (15, 320, 2.0, [0.3, 0.55, 1.45], [1, 1, 2], [0, 2, 1, 0]),
        (15, 320, 2.4, [0.28, 1.48], [1, 3], [0, 1, 0, 1, 0]),
        (15, 320, 1.2, [0.5, 1.15], [1, 2], [0, 1, 1]),
        (
            4,
            0,
            0.64,
            [0.01, 0.02, 0.03, 0.04, 0.05, 0.17, 0.18, 0.5],
            [0, 0, 0, 1, 1, 1, 2, 3],
            [3, 3, 1, 1],
        ),
        (4, 0, 0.32, [0.2, 0.25, 0.28, 0.3, 0.32], [0, 0, 1, 1, 1], [2, 3]),
        (15, 320, 1.0, [], [], [0, 0, 0]),
    ],
    ids=["plain", "delay", "on a boundary", "past the end", "overflow", "moves back", "no labels"],
)
def test_worked_examples(frames, delay_ms, seconds, times, chunks, eoc_slots):
    chunking, samples = grid(frames, delay_ms), round(seconds * 16000)
    found = chunking.assign(np.array(times), samples)
    assert found.tolist() == chunks
    assert np.bincount(found, minlength=chunking.chunk_count(samples)).tolist() == eoc_slots


@given(st.lists(st.integers(0, 479), max_size=8).map(sorted))
def test_assignment_is_the_earliest_that_is_never_needlessly_early(milliseconds):
    wanted = [time // 120 for time in milliseconds]
    valid = [
        chunks
        for chunks in combinations_with_replacement(range(4), len(wanted))
        if max(map(chunks.count, range(4))) <= 2
    ]
    best = min(valid, key=lambda c: (sum(max(w - x, 0) for w, x in zip(wanted, c, strict=True)), c))
    assert tuple(grid(3).assign(np.array(milliseconds) / 1000, 480 * 16)) == best


def test_too_few_slots_is_reported():
    with pytest.raises(UserError, match="4 labels do not fit in the 3 slots"):
        grid(4).assign(np.zeros(4), 100)


def vocabulary(kind):
    return Vocabulary(["<blank>", "<unk>"], kind)


@pytest.mark.parametrize(
    ("kind", "label_time", "expected"),
    [
        ("word", "word_end", [2, 7]),
        ("word", "word_start", [0, 3]),
        ("char", "word_end", [2, 2, 7, 7, 7, 7, 7]),
        ("char", "spread", [1, 2, 4, 4, 5, 6, 7]),
    ],
)
def test_token_times(kind, label_time, expected):
    times = WordTimes.from_intervals([("GO", 0, 2), ("HOME", 3, 7)])
    assert token_times("GO HOME", times, vocabulary(kind), label_time).tolist() == expected


def test_japanese_has_a_time_for_each_character():
    times = WordTimes.from_intervals([("今", 0, 1), ("日", 1, 2), ("OK", 2, 4)])
    assert token_times("今日OK", times, vocabulary("char"), "spread").tolist() == [1, 2, 3, 4]
    assert token_times("今日OK", times, vocabulary("word"), "word_end").tolist() == [4]


def test_word_pieces_take_their_own_words_times():
    model = train_pieces(["HOME GO HOMES GOES SOME"] * 9, 12, "bpe")
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    times = WordTimes.from_intervals([("GOES", 0, 1), ("HOME", 2, 3)])
    found = token_times("GOES HOME", times, Vocabulary.of_pieces(model), "word_end")
    assert found.tolist() == [1] * len(pieces.encode("GOES")) + [3] * len(pieces.encode("HOME"))
    assert len(found) == len(pieces.encode("GOES HOME")) > 2


def test_report_counts_overflow_and_refuses_what_cannot_keep_up():
    texts = {"a": "ABCDEFGH", "b": "X", "c": "Y"}
    times = {
        "a": WordTimes.from_intervals([("ABCDEFGH", 0, 0.05)]),
        "c": WordTimes.from_intervals([("Z", 0, 0.05)]),
    }
    report = ChunkReport(TargetRule(vocabulary("char"), grid(3), "word_end", lambda n: n // 3 * 2))
    left_out = report.add(texts, times, dict.fromkeys(texts, 16000))
    assert "no word times" in left_out["b"] and "other words" in left_out["c"]
    assert (report.labels, report.moved, report.moved_far) == (8, 6, 4)
    with pytest.raises(UserError, match=r"cannot keep up.*joiner_conf\.chunk_size"):
        report.check()
