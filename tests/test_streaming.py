import zipfile
from itertools import cycle

import numpy as np
import pytest
import soxr
import torch
import yaml
from tones import JOINER_CONFS, RATE, sentences, speak, tiny_model

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.errors import UserError
from espnet_chunkwise.streaming.runtime import TorchRuntime

SENTENCE = "DO MI RE FA FA DO"


@pytest.fixture(scope="module")
def speech2text(pack):
    return Speech2Text.from_pretrained(pack)


def streamed(stream, samples, sizes):
    partials, start = [], 0
    for size in cycle(sizes):
        if start >= len(samples):
            return partials, stream.finish()
        partials.append(stream.accept(samples[start : start + size]))
        start += size


@pytest.mark.parametrize("beam_size", [1, 8])
@pytest.mark.parametrize("name", JOINER_CONFS)
def test_any_cut_gives_the_result_of_masked_whole_utterance_decoding(overfit, name, beam_size):
    speech2text = Speech2Text.from_pretrained(overfit(name), beam_size=beam_size)
    samples, _ = speak("MI DO FA RE")
    frames, counts = speech2text.runtime.encode(torch.from_numpy(samples)[None], [len(samples)])
    expected = speech2text.search.decode(frames.encoded, counts)[0].nbest()[0]
    assert speech2text(samples)[0].token_ids == expected.yseq != []
    for sizes in ([1], [160], [1601], np.random.default_rng(0).integers(0, 9000, 50)):
        result = streamed(speech2text.stream(), samples, sizes)[1].nbest(1)[0]
        assert result.token_ids == expected.yseq
        assert result.hypothesis.score == pytest.approx(expected.score, abs=1e-3)


@pytest.mark.parametrize("rate", [8000, 44100, 48000])
def test_any_rate_stereo_and_16_bit(speech2text, rate):
    samples = soxr.resample(speak(SENTENCE)[0], RATE, rate)
    stereo = (np.stack([samples, samples], 1) * 32767).astype(np.int16)
    whole = speech2text(stereo, rate)[0]
    cut = streamed(speech2text.stream(rate), stereo, [1, 777, 5000])[1].nbest(1)[0]
    assert whole.text == cut.text == SENTENCE
    assert whole.hypothesis.score == pytest.approx(cut.hypothesis.score, abs=1e-3)


def test_the_caller_may_reuse_its_buffer(speech2text):
    samples, buffer, stream = speak(SENTENCE)[0], np.empty(400, np.float32), speech2text.stream()
    for buffer[:] in samples.reshape(-1, 400):
        stream.accept(buffer)
    assert stream.finish().text == SENTENCE


@pytest.mark.parametrize("offset", [-1, 0, 1])
def test_the_last_word_survives_an_end_at_a_chunk_boundary(speech2text, offset):
    samples, times = speak("DO RE MI FA")
    end = round(times.spans[-1, 1] * RATE)
    assert end % speech2text.runtime.grid.chunk_samples == 0
    assert speech2text(samples[: end + offset])[0].text == "DO RE MI FA"


@pytest.mark.parametrize("chunk_size", [5, None])
def test_tiny_clips_are_empty_and_leave_their_batch_alone(overfit, chunk_size):
    speech2text = Speech2Text.from_pretrained(overfit("chunkwise_aligner", chunk_size))
    first, second = speak("DO RE MI")[0], speak("RE")[0]
    batch = [first, *(first[3000 : 3000 + n] for n in (0, 1, 400, 800)), second]
    assert [t.text for t in speech2text.transcribe(batch)] == ["DO RE MI", "", "", "", "", "RE"]


def test_an_offline_model_refuses_streams_and_long_audio(overfit):
    speech2text = Speech2Text.from_pretrained(overfit("chunkwise_aligner", None))
    with pytest.raises(UserError, match="attends to the whole utterance"):
        speech2text.stream()
    with pytest.raises(UserError, match="at most 300 s"):
        speech2text(np.zeros(301 * RATE, np.float32))


