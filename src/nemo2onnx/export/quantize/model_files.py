"""Put a variant's graphs, a precision's weights and the metadata together as the files that a runtime loads."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.clutter import files_in
from nemo2onnx.core.settings import Precision
from nemo2onnx.export.graph.save import save_external, save_whole
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.quantize.apply import quantize_graph
from nemo2onnx.export.quantize.plan import Plan
from nemo2onnx.export.targets.base import ModelFile, Target


def write_models(
    graphs: Mapping[str, onnx.ModelProto],
    files: Mapping[str, ModelFile],
    weights: Weights,
    plan: Plan | None,
    metadata: Mapping[str, Mapping[str, str]],
    folder: Path,
) -> dict[str, Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for graph, file in files.items():
        model = graphs[graph]
        if plan is not None:
            model = quantize_graph(model, weights, plan.layers[file.precision], file.precision)
        onnx.helper.set_model_props(model, dict(metadata.get(graph, {})))
        if file.external_weights:
            save_external(model, weights, folder / file.name, file.external_weights)
        else:
            save_whole(model, weights, folder / file.name)
    return {graph: folder / file.name for graph, file in files.items()}


def read_graphs(folder: Path) -> dict[str, onnx.ModelProto]:
    """Load an export's float graphs without their weights, which stay in the stores."""
    paths = (path for path in files_in(folder).values() if path.suffix == ".onnx")
    return {path.stem: onnx.load(path, load_external_data=False) for path in paths}


def model_paths(target: Target, model: Architecture, precision: Precision, folder: Path) -> dict[str, Path]:
    return {graph: folder / file.name for graph, file in target.model_files(model, precision).items()}
