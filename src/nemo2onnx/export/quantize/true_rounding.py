"""On a CPU, ONNX Runtime computes float16 products in float32, and so hides their rounding and overflow."""

from pathlib import Path

import onnx


def with_true_rounding(source: Path, destination: Path) -> Path:
    """Spell out each float16 product as a GPU runs it: float16 operands, a float32 sum, a float16 result."""
    model = onnx.load(source)
    halves = {tensor.name for tensor in model.graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT16}
    nodes = []
    for node in model.graph.node:
        if node.op_type == "Transpose" and node.input[0] in halves:
            halves.add(node.output[0])
        if node.op_type != "MatMul" or halves.isdisjoint(node.input):
            nodes.append(node)
            continue
        (result,) = node.output
        wide = [f"{node.output[0]}/operand{index}" for index in range(2)]
        for operand, name in zip(node.input, wide, strict=True):
            nodes.append(onnx.helper.make_node("Cast", [operand], [name], to=onnx.TensorProto.FLOAT))
        nodes.append(onnx.helper.make_node("MatMul", wide, [f"{result}/sum"]))
        nodes.append(onnx.helper.make_node("Cast", [f"{result}/sum"], [result], to=onnx.TensorProto.FLOAT16))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, destination)
    return destination
