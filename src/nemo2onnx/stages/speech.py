"""Prepare a checkpoint's speech for calibration and the gates."""

from nemo2onnx.core.files import ensure_folder
from nemo2onnx.export.speech_sets.prepare import SpeechPaths, prepare_speech
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace = context.workspace
    params = context.params
    key = context.key
    settings = params.speech_of(key)
    paths = SpeechPaths(workspace.path(settings.source), workspace.downloads, context.scratch)
    prepare_speech(
        settings,
        params.checkpoints[key],
        context.architecture(key),
        paths,
        ensure_folder(workspace.output_of("speech", key)),
    )
