"""Quantize a checkpoint's weights by its plan, once for all of its variants."""

from nemo2onnx.core.files import ensure_folder, link_or_copy, read_json
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.quantize.apply import quantize_weights
from nemo2onnx.export.quantize.plan import Plan
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace = context.workspace
    checkpoint = context.params.quantizations[context.key].checkpoint
    plan = workspace.plan(context.key)
    folder = ensure_folder(workspace.output_of("quantize", context.key))
    quantize_weights(Weights(workspace.weights(checkpoint, "fp32")), Plan(**read_json(plan)), folder)
    link_or_copy(plan, folder / plan.name)  # The quantized weights cannot be read without their plan.
