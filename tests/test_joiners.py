from itertools import combinations_with_replacement

import pytest
import torch
from conftest import OVERFIT_TEXTS
from tones import JOINER_CONFS, make_batch, speak, tiny_model
from torchaudio.functional import rnnt_loss

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.joiners import JOINERS
from espnet_chunkwise.joiners.base import Targets

LABELS = torch.tensor([[1, 3, 3, 2], [4, 1, 0, 0], [0, 0, 0, 0]])
LABEL_COUNTS = torch.tensor([4, 2, 0])


def setup(name, chunks):
    torch.manual_seed(0)
    joiner = JOINERS[name](6, 8, 5, **JOINER_CONFS[name]).double()
    encoded = torch.randn(
        3, chunks * joiner.chunk_frames, 6, dtype=torch.double, requires_grad=True
    )
    predicted = torch.randn(3, 5, 8, dtype=torch.double, requires_grad=True)
    return joiner, encoded, predicted, torch.tensor([chunks, chunks - 1, 2])


def path_score(joiner, encoded, predicted, labels, label_chunks, chunk_count):
    """Walk one path with the search's own `step`."""
    chunks, projected = joiner.prepare(encoded[None]), joiner.project(predicted[None])
    total, done = 0, 0
    for chunk in range(chunk_count):
        for slot in range(label_chunks.count(chunk) + 1):
            advance, label_scores = joiner.step(chunks[:, chunk], slot, projected[:, done, None])
            if slot == label_chunks.count(chunk):
                total += advance[0, 0]
            else:
                total += label_scores()[0, 0, labels[done] - 1]
                done += 1
    return total


@pytest.mark.parametrize("name", JOINER_CONFS)
def test_a_step_is_a_distribution(name):
    joiner, encoded, predicted, _ = setup(name, 3)
    advance, labels = joiner.step(joiner.prepare(encoded)[:, 1], 0, joiner.project(predicted))
    assert torch.allclose(advance.exp() + labels().exp().sum(-1), torch.ones(1).double())


@pytest.mark.parametrize("name", ["chat", "rnnt"])
def test_lattice_loss_is_the_sum_over_all_paths(name):
    joiner, encoded, predicted, chunk_counts = setup(name, 3)
    losses = joiner.loss(encoded, predicted, Targets(LABELS, LABEL_COUNTS, chunk_counts))
    for row, (count, chunks) in enumerate(zip(LABEL_COUNTS, chunk_counts, strict=True)):
        scores = [
            path_score(joiner, encoded[row], predicted[row], LABELS[row], path, chunks)
            for path in combinations_with_replacement(range(chunks), int(count))
        ]
        torch.testing.assert_close(losses[row], -torch.stack(scores).logsumexp(0))


@pytest.mark.parametrize("chunks", [3, 12])
@pytest.mark.parametrize("name", ["chat", "rnnt"])
def test_lattice_loss_and_gradients_match_torchaudio(name, chunks):
    joiner, encoded, predicted, chunk_counts = setup(name, chunks)
    ours = joiner.loss(encoded, predicted, Targets(LABELS, LABEL_COUNTS, chunk_counts))
    logits = joiner.logits(joiner.prepare(encoded), joiner.project(predicted)).float()
    theirs = rnnt_loss(logits, LABELS.int(), chunk_counts.int(), LABEL_COUNTS.int(), 0, -1, "none")
    torch.testing.assert_close(ours.float(), theirs)
    gradients = [torch.autograd.grad(loss.sum(), (encoded, predicted)) for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


def test_aligner_loss_is_its_one_path_in_u_plus_n_evaluations():
    joiner, encoded, predicted, chunk_counts = setup("chunkwise_aligner", 3)
    paths = torch.tensor([[2, 2, 2, 2], [0, 1, -1, -1], [-1, -1, -1, -1]])
    evaluated = []
    joiner.eoc_output.register_forward_hook(lambda _, given, made: evaluated.append(made.numel()))
    losses = joiner.loss(encoded, predicted, Targets(LABELS, LABEL_COUNTS, chunk_counts, paths))
    assert evaluated == [3 * (4 + 3)]
    for row, path in enumerate(paths.tolist()):
        score = path_score(
            joiner, encoded[row], predicted[row], LABELS[row], path, chunk_counts[row]
        )
        torch.testing.assert_close(losses[row], -score)


def test_chat_follows_its_equation():
    joiner, encoded, predicted, _ = setup("chat", 3)
    chunk = torch.cat([encoded[0, 5:10], torch.zeros(1, 6)])
    keys, values = joiner.key_value(chunk).view(6, 2, 2, 4).permute(1, 2, 0, 3)
    query = joiner.query(predicted[0]).view(5, 2, 4).transpose(0, 1)
    context = torch.nn.functional.scaled_dot_product_attention(query, keys, values)
    expected = joiner.output((context.transpose(0, 1).flatten(1) + predicted[0]).relu())
    found = joiner.logits(joiner.prepare(encoded), joiner.project(predicted))[0, 1]
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("texts", [["DO RE", ""], ["", ""]], ids=["one", "all"])
@pytest.mark.parametrize("name", JOINER_CONFS)
def test_empty_transcripts_give_finite_gradients(name, texts):
    model = tiny_model(name).train()
    loss = model(**make_batch(model, texts))[0]
    loss.backward()
    assert loss.isfinite() and all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", JOINER_CONFS)
def test_mixed_precision_stays_close_with_silence_and_padding(name, dtype):
    model = tiny_model(name).train()
    batch = make_batch(model, ["DO RE MI FA DO RE MI FA", "DO", "RE"])
    batch["speech"][2] = 0
    exact = model(**batch)[0]
    # oneDNN has no half-precision LSTM on most CPUs.
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        with torch.autocast("cpu", dtype):
            loss = model(**batch)[0]
        loss.backward()
    assert loss.item() == pytest.approx(exact.item(), rel=0.02)
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("name", JOINER_CONFS)
def test_the_batchs_loss_is_the_mean_of_its_utterances(name):
    model = tiny_model(name).train()
    alone = [model(**make_batch(model, [text]))[0] for text in OVERFIT_TEXTS]
    torch.testing.assert_close(
        model(**make_batch(model, OVERFIT_TEXTS))[0], sum(alone) / len(alone)
    )


@pytest.mark.parametrize("beam_size", [1, 8])
@pytest.mark.parametrize("name", JOINER_CONFS)
def test_each_joiner_overfits_and_decodes_exactly(overfit, name, beam_size):
    speech2text = Speech2Text.from_pretrained(overfit(name), beam_size=beam_size)
    assert [speech2text(speak(text)[0])[0].text for text in OVERFIT_TEXTS] == OVERFIT_TEXTS
