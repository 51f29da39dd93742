from itertools import combinations_with_replacement

import pytest
import torch
from conftest import OVERFIT_TEXTS
from test_joiners import LABEL_COUNTS, LABELS, path_score
from tones import overfitted, speak, tiny_config

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.joiners.aligner import ChunkwiseAligner
from espnet_chunkwise.joiners.base import Targets
from espnet_chunkwise.streaming.runtime import TorchRuntime

CHUNK_COUNTS = torch.tensor([4, 3, 2])
CENTRES = torch.tensor([[0, 2, 2, 3], [1, 1, -1, -1], [-1, -1, -1, -1]])
TARGETS = Targets(LABELS, LABEL_COUNTS, CHUNK_COUNTS, CENTRES)


def make(**conf):
    torch.manual_seed(0)
    joiner = ChunkwiseAligner(3, 2, 5, chunk_size=4, joint_size=6, **conf).double()
    shapes = ((3, 16, 3), (3, 5, 2))
    return joiner, *(torch.randn(s, dtype=torch.double, requires_grad=True) for s in shapes)


@pytest.mark.parametrize("late_penalty", [0, 0.7])
@pytest.mark.parametrize("max_labels", [2, 3])
@pytest.mark.parametrize("band", [1, 2, None])
def test_the_loss_is_the_sum_over_the_allowed_assignments(band, max_labels, late_penalty):
    source = {"targets": "none"} if band is None else {"band": band}
    joiner, encoded, predicted = make(max_labels=max_labels, late_penalty=late_penalty, **source)
    losses = joiner.loss(encoded, predicted, TARGETS)
    for row, (count, chunks) in enumerate(zip(LABEL_COUNTS, CHUNK_COUNTS, strict=True)):
        scores = []
        for path in combinations_with_replacement(range(chunks), int(count)):
            offsets = torch.tensor(path, dtype=torch.double) - CENTRES[row, :count]
            is_near = band is None or (offsets.abs() <= band).all()
            if is_near and all(path.count(chunk) <= max_labels for chunk in path):
                score = path_score(joiner, encoded[row], predicted[row], LABELS[row], path, chunks)
                scores.append(score - late_penalty * offsets.sum())
        torch.testing.assert_close(losses[row], -torch.stack(scores).logsumexp(0))


def test_a_band_of_zero_is_the_papers_loss():
    joiner, *inputs = make(label_smoothing=0.1)
    losses = [loss(*inputs, TARGETS) for loss in (joiner.summed_loss, joiner.path_loss)]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss.sum(), inputs) for loss in losses))


@pytest.mark.parametrize("conf", [{"band": 1, "late_penalty": 0.3}, {"targets": "none"}], ids=str)
def test_gradients(conf):
    joiner, *inputs = make(**conf)
    assert torch.autograd.gradcheck(lambda *x: joiner.loss(*x, TARGETS), inputs, fast_mode=True)


def test_a_batch_without_labels():
    joiner, encoded, predicted = make(band=1)
    empty = Targets(LABELS[:, :0], 0 * LABEL_COUNTS, CHUNK_COUNTS, CENTRES[:, :0])
    losses = [loss(encoded, predicted[:, :1], empty) for loss in (joiner.loss, joiner.path_loss)]
    torch.testing.assert_close(*losses)


@pytest.mark.parametrize("targets", ["ctc", "none"])
def test_it_learns_with_no_word_times(targets):
    config = tiny_config()
    config["joiner_conf"]["targets"] = targets
    model = overfitted(config, OVERFIT_TEXTS, 200)
    speech2text = Speech2Text(TorchRuntime(model))
    assert not model.needs_times
    assert [speech2text(speak(text)[0])[0].text for text in OVERFIT_TEXTS] == OVERFIT_TEXTS
