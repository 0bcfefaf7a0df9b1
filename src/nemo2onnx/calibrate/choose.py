"""Give each layer a format. That is a function of its matrix and the statistics of its input, and nothing else."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nemo2onnx.arrays import Floats
from nemo2onnx.calibrate.observe import InputStatistics, Observer
from nemo2onnx.config.settings import Calibration, Precision
from nemo2onnx.graph.store import Weights
from nemo2onnx.quantize.apply import encode_layer
from nemo2onnx.quantize.formats import FORMATS, TINY
from nemo2onnx.quantize.plan import FormatName, LayerPlan, Layers

# Each precision's recipes, fastest first. A recipe that fails its trial gives way to the next.
RECIPES: dict[Precision, tuple[str, ...]] = {
    "int8": ("fast", "blockwise"),
    "fp16": ("float16-products", "float16-storage"),
    "int4": ("int4", "int4-sparing"),
}
SAMPLE_COLUMNS = 192
FLOAT16_MAX = float(np.finfo(np.float16).max)
# How much of a channel's excess moves into its weights: the half that evens the two out, or nearly all.
OUTLIER_SHARES = (0.5, 0.8)
ZERO_POINTS = (32, 8)
# A more elaborate candidate must cut the error by this factor, which also keeps the last digits from deciding.
WORTHWHILE = 0.95


@dataclass(frozen=True)
class Measured:
    plan: LayerPlan
    error: float


class Layer:
    """One matrix, and the error that each candidate makes on a sample of its frames and outputs."""

    def __init__(self, matrix: Floats, inputs: InputStatistics, output_peak: float) -> None:
        self.size, self._inputs, self._matrix = matrix.size, inputs, matrix
        self.range = max(output_peak, float(inputs.peaks.max()))
        self.errors: dict[FormatName, float] = {}

    @cached_property
    def _row_peaks(self) -> Floats:
        peaks: Floats = np.maximum(self._matrix.max(axis=1), -self._matrix.min(axis=1))
        return peaks

    def half_precision(self, products: bool, headroom: float) -> LayerPlan:
        if self._row_peaks.max() > FLOAT16_MAX:
            return LayerPlan(format="float32")
        return LayerPlan(format="float16" if products and self.range * headroom <= FLOAT16_MAX else "float16-stored")

    def best(self, form: FormatName) -> Measured:
        count = self._matrix.shape[1]
        chosen = np.sort(np.random.default_rng(0).permutation(count)[:SAMPLE_COLUMNS])
        rows, columns = self._inputs.rows, np.ascontiguousarray(self._matrix[:, chosen])
        exact = rows @ columns
        # Frame by frame, so that a few huge frames do not hide what happens to the others.
        power = np.square(exact).sum(axis=1)
        power = np.maximum(power, np.median(power) * 0.01 + TINY)

        def measure(plan: LayerPlan) -> Measured:
            matrix = FORMATS[form].decode(encode_layer(columns, plan))[: len(columns)]
            product = FORMATS[form].round_input(rows / plan.channel_gains(len(columns)), plan) @ matrix
            return Measured(plan, float(np.sqrt(np.mean(np.square(product - exact).sum(axis=1) / power))))

        best = measure(LayerPlan(format=form))
        best = _better(best, (measure(LayerPlan(format=form, outliers=outliers)) for outliers in self._outliers()))
        if form == "int8-frame":
            best = _better(best, (measure(best.plan.model_copy(update={"zero_point": z})) for z in ZERO_POINTS))
        self.errors[form] = best.error
        return best

    def _outliers(self) -> Iterator[dict[int, str]]:
        inputs, weights = (np.log2(np.maximum(peaks, TINY)) for peaks in (self._inputs.peaks, self._row_peaks))
        # Channels that never fire, common after ReLU, say nothing about what is usual.
        inputs, weights = inputs - np.median(inputs[inputs >= inputs.max() - 24]), weights - np.median(weights)
        for share in OUTLIER_SHARES:
            powers = np.floor(np.minimum(share * inputs - (1 - share) * weights, inputs) + 0.25).astype(int)
            if found := np.unique(powers[powers > 0]).tolist():
                yield {2**power: " ".join(map(str, np.flatnonzero(powers == power))) for power in found}


def _better(best: Measured, candidates: Iterable[Measured]) -> Measured:
    for candidate in candidates:
        if candidate.error < best.error * WORTHWHILE:
            best = candidate
    return best


def observed_layers(observer: Observer, weights: Weights) -> dict[str, Layer]:
    return {name: Layer(weights[name], seen, observer.output_peaks[name]) for name, seen in observer.inputs.items()}


def choose(layers: dict[str, Layer], recipe: str, settings: Calibration) -> Layers:
    if recipe in RECIPES["fp16"]:
        products = recipe == "float16-products"
        return {name: layer.half_precision(products, settings.float16_headroom) for name, layer in layers.items()}
    if recipe in RECIPES["int4"]:
        return _four_bits(layers, settings.int4_spared_share if recipe == "int4" else 0.5, settings)
    return {name: _eight_bits(layer, recipe == "fast", settings) for name, layer in layers.items()}


def _eight_bits(layer: Layer, try_fast: bool, settings: Calibration) -> LayerPlan:
    blockwise = layer.best("int8-block")
    if try_fast and (fast := layer.best("int8-frame")).error <= settings.fast_layer_error:
        return fast.plan
    return blockwise.plan if blockwise.error <= settings.blockwise_layer_error else LayerPlan(format="float32")


def _four_bits(layers: dict[str, Layer], spared_share: float, settings: Calibration) -> Layers:
    """Four bits throughout, except that the layers with most error for their size share an allowance of eight."""
    measured = {name: layer.best("int4-block") for name, layer in layers.items()}
    plans = {name: result.plan for name, result in measured.items()}
    allowance = spared_share * sum(layer.size for layer in layers.values())
    for name in sorted(layers, key=lambda name: -(round(measured[name].error, 3) ** 2) / layers[name].size):
        if layers[name].size <= allowance:
            plans[name] = _eight_bits(layers[name], False, settings)
            allowance -= layers[name].size
    return plans
