"""The model sets that race: the stock export, a workspace's bundles, and what else its weights could become."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.files import read_json
from nemo2onnx.core.geometry import Geometry, Mode
from nemo2onnx.core.settings import Precision
from nemo2onnx.export.assemble.blueprint import Blueprint
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.quantize.apply import quantize_weights
from nemo2onnx.export.quantize.plan import Plan
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.speech.audio import read_audio
from nemo2onnx.stages.context import Context
from nemo2onnx.stages.metadata import read_blueprint


@dataclass(frozen=True)
class Entry:
    """One build of a workspace."""

    workspace: Workspace
    key: str

    @cached_property
    def blueprint(self) -> Blueprint:
        params = read_params(self.workspace.params)
        return read_blueprint(Context(self.workspace, params, self.key, self.workspace.artifact("scratch")))

    @property
    def name(self) -> str:
        return self.key.rpartition("-")[0]

    @property
    def geometry(self) -> Geometry:
        return self.blueprint.geometry

    @property
    def bundle(self) -> Path:
        return self.workspace.bundle(self.key)

    @cached_property
    def audio(self) -> Floats:
        return read_audio(self.workspace.speech(self.blueprint.variant.checkpoint, "gates") / "long.wav")

    def stock(self, precision: Precision = "int8") -> Path:
        """Kept in the workspace, as making one takes a minute."""
        if not (folder := self.stock_folder(precision)).exists():
            subprocess.run(self.stock_command(precision), check=True, capture_output=True)
        return folder

    def stock_folder(self, precision: Precision = "int8") -> Path:
        source = read_json(self.workspace.provenance(self.blueprint.variant.checkpoint))
        return self.workspace.artifact("stock", f"{self.name}-{precision}-{source['sha256'][:12]}")

    def stock_command(self, precision: Precision) -> list[str]:
        module = "six_port" if self.geometry.mode == "six-port" else "export"
        arguments = [str(self.workspace.root), self.name, str(self.stock_folder(precision)), precision]
        return [sys.executable, "-m", f"benchmarks.stock.{module}", *arguments]

    @contextmanager
    def remade(
        self, precision: Precision = "int8", plan: Plan | None = None, mode: Mode | None = None
    ) -> Iterator[Path]:
        """The same weights at another precision, under another plan or in another mode. No gate is run."""
        with TemporaryDirectory(dir=self.workspace.artifact()) as name:
            folder, blueprint = Path(name), self.blueprint
            if plan:
                floats = self.workspace.weights(blueprint.variant.checkpoint, "fp32")
                quantize_weights(Weights(floats), plan, folder)
                blueprint = replace(blueprint, plan=plan, weights=Weights(floats, folder))
            if mode:
                variant = blueprint.variant.model_copy(update={"mode": mode})
                graphs = blueprint.target.graphs(blueprint.model, blueprint.weights, variant.geometry)
                blueprint = replace(blueprint, variant=variant, graphs=graphs)
            blueprint.write_models(precision, folder / "models")
            shutil.copy(self.bundle / "tokens.txt", folder / "models")
            yield folder / "models"
