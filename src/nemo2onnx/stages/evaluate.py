"""Measure a build that has passed its gates, beside its float model, for the report."""

from pathlib import Path

from nemo2onnx.core.files import read_json, without_symlinks, write_json
from nemo2onnx.core.languages import language_code
from nemo2onnx.export.calibrate.understood import unknown_languages
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.stream import transcribe_clip
from nemo2onnx.speech.clips import read_clips
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.stages.context import Context
from nemo2onnx.stages.metadata import read_blueprint
from nemo2onnx.tools.evaluate.measure import evaluate
from nemo2onnx.tools.evaluate.results import UNKNOWN_LANGUAGE, ClipResult, Evaluation, Score, scores

SOURCES = {"shipped": "the shipped synthetic clips", "librispeech": "LibriSpeech dev-clean"}


def run(context: Context) -> None:
    workspace = context.workspace
    key = context.key
    build = context.params.builds[key]
    source = context.params.speech_of(build.checkpoint).source
    folder = workspace.speech(build.checkpoint, "evaluation")
    rows = read_manifest(folder / "manifest.jsonl")
    speech = SOURCES.get(source, Path(source).name)
    if any(row.path.name.startswith("fleurs-") for row in rows):
        speech += " and FLEURS dev"
    elif source != "shipped" and any(not row.path.name.startswith("speech-") for row in rows):
        speech += " with shipped synthetic clips in other languages"
    bundle = without_symlinks(workspace.bundle(key), context.scratch)
    evaluation = evaluate(bundle, rows, speech, threads=1)
    if evaluation.summary.scores:  # A twin has random weights, and so no scores.
        _add_float_score(context, evaluation, folder)
    # Transcripts may be private, so they stay out of the summary, which Git tracks.
    write_json(workspace.evaluation(key), evaluation.summary.model_dump())
    details = {"files": read_json(workspace.parity(key))["files"], "evaluation": evaluation.model_dump()}
    write_json(workspace.evaluated_clips(key), details)


def _add_float_score(context: Context, evaluation: Evaluation, speech: Path) -> None:
    """Add the float model's score on the same clips. Both totals leave out languages that the model does not know."""
    blueprint = read_blueprint(context)
    clips = read_clips(speech)
    paths = blueprint.write_models("fp32", context.scratch / "float")
    recognizer = Recognizer.load(blueprint.model, blueprint.geometry, paths)
    texts = {clip.name: transcribe_clip(recognizer, clip) for clip in clips}
    unknown = unknown_languages(clips, texts) if blueprint.checkpoint.kind == "real" else set()
    unknown_codes = {language_code(language) for language in unknown}
    unknown_codes |= {language_code(clip.language) for clip in evaluation.clips if clip.apart == UNKNOWN_LANGUAGE}
    if not (known := [clip for clip in clips if language_code(clip.language) not in unknown_codes]):
        # No clip would be left. Score them all, which still shows how the build compares with its float model.
        known = clips
        unknown_codes = set()
    for result in evaluation.clips:
        result.apart = UNKNOWN_LANGUAGE if language_code(result.language) in unknown_codes else ""
    # Keep one result for each clip in an unknown language: the first, which uses its own prompt if there is one.
    evaluation.clips = list({(c.name, c.apart or c.prompt): c for c in evaluation.clips[::-1]}.values())[::-1]
    evaluation.summary.scores = scores(evaluation.clips)
    evaluation.summary.float_score = Score.of([ClipResult.of(clip, texts[clip.name]) for clip in known])