def test_bad_samples_are_refused_and_the_stream_goes_on(speech2text):
    stream = speech2text.stream()
    for samples, cause in [
        ([np.nan], "NaN"),
        ([9000.0], "from -1 to 1"),
        (np.zeros(9, np.int32), "int16"),
        (np.zeros((2, 99)), "shape"),
    ]:
        with pytest.raises(UserError, match=cause):
            stream.accept(samples)
    stream.accept(speak("RE")[0])
    assert stream.finish().text == stream.finish().text == "RE"
    with pytest.raises(UserError, match="has finished"):
        stream.accept(np.zeros(1))


def untrained(token_type, **options):
    """A recogniser that emits a lot and changes its mind often."""
    model = tiny_model("chunkwise_aligner", seed=1)
    model.joiner.eoc_output.weight.data.zero_()
    model.joiner.eoc_output.bias.data.fill_(-3)
    model.joiner.from_predictor.weight.data *= 10
    if token_type == "char":
        model.vocabulary = Vocabulary(["<blank>", "<unk>", "<space>", *"abcd"], "char")
        model.joiner.label_output.bias.data[1] += 0.5
    return Speech2Text(TorchRuntime(model), **options)


@pytest.mark.parametrize("token_type", ["word", "char"])
def test_stable_text_never_changes_and_partials_stay_as_they_were(token_type):
    speech2text = untrained(
        token_type,
        max_segment=2.0,
        eoc_threshold=0.5 if token_type == "char" else None,
        hotword_weight=1.0 if token_type == "char" else 0.2,
        hotwords=["a b"] if token_type == "char" else ["DO RE MI FA DO RE"],
    )
    samples = speak(" ".join(sentences(9)))[0]
    partials, final = streamed(speech2text.stream(), samples, [3200])
    stream = speech2text.stream()
    texts = [stream.accept(samples[i : i + 3200]).text for i in range(0, len(samples), 3200)]
    assert [partial.text for partial in partials] == texts
    assert any(not final.text.startswith(text) for text in texts) and partials[-1].stable_text
    for partial in partials:
        stable = partial.stable_text.split()
        assert final.text.split()[: len(stable)] == stable
    assert final.stable_text == final.text == " ".join(word.word for word in final.words)


def test_streams_join_and_leave_a_batch(speech2text):
    texts = sentences(6, longest=8)
    audio = [speak(text)[0] for text in texts]
    streams = [speech2text.stream() for _ in texts]
    for tick in range(20):
        for row, stream in enumerate(streams):
            size = 2500 + 1900 * row
            piece = audio[row][max(tick - row, 0) * size : max(tick - row + 1, 0) * size]
            if len(piece):
                stream.feed(piece)
            elif tick >= row:
                stream.end()
        speech2text.advance(streams)
    assert [stream.result.text for stream in streams] == texts


def test_words_have_times_and_confidence(speech2text):
    samples, truth = speak("DO MI, RE FA FA, DO")
    [transcript] = speech2text.transcribe([samples])
    assert [segment.text for segment in transcript.segments] == ["DO MI", "RE FA FA", "DO"]
    assert np.abs(np.array([w.end for w in transcript.words]) - truth.spans[:, 1]).max() < 0.15
    assert all(w.start < w.end and 0.5 < w.confidence <= 1 for w in transcript.words)


def test_without_a_ctc_head_times_come_from_chunks(pack):
    speech2text = Speech2Text.from_pretrained(pack)
    speech2text.runtime.model.interctc = None
    samples, truth = speak(SENTENCE)
    ends = [word.end for word in speech2text.transcribe([samples])[0].words]
    assert np.abs(ends - truth.spans[:, 1]).max() < 0.2


