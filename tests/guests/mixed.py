"""A bundle with both 8-bit formats, as real weights give. The stand-ins alone never leave the fast one."""

import onnx

from nemo2onnx.core.files import read_json
from nemo2onnx.export.quantize.plan import LayerPlan, Plan

KEY = "unified-offline-int8"


def make_mixed(sandbox):
    path = sandbox.artifact("plans", "unified-int8", "plan.json")
    plan = Plan(**read_json(path))
    layers = plan.layers["int8"]
    layers |= {name: LayerPlan(format="int8-block") for name in layers if name.endswith(".down.weight")}
    path.write_text(plan.readable(), "utf-8")
    sandbox.make(KEY, start="quantize", stop="metadata")
    nodes = onnx.load(sandbox.artifact("bundles", KEY, "encoder.int8.onnx")).graph.node
    assert {"MatMulIntegerToFloat", "MatMulNBits"} <= {node.op_type for node in nodes}
    assert {attribute.i for node in nodes for attribute in node.attribute if attribute.name == "bits"} == {8}
    return KEY
