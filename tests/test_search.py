import math
from collections import defaultdict

import numpy as np
import pytest
import torch

from espnet_chunkwise.joiners import JOINERS
from espnet_chunkwise.joiners.base import Targets
from espnet_chunkwise.predictor import LSTMPredictor
from espnet_chunkwise.prepacking import SteppingPredictor
from espnet_chunkwise.search.beam_search import BeamSearch
from espnet_chunkwise.search.beams import MAX_UNDECIDED, Beams
from espnet_chunkwise.search.hotwords import Hotwords

CONFS = {
    "chunkwise_aligner": {"chunk_size": 3, "joint_size": 8},
    "chat": {"chunk_size": 3, "attention_heads": 2, "max_labels": 2},
    "rnnt": {"joint_size": 8, "max_labels": 2},
}
pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def networks(name, vocab_size=3, seed=0):
    torch.manual_seed(seed)
    predictor = LSTMPredictor(vocab_size, embed_size=4, hidden_size=8, num_layers=2).eval()
    joiner = JOINERS[name](6, 8, vocab_size, **CONFS[name]).eval()
    for weight in (*joiner.parameters(), *predictor.parameters()):
        weight.mul_(3)
    return predictor, joiner


def every_path(predictor, joiner, encoded, rule):
    """The summed score of each label sequence. `rule` says which branches a step may take."""
    chunks, totals = joiner.prepare(encoded), defaultdict(lambda: -math.inf)

    def walk(chunk, slot, labels, score):
        if chunk == chunks.size(1):
            totals[labels] = np.logaddexp(totals[labels], score)
            return
        predicted = predictor(torch.tensor([labels], dtype=torch.long))[:, -1:]
        advance, label_scores = joiner.step(chunks[:, chunk], slot, joiner.project(predicted))
        options = [advance.item(), *label_scores().flatten().tolist()]
        for choice in [0] if slot == joiner.max_labels else rule(options):
            place = (chunk, slot + 1, (*labels, choice)) if choice else (chunk + 1, 0, labels)
            walk(*place, score + options[choice])

    walk(0, 0, (), 0.0)
    return dict(totals)


def found(state):
    return {tuple(hypothesis.yseq): hypothesis.score for hypothesis in state.nbest()}


