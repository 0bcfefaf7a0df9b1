"""Run NeMo on the gates' speech, in a variant's geometry."""

from nemo2onnx.parity.cases import cases
from nemo2onnx.parity.nemo_model import restore
from nemo2onnx.parity.reference import write_reference
from nemo2onnx.speech.clips import read_clips
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace, (variant, model) = context.workspace, context.checked_variant(context.key)
    chosen = cases(read_clips(workspace.artifact("speech", variant.checkpoint, "gates")), model, variant.geometry)
    nemo = restore(workspace.nemo_file(variant.checkpoint), context.scratch)
    write_reference(nemo, model, variant.geometry, chosen, workspace.output("reference", context.key))
