import copy

import pytest
import torch
from tones import JOINER_CONFS, TOKENS, tiny_config

from espnet_chunkwise.build import build_model
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.prepacking import PackedLinear
from espnet_chunkwise.search.beam_search import BeamSearch
from espnet_chunkwise.streaming.runtime import TorchRuntime


@pytest.mark.parametrize("name", JOINER_CONFS)
@torch.inference_mode()
def test_the_packed_model_computes_what_the_plain_one_does(name):
    torch.manual_seed(0)
    config = tiny_config(name, output_size=256, linear_units=256)
    config["decoder_conf"] |= {"hidden_size": 256, "num_layers": 2}
    config["joiner_conf"] |= {} if name == "chat" else {"joint_size": 256}
    plain = build_model(config, Vocabulary(TOKENS, "word")).eval()
    packed = TorchRuntime(copy.deepcopy(plain))
    for part in (packed.model.encoder, *packed.head):
        assert any(isinstance(layer, PackedLinear) for layer in part.modules())

    speech, lengths = torch.randn(2, 12000), [12000, 5000]
    (expected, counts), (found, _) = plain.encode(speech, lengths), packed.encode(speech, lengths)
    torch.testing.assert_close(found.encoded, expected.top, atol=1e-4, rtol=0)
    results = [
        BeamSearch(*head).decode(expected.top, counts) for head in (plain.head(), packed.head)
    ]
    for first, second in zip(*results, strict=True):
        assert [h.yseq for h in first.nbest()] == [h.yseq for h in second.nbest()]
        torch.testing.assert_close(first.beams.score, second.beams.score, atol=1e-4, rtol=0)
