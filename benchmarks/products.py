"""The limit: the encoder's matrix products with nothing between them."""

import numpy as np
import onnxruntime
import torch
from material import config_of
from onnx import TensorProto, helper, numpy_helper
from timing import Work

from espnet_chunkwise.build import build_model
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.prepacking import PackedLinear
from espnet_chunkwise.streaming.runtime import Runtime

CHUNKS = 20


def shapes() -> list[tuple[int, int, int]]:
    """Rows, inputs and outputs of each product for one chunk. A full convolution is one too."""
    config, found = config_of("aligner"), []
    with torch.device("meta"):
        model = build_model(config, Vocabulary(config["token_list"], "word"))

    def note(layer: torch.nn.Module, inputs: object, output: torch.Tensor) -> None:
        outputs, size = len(layer.weight), layer.weight[0].numel()
        found.append((output.numel() // outputs, size, outputs))

    for layer in model.encoder.modules():
        if isinstance(layer, torch.nn.Linear) or getattr(layer, "groups", 0) == 1:
            layer.register_forward_hook(note)
    features = torch.zeros(1, 16 * model.encoder.factor - 1, model.frontend.size, device="meta")
    model.encoder.step(features, model.encoder.initial_state(1))
    return found


def _int8_products() -> Work:
    random, nodes, weights, inputs = np.random.default_rng(0), [], [], {}
    for number, (rows, size, outputs) in enumerate(shapes()):
        name = f"x{rows}x{size}"
        inputs[name] = random.integers(256, size=(rows, size), dtype=np.uint8)
        weight = random.integers(-127, 128, (size, outputs), np.int8)
        weights.append(numpy_helper.from_array(weight, f"w{number}"))
        nodes.append(helper.make_node("MatMulInteger", [name, f"w{number}"], [f"y{number}"]))
    graph = helper.make_graph(
        nodes,
        "products",
        [helper.make_tensor_value_info(n, TensorProto.UINT8, x.shape) for n, x in inputs.items()],
        [helper.make_tensor_value_info(node.output[0], TensorProto.INT32, None) for node in nodes],
        weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: [len(session.run(None, inputs)) for _ in range(CHUNKS)]


def _float_products() -> Work:
    pairs = [
        (PackedLinear(torch.nn.Linear(k, n, False)), torch.randn(m, k)) for m, k, n in shapes()
    ]
    return lambda: [len(layer(x)) for _ in range(CHUNKS) for layer, x in pairs]


@torch.inference_mode()
def _stream(runtime: Runtime) -> None:
    state = runtime.initial_state()
    samples = 0.1 * torch.randn(1, runtime.model.context_samples + runtime.grid.block_samples)
    for _ in range(CHUNKS):
        state = runtime.step(samples, state)[1]


def encoder_limits(int8: Runtime, float32: Runtime) -> dict[str, Work]:
    """The encoders' rows include features and the CTC head."""
    return {
        "products int8": _int8_products(),
        "encoder int8": lambda: _stream(int8),
        "products fp32": _float_products(),
        "encoder fp32": lambda: _stream(float32),
    }
