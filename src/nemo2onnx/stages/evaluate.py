"""Measure a build that has passed its gates, beside its float model, for the report."""

from pathlib import Path

from nemo2onnx.evaluate.measure import evaluate
from nemo2onnx.evaluate.results import ClipResult, Score
from nemo2onnx.files import read_json, without_symlinks, write_json
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.stream import transcribe_clip
from nemo2onnx.speech.clips import read_clips
from nemo2onnx.speech.manifest import read_manifest
from nemo2onnx.stages.context import Context
from nemo2onnx.stages.metadata import read_blueprint

SOURCES = {"shipped": "the shipped synthetic clips", "librispeech": "LibriSpeech dev-clean"}


def run(context: Context) -> None:
    workspace, key = context.workspace, context.key
    build = context.params.builds[key]
    source = context.params.speech_of(build.checkpoint).source
    folder = workspace.artifact("speech", build.checkpoint, "evaluation")
    rows = read_manifest(folder / "manifest.jsonl")
    speech = SOURCES.get(source, Path(source).name)
    if any(row.path.name.startswith("fleurs-") for row in rows):
        speech += " and FLEURS dev"
    elif source != "shipped" and any(not row.path.name.startswith("speech-") for row in rows):
        speech += " with shipped synthetic clips in other languages"
    bundle = without_symlinks(workspace.artifact("bundles", key), context.scratch)
    evaluation = evaluate(bundle, rows, speech, threads=1)
    if own := evaluation.summary.scores.get("all"):
        evaluation.summary.float_score = own if build.precision == "fp32" else _float_score(context, folder)
    # Transcripts may be private, so they stay out of the metrics, which Git tracks.
    write_json(workspace.artifact("evaluation", f"{key}.json"), evaluation.summary.model_dump())
    details = {"files": read_json(workspace.parity(key))["files"], "evaluation": evaluation.model_dump()}
    write_json(workspace.artifact("evaluation", f"{key}.clips.json"), details)


def _float_score(context: Context, speech: Path) -> Score:
    blueprint = read_blueprint(context)
    paths = blueprint.write_models("fp32", context.scratch / "float")
    recognizer = Recognizer.load(blueprint.model, blueprint.geometry, paths)
    return Score.of([ClipResult.of(clip, transcribe_clip(recognizer, clip)) for clip in read_clips(speech)])
