"""Prepare a checkpoint's speech for calibration and the gates."""

from nemo2onnx.speech.prepare import Places, prepare_speech
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace, params, key = context.workspace, context.params, context.key
    settings = params.speech_of(key)
    places = Places(workspace.path(settings.source), workspace.artifact("downloads"), context.scratch)
    languages, folder = params.checkpoints[key].languages, workspace.output("speech", key)
    prepare_speech(settings, languages, context.architecture(key), places, folder)
