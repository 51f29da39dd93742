import json

import pytest

from espnet_chunkwise.evaluation import scoring

CASES = {
    "plain": ("word", "u1 A B C\nu2 D E\n", "u1 A X C\nu2 D E F\n", 2, 5),
    "another order": ("word", "u1 A B C\nu2 D E\n", "u2 D E\nu1 A B C\n", 0, 5),
    "an empty hypothesis": ("word", "u1 A B C\nu2 D E\n", "u1\nu2 D E\n", 3, 5),
    "a missing hypothesis": ("word", "u1 A B C\nu2 D E\n", "u1 A B C\n", 2, 5),
    "an empty reference": ("word", "u1\nu2 D E\n", "u1 A\nu2 D E\n", 1, 2),
    "sclite's syntax": ("word", "u1 M^{ME} AND/OR (UM) @\n", "u1 M^{ME} AND/OR UM @\n", 1, 4),
    "more of it": ("word", "u1 ;; ** A;B - TH- <x> %40\n", "u1 ;; ** A;C - THE <x> @\n", 3, 7),
    "French": ("word", "u1 A^{B} (UH) œuf l’eau\n", "u1 A^{B} ŒUF l’eau\n", 1, 4),
    "Japanese": ("char", "u1 今日は晴れ\n", "u1 今日は雨\n", 2, 5),
    "a space is a character": ("char", "u1 AB  C\n", "u1 ABC\n", 1, 4),
    "saved on Windows": ("word", "\ufeffu1\tA B\r\n\r\nu2 C\r\n", "u1 A B\nu2 C\n", 0, 3),
    "letter case": ("word", "u1 ÜBER ALL\n", "u1 über all\n", 0, 2),
    "odd ids": ("word", "a A\nA B\nx(1) C\n", "a A\nA X\nx(1) C\n", 1, 3),
}


@pytest.fixture(params=["sclite", "jiwer"])
def score(request, tmp_path, monkeypatch, chunkwise):
    if request.param == "jiwer":
        monkeypatch.setattr(scoring, "find_sclite", lambda: None)
    elif not scoring.find_sclite():
        pytest.skip("sclite is not installed")

    def run(reference, hypothesis, unit="word", encoding="utf-8"):
        (tmp_path / "ref").write_bytes(reference.encode(encoding))
        (tmp_path / "hyp").write_bytes(hypothesis.encode(encoding))
        out, error = chunkwise(
            "score", tmp_path / "ref", tmp_path / "hyp", "--unit", unit, "--json"
        )
        assert error or json.loads(out)["scorer"] == request.param
        return error or json.loads(out)

    return run


@pytest.mark.parametrize("case", CASES)
def test_counts(score, case):
    unit, reference, hypothesis, errors, length = CASES[case]
    result = score(reference, hypothesis, unit)
    assert (result["errors"], result["reference_length"]) == (errors, length)


def test_a_missing_hypothesis_is_named(score, chunkwise):
    score("u1 A\nu2 B\n", "u1 A\n")
    assert "counted as deleted: u2" in chunkwise.stderr


def test_bad_files_are_refused(score):
    assert "ref:2: the id u1 appears twice" in score("u1 A\nu1 B\n", "u1 A\n")
    assert "no reference" in score("u1 A\n", "u1 A\nu9 B\n")
    assert "not UTF-8" in score("u1 A\n", "u1 A\n", encoding="utf-16")
