import subprocess
import sys

import pytest
import torch
import torchaudio
from espnet2.asr.specaug.specaug import SpecAug
from tones import TOKENS, tiny_model
from torch.nn import functional as F

from espnet_chunkwise.build import build_model
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.encoder.features import LogMel

STREAMING = [
    {},
    {"subsampling": 8},
    {"left_context": 0},
    {"left_context": 7},
    {"left_context": 30, "cnn_module_kernel": 15},
    {"chunk_size": 10},
]


def test_features_match_torchaudio():
    samples = torch.randn(2, 4000)
    reference = torchaudio.transforms.MelSpectrogram(
        16000, 512, 400, 160, 20, n_mels=40, center=False
    )
    expected = (reference(F.pad(samples, (56, 56))) + 1e-8).log().mT
    torch.testing.assert_close(LogMel(n_mels=40)(samples), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("conf", STREAMING, ids=str)
def test_steps_agree_with_forward_from_the_waveform(conf):
    model = tiny_model(**conf)
    speech = torch.randn(2, 30001)
    whole, _ = model.encode(speech, [30001] * 2)
    context, block = model.context_samples, model.grid.block_samples
    padded = F.pad(speech, (context, model.grid.padded_samples(30001) - 30001))
    state, steps = model.encoder.initial_state(2), []
    for piece in padded.unfold(1, context + block, block).unbind(1):
        encoded, state = model.step(piece, state)
        steps.append(encoded)
    for parts, expected in zip(zip(*steps, strict=True), whole, strict=True):
        torch.testing.assert_close(torch.cat(parts, 1), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("left_context", [0, 5, 7])
def test_block_attention_equals_dense_attention_under_a_mask(left_context):
    model = tiny_model(left_context=left_context)
    attention, seen = model.encoder.blocks[0].attention, {}
    attention.register_forward_hook(lambda _, given, made: seen.update(x=given[0], y=made[0]))
    model.encode(torch.randn(1, 16000), [16000])

    frames = attention.norm(seen["x"][0])
    position = torch.arange(len(frames))
    turns = torch.polar(torch.ones(1), position[:, None] * 10000 ** (-torch.arange(8) / 8))
    halves = attention.query_key(frames).view(-1, 2, 2, 2, 8).permute(3, 1, 2, 0, 4)
    query, key = torch.complex(*halves) * turns
    start = (position // 5 * 5)[:, None]
    allowed = (position >= start - left_context) & (position < start + 5)
    weights = ((query @ key.conj().mT).real / 4).masked_fill(~allowed, -torch.inf).softmax(-1)
    mixed = weights @ attention.value(frames).view(-1, 2, 16).transpose(0, 1)
    expected = attention.output(mixed.transpose(0, 1).flatten(1))
    torch.testing.assert_close(seen["y"][0], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("conf", [{}, {"chunk_size": None}, {"chunk_size": None, "subsampling": 8}])
def test_padding_and_the_rest_of_the_batch_change_nothing(conf):
    model, lengths = tiny_model(**conf), [20000, 7001, 1]
    speech = torch.randn(3, 40000)
    together, counts = model.encode(speech, lengths)
    for row, length in enumerate(lengths):
        alone, _ = model.encode(speech[row, None, :length], [length])
        torch.testing.assert_close(
            together.top[row, : counts[row]], alone.top[0], atol=1e-4, rtol=0
        )


def test_a_stream_days_old_computes_as_a_young_one():
    model = tiny_model()
    samples = torch.randn(1, model.context_samples + model.grid.block_samples)
    outputs = []
    for age in (100, 10_000_000):
        state = model.encoder.initial_state(1)._replace(position=torch.tensor([age]))
        outputs.append(model.step(samples, model.step(samples, state)[1])[0].top)
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=0)


def test_the_default_model_has_the_papers_size():
    tokens = TOKENS + [str(n) for n in range(1000 - len(TOKENS))]
    with torch.device("meta"):
        model = build_model({}, Vocabulary(tokens, "word"))
    assert 105e6 < sum(weight.numel() for weight in model.parameters()) < 115e6


def test_recognition_does_not_import_espnets_tasks(pack):
    code = (
        "import sys, numpy; from espnet_chunkwise import Speech2Text;"
        "Speech2Text.from_pretrained(sys.argv[1])(numpy.zeros(9000));"
        "print([name for name in sys.modules if name.startswith('espnet2.tasks')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, pack], text=True) == "[]\n"


@pytest.mark.parametrize("conf", [*STREAMING[1:5], {"chunk_size": None}], ids=str)
def test_the_training_paths_compute_what_the_plain_ones_do(conf, monkeypatch):
    model, speech = tiny_model(linear_units=1024, **conf), torch.randn(2, 20000)
    with torch.no_grad():
        expected = model.encode(speech, [20000, 9000])[0].top

    def gradients():
        found = model.encode(speech, [20000, 9000])[0].top
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
        return torch.autograd.grad(found[..., 0].sum(), list(model.encoder.parameters()))

    recomputed = gradients()
    monkeypatch.setattr("espnet_chunkwise.encoder.block._LEAST_TO_RECOMPUTE", 9999)
    torch.testing.assert_close(recomputed, gradients())


@pytest.mark.parametrize("subsampling", [2, 4, 8])
def test_a_time_warp_keeps_every_frame_of_a_ragged_batch(subsampling):
    model = tiny_model("chat", subsampling=subsampling).train()
    speech, lengths = torch.randn(2, 16000), [16000, 9000]
    plain, _ = model.encode(speech, lengths)
    model.augment_features = SpecAug(apply_freq_mask=False, apply_time_mask=False)
    warped, _ = model.encode(speech, lengths)
    assert warped.top.shape == plain.top.shape and not warped.top.allclose(plain.top)
