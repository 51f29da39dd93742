from itertools import product

import pytest
import torch
import yaml
from espnet2.lm.seq_rnn_lm import SequentialRNNLM
from espnet2.lm.transformer_lm import TransformerLM
from hypothesis import given
from hypothesis import strategies as st
from tones import TOKENS, speak

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.errors import UserError
from espnet_chunkwise.search.hotwords import Hotwords

SAMPLES = speak("DO MI RE")[0]
MODELS = {
    "seq_rnn": (SequentialRNNLM, {"unit": 8, "nlayers": 2}),
    "transformer": (
        TransformerLM,
        {"embed_unit": 8, "att_unit": 8, "unit": 8, "layer": 2, "pos_enc": "sinusoidal"},
    ),
}


def scores(pack, **options):
    results = Speech2Text.from_pretrained(pack, nbest=8, **options)(SAMPLES)
    return {tuple(result.token_ids): result.hypothesis.score for result in results}


def earned(hotwords, labels):
    [state], bonus = hotwords.extend([None], [0], None)
    total = 0.0
    for label in labels:
        total += bonus[0, label - 1].item()
        [state], bonus = hotwords.extend([state], [label], None)
    return total + hotwords.at_end(state)


def test_a_hotword_earns_its_length_and_a_broken_one_nothing():
    for labels in product([1, 2, 3], repeat=6):
        occurrences = "".join(map(str, labels)).count("112")
        assert earned(Hotwords([[1, 1, 2]], 4, 0.5), labels) == 1.5 * occurrences


LABELS = st.lists(st.integers(1, 3), min_size=1, max_size=8)


@given(st.lists(LABELS.map(lambda labels: labels[:4]), min_size=1, max_size=4), LABELS)
def test_only_labels_inside_whole_phrases_earn(phrases, labels):
    covered = {
        start + offset
        for phrase in phrases
        for start in range(len(labels))
        if labels[start : start + len(phrase)] == phrase
        for offset in range(len(phrase))
    }
    assert earned(Hotwords(phrases, 4, 1.0), labels) == len(covered)


@pytest.mark.parametrize("beam_size", [1, 8])
def test_a_strong_hotword_wins(pack, beam_size):
    options = {"hotwords": ["fa"], "hotword_weight": 30.0, "beam_size": beam_size}
    assert "FA" in Speech2Text.from_pretrained(pack, **options)(SAMPLES)[0].text


def test_hotword_lists(pack, tmp_path):
    path = tmp_path / "hotwords"
    path.write_bytes("\ufeffdo mi\r\n\r\n".encode() + b"FA FA FA RE\r\n" * 100_000)
    plain, boosted = scores(pack), scores(pack, hotwords=path, hotword_weight=2.0)
    assert boosted[2, 4, 3] == pytest.approx(plain[2, 4, 3] + 4, abs=1e-2)
    path.write_text("DO\nZürich\n")
    with pytest.raises(UserError, match=r"hotwords:2: .* cannot spell `Zürich`"):
        scores(pack, hotwords=path)


def stored_lm(folder, name, tokens=TOKENS):
    torch.manual_seed(0)
    kind, conf = MODELS[name]
    model = kind(len(tokens), **conf).eval()
    torch.save({f"lm.{key}": value for key, value in model.state_dict().items()}, folder / "lm.pth")
    (folder / "config.yaml").write_text(
        yaml.safe_dump({"lm": name, "lm_conf": conf, "token_list": tokens})
    )
    return model, folder / "lm.pth"


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_fusion_adds_the_outer_model_and_subtracts_the_inner(pack, tmp_path, name):
    lm, path = stored_lm(tmp_path, name)
    plain, fused = scores(pack), scores(pack, lm_file=path, lm_weight=0.3, internal_lm_weight=0.2)
    model = Speech2Text.from_pretrained(pack).runtime.model
    shared = plain.keys() & fused.keys()
    assert len(shared) > 2
    for ids in shared:
        labels, steps = torch.tensor(ids), range(len(ids))
        outer = lm(torch.tensor([[len(TOKENS) - 1, *ids]]), None)[0][0].log_softmax(-1)[
            steps, labels
        ]
        hidden = model.joiner.from_encoder.bias + model.joiner.project(
            model.decoder(labels[None])[0]
        )
        inner = model.joiner.label_output(hidden.tanh()).log_softmax(-1)[steps, labels - 1]
        assert fused[ids] == pytest.approx(
            plain[ids] + (0.3 * outer - 0.2 * inner).sum().item(), abs=1e-2
        )


def test_weights_of_zero_change_nothing(pack, tmp_path):
    _, path = stored_lm(tmp_path, "seq_rnn")
    assert scores(pack, hotwords=["FA"], hotword_weight=0, lm_file=path, lm_weight=0) == scores(
        pack
    )


def test_a_language_model_for_other_tokens_is_refused(pack, tmp_path):
    with pytest.raises(UserError, match="token list"):
        scores(pack, lm_file=stored_lm(tmp_path, "seq_rnn", TOKENS[::-1])[1])
