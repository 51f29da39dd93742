"""Eight-bit matrix products for an ONNX graph.

onnxruntime's own quantiser scales a whole batch alike, so one stream's text would depend on
another's; its blockwise kernel does not, but is half as fast. Here each frame has its own scale.
"""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

_LEVELS = 127
_LEAST_OUTPUTS = 2  # the Aligner's end-of-chunk output costs nothing as it is


def _constant_matrix(node: Any, stored: dict[str, Any]) -> np.ndarray | None:
    """[inputs, outputs], if the node multiplies by one and at most adds a bias."""
    if node.op_type not in ("MatMul", "Gemm") or node.input[1] not in stored:
        return None
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if given.get("transA") or given.get("alpha", 1) != 1 or given.get("beta", 1) != 1:
        return None
    weight = numpy_helper.to_array(stored[node.input[1]])
    return weight.T if given.get("transB") else weight


def quantise(model: Any) -> None:
    """Replace each product with a constant matrix, in place."""
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    nodes: list[Any] = []
    quantised_inputs: set[str] = set()

    def constant(name: str, value: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def add(kind: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    last_axis = constant("int8.last_axis", np.array([-1]))
    least = constant("int8.least", np.array(1e-20, np.float32))
    step = constant("int8.step", np.array(1 / _LEVELS, np.float32))
    zero = constant("int8.zero", np.array(128, np.uint8))
    for node in graph.node:
        weight = _constant_matrix(node, stored)
        if weight is None or weight.shape[1] < _LEAST_OUTPUTS:
            nodes.append(node)
            continue
        source, result = node.input[0], node.output[0]
        peaks, levels = f"{source}.peaks", f"{source}.int8"
        if source not in quantised_inputs:
            quantised_inputs.add(source)
            sizes = add("Abs", [source], f"{source}.sizes")
            add("Add", [add("ReduceMax", [sizes, last_axis], f"{source}.most"), least], peaks)
            scaled = add(
                "Mul", [source, add("Reciprocal", [peaks], f"{peaks}.inverse")], f"{source}.scaled"
            )
            add("QuantizeLinear", [scaled, step, zero], levels)
        scales = np.maximum(np.abs(weight).max(0), 1e-20) / np.float32(_LEVELS)
        matrix = constant(f"{result}.weight", np.rint(weight / scales).astype(np.int8))
        inputs = [levels, matrix, step, constant(f"{result}.scales", scales), zero]
        product = add("MatMulIntegerToFloat", inputs, f"{result}.product", domain="com.microsoft")
        if bias := node.input[2:]:
            add("Add", [add("Mul", [product, peaks], f"{result}.unbiased"), *bias], result)
        else:
            add("Mul", [product, peaks], result)

    used = {name for node in nodes for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]
    rewritten = helper.make_graph(nodes, "", [], [])
    graph.ClearField("node")
    graph.node.extend(rewritten.node)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
