import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from tones import sentences, speak

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.export.int8 import quantise


def export(chunkwise, model, path, *flags):
    assert chunkwise("export", model, "-o", path, *flags)[1] is None
    return path


@pytest.mark.parametrize(
    "name",
    ["chunkwise_aligner", *(pytest.param(n, marks=pytest.mark.slow) for n in ("chat", "rnnt"))],
)
def test_an_export_computes_what_its_source_does(chunkwise, overfit, tmp_path, name):
    models = overfit(name), export(chunkwise, overfit(name), tmp_path / "model.onnx.zip")
    source, exported = (Speech2Text.from_pretrained(model).runtime for model in models)
    assert exported.grid == source.grid
    torch.manual_seed(0)
    states = [source.initial_state(), exported.initial_state()]
    for blocks in (1, 3, 1):
        samples = 0.1 * torch.randn(
            1, source.model.context_samples + blocks * source.grid.block_samples
        )
        results = [r.step(samples, s) for r, s in zip((source, exported), states, strict=True)]
        torch.testing.assert_close(*results, atol=1e-4, rtol=0)
        states = [state for _, state in results]

    batch = [speak(text)[0] for text in sentences(4)]
    for options in ({"beam_size": 1}, {"hotwords": ["DO RE"], "internal_lm_weight": 0.1}):
        both = (Speech2Text.from_pretrained(model, **options).transcribe(batch) for model in models)
        for expected, found in zip(*both, strict=True):
            assert [word[:3] for word in found.words] == [word[:3] for word in expected.words]


def test_int8_recognises_and_no_stream_depends_on_another(chunkwise, pack, tmp_path):
    speech2text = Speech2Text.from_pretrained(
        export(chunkwise, pack, tmp_path / "int8.zip", "--int8")
    )
    samples = speak("DO MI RE FA")[0]
    loud = np.random.default_rng(0).uniform(-1, 1, len(samples))
    alone, together = (
        speech2text(samples)[0],
        speech2text.transcribe([samples, loud])[0].nbest(1)[0],
    )
    assert alone.text == together.text == "DO MI RE FA"
    assert alone.hypothesis.score == pytest.approx(together.hypothesis.score, abs=1e-5)
    assert alone.hypothesis.score != Speech2Text.from_pretrained(pack)(samples)[0].hypothesis.score


def test_an_export_never_replaces_a_pack(chunkwise, pack):
    assert "is not an export" in chunkwise("export", pack, "-o", pack)[1]


def test_an_int8_product_is_near_the_exact_one_in_loud_and_quiet_rows():
    random = np.random.default_rng(0)
    weight = random.normal(size=(64, 8)).astype("f") * np.logspace(-3, 3, 8, dtype="f")
    rows = random.normal(size=(4, 64)).astype("f") * np.array([[0], [1e-4], [1], [1e4]], "f")
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    product = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([product], "g", *ends, [numpy_helper.from_array(weight, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    quantise(model)
    [found] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": rows})
    scales = np.linalg.norm(rows, axis=1)[:, None] * np.linalg.norm(weight, axis=0)
    assert (np.abs(found - rows @ weight) <= 0.005 * scales).all()
    assert not np.array_equal(found, rows @ weight)
