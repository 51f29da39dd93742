"""CTC, hybrid CTC and the original Aligner on our encoder; our heads on ESPnet's encoders."""

import itertools

import numpy as np
import pytest
import torch
from conftest import OVERFIT_TEXTS
from tones import make_batch, model_of, overfitted, speak, tiny_config, tiny_model, write_pack

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.errors import UserError
from espnet_chunkwise.search.beams import Hypothesis, Label
from espnet_chunkwise.search.ctc import rescored
from espnet_chunkwise.streaming.runtime import TorchRuntime

SPOKEN = [speak(text)[0] for text in OVERFIT_TEXTS]


def texts(speech2text):
    return [transcript.text for transcript in speech2text.transcribe(SPOKEN)]


def test_a_ctc_model_recognises_and_streams(overfit):
    speech2text = Speech2Text.from_pretrained(overfit(None))
    assert texts(speech2text) == OVERFIT_TEXTS
    stream = speech2text.stream()
    for piece in np.array_split(SPOKEN[-1], 23):
        stream.accept(piece)
    assert [word.word for word in stream.finish().words] == ["RE", "FA", "FA"]
    with pytest.raises(UserError, match="best path"):
        Speech2Text.from_pretrained(overfit(None), hotwords=["DO"])


def test_rescoring_mixes_in_the_sum_over_ctc_paths():
    torch.manual_seed(0)
    log_probs, totals = torch.randn(4, 3).log_softmax(1), {}
    for path in itertools.product(range(3), repeat=4):
        labels = tuple(label for label, _ in itertools.groupby(path) if label)
        totals[labels] = totals.get(labels, 0) + log_probs[range(4), path].sum().exp().item()
    sequences = [(), (1,), (1, 1), (2, 1, 2), (1, 1, 1)]  # the last needs five frames
    given = [Hypothesis(-1.0, [Label(i, 0, 1.0) for i in ids]) for ids in sequences]
    found = rescored(given, log_probs, 0.25)
    expected = {ids: -0.75 + 0.25 * np.log(totals[ids]) for ids in sequences[:-1]}
    assert {tuple(h.yseq): h.score for h in found} == pytest.approx(expected)
    assert tuple(found[0].yseq) == max(expected, key=expected.get)


@pytest.mark.parametrize("joiner", ["chunkwise_aligner", "chat", "rnnt"])
def test_every_head_can_be_a_hybrid(overfit, joiner):
    plain, hybrid = (Speech2Text.from_pretrained(overfit(joiner), ctc_weight=w) for w in (0, 0.3))
    assert texts(hybrid) == OVERFIT_TEXTS
    assert hybrid(SPOKEN[0])[0].hypothesis.score != plain(SPOKEN[0])[0].hypothesis.score


def test_the_whole_utterance_aligner_learns(overfit):
    assert texts(Speech2Text.from_pretrained(overfit("aligner", None))) == OVERFIT_TEXTS


def test_the_whole_utterance_aligner_ends_with_its_own_frames():
    model = tiny_model("aligner", chunk_size=None).requires_grad_(False)
    model.joiner.eoc_output.bias.fill_(-9)
    speech2text, batch = Speech2Text(TorchRuntime(model), beam_size=2), [SPOKEN[4], SPOKEN[2]]
    for samples, together in zip(batch, speech2text.transcribe(batch), strict=True):
        ids = speech2text(samples)[0].token_ids
        assert ids == together.nbest(1)[0].token_ids
        assert len(ids) == model.grid.chunk_count(len(samples)) - 1


def espnet_config(joiner, encoder, **conf):
    sizes = {"output_size": 32, "attention_heads": 2, "linear_units": 32, "num_blocks": 2}
    return tiny_config(joiner) | {"encoder": encoder, "encoder_conf": sizes | conf}


@pytest.mark.slow
@pytest.mark.parametrize("joiner", ["chunkwise_aligner", "chat"])
def test_espnets_conformer_works_under_both_heads(joiner, tmp_path):
    config = espnet_config(joiner, "conformer", rel_pos_type="latest", cnn_module_kernel=5)
    pack = write_pack(tmp_path / "model.zip", overfitted(config, OVERFIT_TEXTS, 150), config)
    assert texts(Speech2Text.from_pretrained(pack)) == OVERFIT_TEXTS


@pytest.mark.parametrize(
    ("encoder", "input_layer", "frame_ms"),
    [
        ("conformer", "conv2d2", 20),
        ("conformer", "conv2d6", 60),
        ("conformer", "linear", 10),
        ("transformer", "conv2d8", 80),
        ("e_branchformer", "conv2d", 40),
    ],
)
def test_the_frame_rate_is_derived_and_the_batch_changes_nothing(encoder, input_layer, frame_ms):
    model = model_of(espnet_config("chunkwise_aligner", encoder, input_layer=input_layer))
    assert model.grid.frame_samples == 16 * frame_ms
    speech = torch.randn(2, 20000)
    together, counts = model.encode(speech, [20000, 7000])
    alone = model.encode(speech[1:, :7000], [7000])[0]
    assert together.top.size(1) == counts[0]
    torch.testing.assert_close(together.top[1, : counts[1]], alone.top[0], atol=1e-4, rtol=0)
    assert model.train()(**make_batch(model, OVERFIT_TEXTS[:2]))[0].isfinite()
