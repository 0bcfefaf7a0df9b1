"""What a stage is given."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json
from nemo2onnx.core.settings import Params, Variant
from nemo2onnx.export.checkpoint.contexts import check_geometry
from nemo2onnx.pipeline.conf.params import conf_key
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.runtime.manifest import Provenance

# `nemo2onnx export` puts the user's command line in this variable, so that its stages can quote it in advice.
EXPORT_VARIABLE = "NEMO2ONNX_EXPORT_COMMAND"


@dataclass(frozen=True)
class Context:
    workspace: Workspace
    params: Params
    key: str  # The checkpoint, variant, quantization or build to work on.
    scratch: Path

    def architecture(self, checkpoint: str) -> Architecture:
        return Architecture(**read_json(self.workspace.architecture(checkpoint)))

    def command_with(self, override: str) -> str:
        """Return advice for the user: the command that repeats this build with one more Hydra override."""
        if export := os.environ.get(EXPORT_VARIABLE):
            return f"{export} --set {shlex.quote(override)}"
        command = shlex.join(["nemo2onnx", "build", self.key, *self.params.overrides, override])
        setting, _, value = override.lstrip("+").partition("=")
        return f"{command}\nThat lasts for one command. To keep it, set {conf_key(setting.split('.'))} to {value}."

    def provenance(self, checkpoint: str) -> Provenance:
        """Return where the checkpoint came from, as an archive's manifest records it."""
        return Provenance(**read_json(self.workspace.provenance(checkpoint)))

    def scores(self, checkpoint: str) -> list[float]:
        return list(read_json(self.workspace.hotword_scores(checkpoint)))

    def checked_variant(self, key: str) -> tuple[Variant, Architecture]:
        variant = self.params.variants[key]
        model = self.architecture(variant.checkpoint)
        try:
            check_geometry(model, variant.geometry, variant.allow_untrained_context)
        except UserError as error:
            raise UserError(f"{conf_key(['variants', key])}: {error}") from error
        return variant, model
