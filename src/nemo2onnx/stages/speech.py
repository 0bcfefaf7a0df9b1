"""Prepare a checkpoint's speech for calibration and the gates."""

from nemo2onnx.core.files import created
from nemo2onnx.export.speech_sets.prepare import Places, prepare_speech
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace = context.workspace
    params = context.params
    key = context.key
    settings = params.speech_of(key)
    places = Places(workspace.path(settings.source), workspace.downloads, context.scratch)
    prepare_speech(
        settings,
        params.checkpoints[key],
        context.architecture(key),
        places,
        created(workspace.output_of("speech", key)),
    )
