"""Prepare a checkpoint's speech for calibration and the gates."""

from nemo2onnx.core.files import ensure_folder
from nemo2onnx.export.speech_sets.prepare import SpeechPaths, prepare_speech
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace = context.workspace
    settings = context.params.speech_of(context.key)
    paths = SpeechPaths(workspace.path(settings.source), workspace.downloads, context.scratch)
    folder = ensure_folder(workspace.output_of("speech", context.key))
    prepare_speech(settings, context.params.checkpoints[context.key], context.architecture(context.key), paths, folder)
