import pytest

from espnet_chunkwise.alignment.matching import match_transcript
from espnet_chunkwise.alignment.sources.textgrid import read_textgrid
from espnet_chunkwise.errors import UserError

THREE_WORDS = (3, ("JURASSIC", 2.939, 4.293))
MARY = (4, ("barrel", 1.064, 1.518))
EXPECTED = {
    "mfa_61-70968-0000": "no word tier",
    "mfa_cold_corpus3": (63, None),
    "mfa_mfa_michael": (3, ("aligner", 0.91, 1.359)),
    "mfa_michaelandsickmichael": "no word tier",
    "mfa_michaelandsickmichael_short_tg": "no word tier",
    "mfa_vietnamese": "no word tier",
    "polyglotdb_2speakers": "several speakers",
    "polyglotdb_maus_test": THREE_WORDS,
    "polyglotdb_mfa_test": THREE_WORDS,
    "polyglotdb_mfa_test_phones_speaker1_speaker2_yes": "several speakers",
    "praatio_bobby_phones_elan": "no word tier",
    "praatio_bobby_words_with_newlines_longfile": (4, ("LEDGER\nNoun", 0.741, 1.117)),
    "praatio_mary": MARY,
    "praatio_mary_longfile": MARY,
}


@pytest.mark.parametrize("name", EXPECTED)
def test_real_files_are_read_or_refused_with_the_cause(shared_data, name):
    path = shared_data / "textgrids" / f"{name}.TextGrid"
    if isinstance(EXPECTED[name], str):
        with pytest.raises(UserError, match=f"{name}.TextGrid: {EXPECTED[name]}"):
            read_textgrid(path)
        return
    (count, last), intervals = EXPECTED[name], read_textgrid(path).intervals()
    assert len(intervals) == count
    assert last is None or intervals[-1] == pytest.approx(last, abs=1e-3)


def test_choosing_a_speaker_or_a_tier(shared_data):
    folder = shared_data / "textgrids"
    path = folder / "polyglotdb_2speakers.TextGrid"
    assert read_textgrid(path, speaker="speaker1").words == ["a", "b"]
    assert read_textgrid(path, tier="Speaker 2's - word").words == ["a", "c"]
    with pytest.raises(UserError, match="whole phrases"):
        read_textgrid(folder / "mfa_vietnamese.TextGrid", tier="talker")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("layout", ["long", "short"])
def test_line_breaks_quotes_and_negative_zero(tmp_path, layout, encoding):
    fields = [
        *("xmin = -0", "xmax = 2", "tiers? <exists>", "size = 1", "item []:", "item [1]:"),
        *(
            'class = "IntervalTier"',
            'name = "words"',
            "xmin = -0",
            "xmax = 2",
            "intervals: size = 2",
        ),
        *("intervals [1]:", "xmin = -0", "xmax = 1", 'text = "œuf\nnoun"'),
        *("intervals [2]:", "xmin = 1", "xmax = 2", 'text = """dur"""'),
    ]
    if layout == "short":
        fields = [f.split(" = ")[-1].removeprefix("tiers? ") for f in fields if not f.endswith(":")]
    header = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    (tmp_path / "a.TextGrid").write_text(
        "\n".join(header + fields) + "\n", encoding, newline="\r\n"
    )
    times = read_textgrid(tmp_path / "a.TextGrid")
    assert times.words == ["œuf\nnoun", '"dur"']
    assert match_transcript("ŒUF DUR", times).intervals() == [("ŒUF", 0, 1), ("DUR", 1, 2)]
