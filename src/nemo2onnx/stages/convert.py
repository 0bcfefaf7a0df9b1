"""Convert a checkpoint's weights, once for all of its variants."""

from nemo2onnx.core.files import ensure_folder
from nemo2onnx.export.checkpoint.nemo_file import StateDict
from nemo2onnx.export.graph.convert import convert_weights
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    state = StateDict(context.workspace.nemo_file(context.key), context.scratch)
    folder = ensure_folder(context.workspace.output_of("convert", context.key))
    convert_weights(state, context.architecture(context.key), folder)
