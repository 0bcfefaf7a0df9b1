"""Measure a build that has passed its gates, for the report."""

from pathlib import Path

from nemo2onnx.evaluate.measure import evaluate
from nemo2onnx.files import read_json, without_symlinks, write_json
from nemo2onnx.speech.manifest import read_manifest
from nemo2onnx.stages.context import Context

SOURCES = {"shipped": "the shipped synthetic clips", "librispeech": "LibriSpeech dev-clean"}


def run(context: Context) -> None:
    workspace, key = context.workspace, context.key
    checkpoint = context.params.builds[key].checkpoint
    source = context.params.speech_of(checkpoint).source
    rows = read_manifest(workspace.artifact("speech", checkpoint, "evaluation", "manifest.jsonl"))
    speech = SOURCES.get(source, Path(source).name)
    if source != "shipped" and any(not row.path.name.startswith("speech-") for row in rows):
        speech += " with shipped synthetic clips in other languages"
    bundle = without_symlinks(workspace.artifact("bundles", key), context.scratch)
    evaluation = evaluate(bundle, rows, speech, threads=1)
    # Transcripts may be private, so they stay out of the metrics, which Git tracks.
    write_json(workspace.artifact("evaluation", f"{key}.json"), evaluation.summary.model_dump())
    details = {"files": read_json(workspace.parity(key))["files"], "evaluation": evaluation.model_dump()}
    write_json(workspace.artifact("evaluation", f"{key}.clips.json"), details)
