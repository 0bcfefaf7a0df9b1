"""Assemble a build's bundle: its graphs with their weights and metadata, and the files around them."""

from nemo2onnx.clutter import files_in
from nemo2onnx.files import read_json, sha256_of, write_json
from nemo2onnx.graph.store import Weights
from nemo2onnx.quantize.plan import Plan
from nemo2onnx.release.bundle import SAMPLE, Blueprint, write_bundle
from nemo2onnx.release.models import read_graphs
from nemo2onnx.runtime.bundle import FORMAT_VERSION, MANIFEST
from nemo2onnx.speech.manifest import read_manifest
from nemo2onnx.speech.sources import SAMPLE_TEXT
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace, build, blueprint = context.workspace, context.params.builds[context.key], read_blueprint(context)
    source, folder = workspace.artifact("checkpoints", build.checkpoint), workspace.output("bundles", context.key)
    tables = [path for path in files_in(workspace.artifact("export", build.variant)).values() if path.suffix != ".onnx"]
    cards = [source / card for card in blueprint.checkpoint.cards if (source / card).exists()]
    sample = read_manifest(workspace.artifact("speech", build.checkpoint, "gates", "manifest.jsonl"))[0]
    copied = {path.name: path for path in (*tables, *cards)} | {SAMPLE: sample.path}
    write_bundle(blueprint, copied, sample.text == SAMPLE_TEXT, folder)
    licence = blueprint.checkpoint.licence.model_dump()
    if blueprint.is_derived:
        licence["notice"] = f"Derived from {blueprint.checkpoint.url}, whose notice is: {licence['notice'] or 'none'}"
    table = next(iter(blueprint.target.token_files(blueprint.model, blueprint.scores)))
    draft = {
        "format_version": FORMAT_VERSION,
        "name": build.archive,
        "source": context.source(build.checkpoint),
        "licence": licence,
        "settings": blueprint.variant.model_dump(exclude={"checkpoint", "archive", "suffix"})
        | {"precision": build.precision},
        "architecture": blueprint.model.model_dump(exclude={"pieces"}),
        "graphs": {graph: file.name for graph, file in blueprint.model_files(build.precision).items()},
        "tokens": table,
        "files": {table: sha256_of(folder / table)},  # packing adds the others
        "sample": {"file": SAMPLE, "text": sample.text, "language": sample.language},
        "listed_languages": blueprint.checkpoint.languages,
        "quantization": blueprint.plan and blueprint.plan.model_dump(exclude_defaults=True),
    }
    write_json(folder / MANIFEST, draft)


def read_blueprint(context: Context) -> Blueprint:
    workspace, params = context.workspace, context.params
    build = params.builds[context.key]
    floats, stored = (workspace.weights(build.checkpoint, precision) for precision in ("fp32", build.precision))
    return Blueprint(
        name=build.archive,
        checkpoint=params.checkpoints[build.checkpoint],
        variant=params.variants[build.variant],
        precision=build.precision,
        model=context.architecture(build.checkpoint),
        scores=context.scores(build.checkpoint),
        graphs=read_graphs(workspace.artifact("export", build.variant)),
        weights=Weights(floats, stored),
        plan=None if build.precision == "fp32" else Plan(**read_json(stored / "plan.json")),
        is_derived="derived_from" in context.source(build.checkpoint),
    )
