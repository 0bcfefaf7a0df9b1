"""The gate for float16 arithmetic. On a CPU, ONNX Runtime computes float16 products in float32 and hides overflow."""

from pathlib import Path

import numpy as np
import onnx

from nemo2onnx.arrays import relative_error
from nemo2onnx.checks import Check
from nemo2onnx.parity.subject import Outputs, Subject
from nemo2onnx.runtime.encoder import encode
from nemo2onnx.runtime.session import Session


def float16_arithmetic(subject: Subject, encoder: Path, exact: Outputs) -> Check:
    session = Session(_with_true_rounding(encoder, subject.scratch / "rounded.onnx"))
    errors = {}
    for case in subject.spoken:
        # A buffered tier's windows stand alone, so a few of them do.
        windows = case.windows[:8] if subject.blueprint.geometry.mode == "buffered" else case.windows
        frames = np.concatenate(encode(session, windows))
        errors[case.clip.name] = relative_error(frames, exact.frames[case.clip.name][: len(frames)])
    return Check.worst("fp16 arithmetic", subject.gates.fp16.encoder, errors)


def _with_true_rounding(source: Path, destination: Path) -> Path:
    """Spell out each float16 product as a GPU runs it: float16 operands, a float32 sum, a float16 result."""
    model = onnx.load(source)
    halves = {tensor.name for tensor in model.graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT16}
    nodes = []
    for node in model.graph.node:
        if node.op_type != "MatMul" or node.input[1] not in halves:
            nodes.append(node)
            continue
        (result,), wide = node.output, [f"{node.output[0]}/operand{index}" for index in range(2)]
        for operand, name in zip(node.input, wide, strict=True):
            nodes.append(onnx.helper.make_node("Cast", [operand], [name], to=onnx.TensorProto.FLOAT))
        nodes.append(onnx.helper.make_node("MatMul", wide, [f"{result}/sum"]))
        nodes.append(onnx.helper.make_node("Cast", [f"{result}/sum"], [result], to=onnx.TensorProto.FLOAT16))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, destination)
    return destination
