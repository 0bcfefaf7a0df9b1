"""The interface that every target implements, and the helpers that targets share."""

from dataclasses import dataclass, field
from typing import Protocol

from onnx import ModelProto

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.geometry import Geometry, Mode
from nemo2onnx.core.settings import Precision
from nemo2onnx.export.graph.store import Weights


@dataclass(frozen=True)
class ModelFile:
    name: str
    precision: Precision
    external_weights: str | None = None  # the name of the file that holds its weights, if they are separate

    @classmethod
    def at(cls, stem: str, precision: Precision, external_weights: str | None = None) -> ModelFile:
        return cls(f"{stem}.onnx" if precision == "fp32" else f"{stem}.{precision}.onnx", precision, external_weights)


def small_graph_precision(precision: Precision) -> Precision:
    """Return the precision of the predictor and joint, which are too small for four bits to save anything."""
    return "int8" if precision == "int4" else precision


def numbered_pieces(model: Architecture) -> str:
    return "".join(f"{piece} {index}\n" for index, piece in enumerate([*model.pieces, "<blk>"]))


@dataclass(frozen=True)
class Origin:
    """What the model files say that they were made from."""

    name: str
    url: str


@dataclass(frozen=True)
class Description:
    """Everything besides the graphs that the runtime reads."""

    metadata: dict[str, dict[str, str]] = field(default_factory=dict)  # by graph
    files: dict[str, str] = field(default_factory=dict)


class Target(Protocol):
    modes: tuple[Mode, ...]
    example: str  # the template of its usage example
    packages: tuple[str, ...]  # what that example needs, the runtime first

    def archive_name(self, name: str, geometry: Geometry, precision: Precision) -> str: ...

    def model_files(self, model: Architecture, precision: Precision) -> dict[str, ModelFile]:
        """Return each graph's file, the encoder first. A CTC model has only an encoder."""

    def graphs(self, model: Architecture, weights: Weights, geometry: Geometry) -> dict[str, ModelProto]: ...

    def token_files(self, model: Architecture, scores: list[float]) -> dict[str, str]:
        """Return the text of each token file by its name, the table of pieces first."""

    def describe(self, model: Architecture, origin: Origin, geometry: Geometry) -> Description: ...
