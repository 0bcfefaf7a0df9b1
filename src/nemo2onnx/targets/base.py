"""What a target has to say."""

from dataclasses import dataclass, field
from typing import Protocol

from onnx import ModelProto

from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.config.settings import Checkpoint, Precision, Variant
from nemo2onnx.geometry import Geometry, Mode
from nemo2onnx.graph.store import Weights


@dataclass(frozen=True)
class ModelFile:
    name: str
    precision: Precision
    external_weights: bool = False

    @classmethod
    def at(cls, stem: str, precision: Precision, external_weights: bool = False) -> "ModelFile":
        return cls(f"{stem}.onnx" if precision == "fp32" else f"{stem}.{precision}.onnx", precision, external_weights)


@dataclass(frozen=True)
class Description:
    """Everything besides the graphs that the runtime reads."""

    metadata: dict[str, dict[str, str]] = field(default_factory=dict)  # by graph
    files: dict[str, str] = field(default_factory=dict)


class Target(Protocol):
    modes: tuple[Mode, ...]
    example: str  # the template of its usage example
    packages: tuple[str, ...]  # what that example needs, the runtime first

    def archive_name(self, checkpoint: Checkpoint, variant: Variant, precision: Precision) -> str: ...

    def model_files(self, precision: Precision) -> dict[str, ModelFile]:
        """By graph, the encoder first."""

    def graphs(self, model: Architecture, weights: Weights, geometry: Geometry) -> dict[str, ModelProto]: ...

    def token_files(self, model: Architecture, scores: list[float]) -> dict[str, str]: ...

    def describe(self, model: Architecture, checkpoint: Checkpoint, geometry: Geometry) -> Description: ...
