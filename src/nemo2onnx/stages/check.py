"""Read a checkpoint's config and tokenizer, so that what cannot be built is refused before any heavy work."""

from nemo2onnx.core.files import write_json
from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    model, scores = describe(context.workspace.nemo_file(context.key))
    write_json(context.workspace.architecture(context.key), model.model_dump())
    write_json(context.workspace.hotword_scores(context.key), scores)
    # No output depends on the tiers. One that is edited later is checked by its own first stage.
    for key, variant in context.params.variants.items():
        if variant.checkpoint == context.key:
            context.checked_variant(key)
