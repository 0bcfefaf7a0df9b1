"""Run NeMo on the gates' speech, in a variant's geometry."""

from nemo2onnx.export.parity.cases import cases
from nemo2onnx.export.parity.nemo_model import restore
from nemo2onnx.export.parity.reference import write_reference
from nemo2onnx.speech.clips import read_clips
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace = context.workspace
    variant, model = context.checked_variant(context.key)
    chosen = cases(read_clips(workspace.speech(variant.checkpoint, "gates")), model, variant.geometry)
    nemo = restore(workspace.nemo_file(variant.checkpoint), context.scratch)
    write_reference(nemo, model, variant.geometry, chosen, workspace.output_of("reference", context.key))