def test_the_length_limit_cuts_speech_without_losing_a_word(pack):
    text = " ".join(sentences(20))
    samples, truth = speak(text)
    speech2text = Speech2Text.from_pretrained(pack, max_segment=2.0)
    final = streamed(speech2text.stream(), samples, [5000])[1]
    assert final.text == text and len(final.segments) >= 6
    assert final.segments[2].words == speech2text.transcribe([samples])[0].segments[2].words
    assert np.abs(np.array([w.end for w in final.words]) - truth.spans[:, 1]).max() < 0.15


@pytest.mark.parametrize("silence", [1.0, 29.0, 29.4])
def test_leading_silence_does_not_count_towards_the_length_limit(pack, silence):
    samples = np.concatenate([speak("", pause=silence)[0], speak(SENTENCE)[0]])
    [transcript] = Speech2Text.from_pretrained(pack).transcribe([samples])
    assert [segment.text for segment in transcript.segments] == [SENTENCE]


def test_nbest_is_ranked_and_spans_endpoints(pack):
    results = Speech2Text.from_pretrained(pack, nbest=5)(speak("DO MI, RE,")[0])
    scores = [result.hypothesis.score for result in results]
    assert results[0].text == "DO MI RE" and results[0].tokens == ["DO", "MI", "RE"]
    assert len({result.text for result in results}) == 5 and scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("minutes", [2, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.parametrize("clip", ["DO RE MI FA", ","], ids=["speech", "silence"])
def test_a_streams_state_does_not_grow(pack, clip, minutes):
    """A chunk's work is on this state alone. benchmarks/streaming.py times it."""
    stream, sizes = Speech2Text.from_pretrained(pack, max_segment=5.0).stream(), []
    samples, shapes = speak(clip)[0], set()
    while stream.duration < 60 * minutes:
        stream.accept(samples)
        segmenter = stream.segmenter
        sizes.append(sum(map(len, segmenter.ctc)) + len(segmenter.state.nbest()[0].labels))
        shapes.add(tuple(x.shape for x in (*stream.encoder_state, *segmenter.state.beams[:6])))
    assert max(sizes) < 170 and len(shapes) == 1


def test_wrong_weights_and_formats_are_refused(pack, tmp_path):
    def repacked(**changes):
        with zipfile.ZipFile(pack) as old, zipfile.ZipFile(tmp_path / "model.zip", "w") as new:
            new.writestr("model.pth", old.read("model.pth"))
            new.writestr(
                "config.yaml", yaml.safe_dump(yaml.safe_load(old.read("config.yaml")) | changes)
            )
        return tmp_path / "model.zip"

    with pytest.raises(UserError, match=r"missing: joiner\.query.*extra: joiner\.from_encoder"):
        Speech2Text.from_pretrained(repacked(joiner="chat", joiner_conf={"chunk_size": 5}))
    with pytest.raises(UserError, match="version 99 needs a newer"):
        Speech2Text.from_pretrained(repacked(chunkwise_format=99))
    (tmp_path / "model.zip").write_bytes(pack.read_bytes()[:9000])
    with pytest.raises(UserError, match="damaged"):
        Speech2Text.from_pretrained(tmp_path / "model.zip")


def test_a_hugging_face_name_fetches_its_pack(pack, monkeypatch):
    files = {("someone/tones", "model.zip"): str(pack)}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name: files[name])
    assert Speech2Text.from_pretrained("someone/tones")(speak("FA")[0])[0].text == "FA"
    with pytest.raises(UserError, match="no such model here"):
        Speech2Text.from_pretrained("someone/else")


@pytest.mark.parametrize("level", [0, 1], ids=["silent", "clipped"])
def test_silent_and_clipped_audio_leave_their_batch_alone(pack, level):
    speech2text, samples = Speech2Text.from_pretrained(pack), speak("DO MI")[0]
    odd, normal = speech2text.transcribe([level * (1000 * samples).clip(-1, 1), samples])
    assert normal.text == "DO MI" and np.isfinite(odd.nbest(1)[0].hypothesis.score)
    assert level or odd.text == ""
