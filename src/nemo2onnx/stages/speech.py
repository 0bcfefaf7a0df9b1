"""Prepare a checkpoint's speech for calibration and the gates."""

from nemo2onnx.speech.prepare import Places, prepare_speech
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace, params, key = context.workspace, context.params, context.key
    settings = params.speech_of(key)
    places = Places(workspace.path(settings.source), workspace.artifact("downloads"), context.scratch)
    prepare_speech(
        settings, params.checkpoints[key], context.architecture(key), places, workspace.output("speech", key)
    )
