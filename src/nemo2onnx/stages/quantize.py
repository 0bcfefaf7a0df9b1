"""Quantize a checkpoint's weights by its plan, once for all of its variants."""

from nemo2onnx.files import link_or_copy, read_json
from nemo2onnx.graph.store import Weights
from nemo2onnx.quantize.apply import quantize_weights
from nemo2onnx.quantize.plan import Plan
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace, checkpoint = context.workspace, context.params.quantizations[context.key].checkpoint
    plan, folder = workspace.artifact("plans", context.key, "plan.json"), workspace.output("weights", context.key)
    quantize_weights(Weights(workspace.weights(checkpoint, "fp32")), Plan(**read_json(plan)), folder)
    link_or_copy(plan, folder / plan.name)  # the weights mean nothing without it
