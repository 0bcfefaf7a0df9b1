"""Assemble a build's bundle: its graphs with their weights and metadata, and the files around them."""

from nemo2onnx.core.clutter import files_in
from nemo2onnx.core.files import ensure_folder, read_json, sha256_of, write_text
from nemo2onnx.core.settings import Licence
from nemo2onnx.export.assemble.blueprint import SAMPLE, Blueprint, write_bundle
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.quantize.model_files import read_graphs
from nemo2onnx.export.quantize.plan import Plan
from nemo2onnx.export.speech_sets.librispeech import SAMPLE_TEXT
from nemo2onnx.runtime.manifest import FORMAT_VERSION, MANIFEST, BuildSettings, Manifest, Sample
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace = context.workspace
    build = context.params.builds[context.key]
    blueprint = read_blueprint(context)
    source = workspace.output_of("download", build.checkpoint)
    folder = ensure_folder(workspace.output_of("metadata", context.key))
    exported = files_in(workspace.output_of("export", build.variant))
    tables = [path for path in exported.values() if path.suffix != ".onnx"]
    cards = [source / card for card in blueprint.checkpoint.cards if (source / card).exists()]
    sample = read_manifest(workspace.speech(build.checkpoint, "gates") / "manifest.jsonl")[0]
    copied = {path.name: path for path in (*tables, *cards)} | {SAMPLE: sample.path}
    write_bundle(blueprint, copied, sample.text == SAMPLE_TEXT, folder)
    licence = blueprint.checkpoint.licence
    notice = licence.notice
    if blueprint.is_derived:
        notice = f"Derived from {blueprint.checkpoint.url}, whose notice is: {notice or 'none'}"
    table = next(iter(blueprint.target.token_files(blueprint.model, blueprint.scores)))
    draft = Manifest(
        format_version=FORMAT_VERSION,
        name=build.archive,
        source=context.provenance(build.checkpoint),
        licence=Licence(name=licence.name, url=licence.url, notice=notice),
        settings=BuildSettings(**dict(blueprint.variant), precision=build.precision),
        architecture=blueprint.model,
        graphs={graph: file.name for graph, file in blueprint.model_files(build.precision).items()},
        tokens=table,
        files={table: sha256_of(folder / table)},
        sample=Sample(file=SAMPLE, text=sample.text, language=sample.language),
        listed_languages=blueprint.checkpoint.languages,
        quantization=blueprint.plan.model_dump(mode="json", exclude_defaults=True) if blueprint.plan else None,
    )
    write_text(folder / MANIFEST, draft.text())


def read_blueprint(context: Context) -> Blueprint:
    workspace = context.workspace
    params = context.params
    build = params.builds[context.key]
    floats, stored = (workspace.weights(build.checkpoint, precision) for precision in ("fp32", build.precision))
    return Blueprint(
        name=build.archive,
        checkpoint=params.checkpoints[build.checkpoint],
        variant=params.variants[build.variant],
        precision=build.precision,
        model=context.architecture(build.checkpoint),
        scores=context.scores(build.checkpoint),
        graphs=read_graphs(workspace.output_of("export", build.variant)),
        weights=Weights(floats, stored),
        plan=None if build.precision == "fp32" else Plan(**read_json(stored / "plan.json")),
        is_derived=context.provenance(build.checkpoint).derived_from is not None,
    )