RULES = {
    "wide": (200, None, lambda scores: range(len(scores))),
    "wide, threshold": (200, 0.5, lambda s: [0] if s[0] > math.log(0.5) else range(1, len(s))),
    "greedy": (1, None, lambda scores: [int(np.argmax(scores))]),
    "greedy, threshold": (
        1,
        0.5,
        lambda s: [0 if s[0] > math.log(0.5) else int(np.argmax(s[1:])) + 1],
    ),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", CONFS)
@pytest.mark.parametrize("seed", [0, 1])
def test_search_equals_exhaustive_search(name, rule, seed):
    beam_size, threshold, branches = RULES[rule]
    predictor, joiner = networks(name, seed=seed)
    encoded = torch.randn(1, 3 * joiner.chunk_frames, 6)
    search = BeamSearch(predictor, joiner, beam_size=beam_size, eoc_threshold=threshold)
    [state] = search.decode(encoded, [encoded.size(1)])
    assert found(state) == pytest.approx(every_path(predictor, joiner, encoded, branches), abs=1e-4)


@pytest.mark.parametrize("hotwords", [False, True])
@pytest.mark.parametrize("beam_size", [1, 4])
@pytest.mark.parametrize("name", CONFS)
def test_batches_and_cuts_change_nothing(name, beam_size, hotwords):
    predictor, joiner = networks(name, vocab_size=7)
    scorers = [Hotwords([[1, 2], [3], [4, 4, 5]], 7, 2.0)] if hotwords else []
    search, size = (
        BeamSearch(predictor, joiner, beam_size=beam_size, scorers=scorers),
        joiner.chunk_frames,
    )
    encoded, counts = torch.randn(4, 9 * size, 6), [size * n for n in (4, 9, 1, 4)]
    for row, together in enumerate(search.decode(encoded, counts)):
        state = search.start()
        for start in range(0, counts[row], size):
            search.advance([state], encoded[row, None, start : start + size], [size])
        assert found(state) == pytest.approx(found(together), abs=1e-4)
        assert [x.chunk for x in state.nbest()[0].labels] == [
            x.chunk for x in together.nbest()[0].labels
        ]


def test_the_threshold_rule_skips_the_labels_of_a_chunk_that_ends():
    predictor, joiner = networks("chunkwise_aligner")
    joiner.eoc_output.bias.fill_(50)
    calls = []
    joiner.label_output.register_forward_hook(lambda *_: calls.append(1))
    [state] = BeamSearch(predictor, joiner, eoc_threshold=0.5).decode(torch.randn(1, 30, 6), [30])
    assert (list(found(state)), calls) == ([()], [])


@pytest.mark.parametrize("beam_size", [1, 4])
def test_a_long_utterance_settles_old_labels_and_loses_none(beam_size):
    predictor, joiner = networks("chunkwise_aligner", vocab_size=7)
    joiner.eoc_output.weight.zero_()
    joiner.eoc_output.bias.fill_(-3)  # so each chunk is filled
    encoded = torch.randn(1, 3 * 200, 6)
    search = BeamSearch(predictor, joiner, beam_size=beam_size, eoc_threshold=0.5)
    [state] = search.decode(encoded, [600])
    best = state.nbest()[0]
    assert [label.chunk for label in best.labels] == [n // 2 for n in range(400)]
    assert state.beams.length.max() <= MAX_UNDECIDED

    labels, chunks = torch.tensor([best.yseq]), torch.arange(400)[None] // 2
    targets = Targets(labels, torch.tensor([400]), torch.tensor([200]), chunks)
    assert best.score == pytest.approx(
        -joiner.loss(encoded, predictor(labels), targets).item(), rel=1e-4
    )


@pytest.mark.parametrize("beam_size", [1, 4])
@pytest.mark.parametrize("name", CONFS)
def test_the_gpus_schedule_finds_the_same(name, beam_size):
    searches = [BeamSearch(*networks(name, vocab_size=7), beam_size=beam_size) for _ in range(2)]
    searches[1].check_every = 4
    size = searches[0].joiner.chunk_frames
    encoded, counts = torch.randn(3, 9 * size, 6), [size * n for n in (4, 9, 1)]
    for first, second in zip(*(search.decode(encoded, counts) for search in searches), strict=True):
        assert found(first) == pytest.approx(found(second), abs=1e-4)


@pytest.mark.parametrize("name", CONFS)
def test_between_checks_the_search_never_waits_for_its_device(name):
    """Tensors on `meta` have no values, so reading one, or a shape that depends on one, fails."""
    predictor, joiner = (network.to("meta") for network in networks(name, vocab_size=7))
    search = BeamSearch(SteppingPredictor(predictor), joiner, beam_size=4)
    beams = Beams.join([search.start().beams] * 2)
    chunk = joiner.prepare(torch.empty(2, joiner.chunk_frames, 6, device="meta"))[:, 0]
    after, slots = search.search_chunk(beams, chunk, beams.score.double())
    assert slots == 3 and [x.shape for x in after[:6]] == [x.shape for x in beams[:6]]


def test_auto_is_the_threshold_of_the_training_yaml_and_otherwise_none():
    predictor, plain = networks("chunkwise_aligner")
    papers = JOINERS["chunkwise_aligner"](6, 8, 3, chunk_size=3, joint_size=8, eoc_threshold=0.5)
    papers.load_state_dict(plain.state_dict())
    encoded = torch.randn(1, 9, 6)

    def search(joiner, **options):
        return found(BeamSearch(predictor, joiner, **options).decode(encoded, [9])[0])

    assert search(plain) == search(papers, eoc_threshold=None) != search(papers)
    assert search(papers) == search(plain, eoc_threshold=0.5)
