"""The encoders that are compared: float, ONNX Runtime's stock recipe, and the project's recipes."""

import inspect
import logging
import tempfile
from functools import cached_property, partialmethod
from pathlib import Path
from unittest.mock import patch

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic

from benchmarks.real_weights.cache import cached, digest, made
from nemo2onnx.arrays import Floats
from nemo2onnx.calibrate import observe
from nemo2onnx.calibrate.choose import RECIPES, Layer, choose, observed_layers
from nemo2onnx.config.settings import Calibration
from nemo2onnx.graph.save import save_whole
from nemo2onnx.graph.store import Weights
from nemo2onnx.quantize import apply, formats
from nemo2onnx.quantize.plan import Layers, Plan
from nemo2onnx.quantize.true_rounding import with_true_rounding
from nemo2onnx.runtime.session import Session

# The operators that each may quantize. Ours leave convolutions float, so the second is the like-for-like baseline.
STOCK = {"stock": None, "stock-matmul": ["MatMul"]}
OURS = {"blockwise": "blockwise", "default": "fast", "int4": "int4", "fp16": "float16-products"}


class Variants:
    def __init__(self, graph: Path, calibration: list[Floats], settings: Calibration) -> None:
        self._graph, self._folder, self._calibration, self._settings = graph, graph.parent, calibration, settings
        self._weights = Weights(self._folder)

    def build(self, variant: str) -> tuple[Path, Layers]:
        """The variant's file, whose name changes when its content would, and its plan if it has one."""
        if variant == "float":
            return self._graph, {}
        if variant in STOCK:
            return made(self._folder / f"{variant}.onnx", lambda path: self._stock(STOCK[variant], path)), {}
        recipe = OURS[variant]
        precision = next(precision for precision, recipes in RECIPES.items() if recipe in recipes)
        plan = Plan(recipe=recipe, layers={precision: choose(self.layers, recipe, self._settings)})
        (self._folder / f"{variant}.plan.json").write_text(plan.readable())
        key = digest(plan.readable(), inspect.getsource(formats), inspect.getsource(apply))
        path = made(self._folder / f"{variant}-{key}.onnx", lambda path: self._ours(plan, precision, path))
        return path, plan.layers[precision]

    @cached_property
    def layers(self) -> dict[str, Layer]:
        observer = cached(self._folder / f"observed-{digest(inspect.getsource(observe))}.pickle", self._observe)
        return observed_layers(observer, self._weights)

    def _observe(self) -> observe.Observer:
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            with patch.object(Session, "__init__", partialmethod(Session.__init__, threads=1)):
                observer = observe.Observer(self._graph, Path(scratch))
            for features in self._calibration:
                observer.session.run(features)
            observer.close()
        return observer

    def _stock(self, operators: list[str] | None, path: Path) -> None:
        logging.disable(logging.WARNING)  # its advice to pre-process, which sherpa-onnx's scripts do not take either
        quantize_dynamic(onnx.load(self._graph), path, op_types_to_quantize=operators, weight_type=QuantType.QUInt8)
        logging.disable(logging.NOTSET)

    def _ours(self, plan: Plan, precision: str, path: Path) -> None:
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch, patch.object(apply, "MOST_WORKERS", 1):
            apply.quantize_weights(self._weights, plan, Path(scratch))
            weights, model = Weights(self._folder, Path(scratch)), onnx.load(self._graph, load_external_data=False)
            save_whole(apply.quantize_graph(model, weights, plan.layers[precision], precision), weights, path)
        if precision == "fp16":  # a CPU would otherwise compute these products in float32
            with_true_rounding(path, path)
