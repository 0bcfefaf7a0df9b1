"""Prepare the speech for calibration and the gates."""

from nemo2onnx.speech.prepare import prepare_speech
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace = context.workspace
    downloads, folder = workspace.artifact("downloads"), workspace.output("speech")
    prepare_speech(context.params.speech, workspace.root, downloads, context.scratch, folder)
