"""Read a checkpoint's config and tokenizer, so that what cannot be built is refused before any heavy work."""

from nemo2onnx.core.files import write_json
from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    model, scores = describe(context.workspace.nemo_file(context.key))
    write_json(context.workspace.architecture(context.key), model.model_dump())
    write_json(context.workspace.hotword_scores(context.key), scores)
    # Check the tiers now, to fail early. A tier that is edited later is checked again by its own stages.
    for key, variant in context.params.variants.items():
        if variant.checkpoint == context.key:
            context.checked_variant(key)
