"""Write a variant's float graphs, which refer to the checkpoint's weights, and its token tables."""

from nemo2onnx.core.files import ensure_folder, write_text
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.targets import TARGETS
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    variant, model = context.checked_variant(context.key)
    target = TARGETS[variant.target]
    folder = ensure_folder(context.workspace.output_of("export", context.key))
    weights = Weights(context.workspace.weights(variant.checkpoint, "fp32"))
    for name, graph in target.graphs(model, weights, variant.geometry).items():
        (folder / f"{name}.onnx").write_bytes(graph.SerializeToString())
    for name, text in target.token_files(model, context.scores(variant.checkpoint)).items():
        write_text(folder / name, text)
