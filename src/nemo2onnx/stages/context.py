"""What a stage is given."""

from dataclasses import dataclass
from pathlib import Path

from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.checkpoint.contexts import check_geometry
from nemo2onnx.config.params import conf_key
from nemo2onnx.config.settings import Params, Variant
from nemo2onnx.errors import UserError
from nemo2onnx.files import read_json
from nemo2onnx.workspace import Workspace


@dataclass(frozen=True)
class Context:
    workspace: Workspace
    params: Params
    key: str  # the checkpoint, variant, quantization or build to work on
    scratch: Path

    def architecture(self, checkpoint: str) -> Architecture:
        return Architecture(**read_json(self.workspace.artifact("architectures", checkpoint, "architecture.json")))

    def scores(self, checkpoint: str) -> list[float]:
        return list(read_json(self.workspace.artifact("architectures", checkpoint, "scores.json")))

    def checked_variant(self, key: str) -> tuple[Variant, Architecture]:
        variant = self.params.variants[key]
        model = self.architecture(variant.checkpoint)
        try:
            check_geometry(model, variant.geometry, variant.allow_untrained_context)
        except UserError as error:
            raise UserError(f"{conf_key(['variants', key])}: {error}") from error
        return variant, model
