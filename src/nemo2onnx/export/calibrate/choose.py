"""Give each layer a format. The choice depends only on the matrices and on the statistics of their inputs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.settings import Calibration, Precision
from nemo2onnx.export.calibrate.observe import InputStatistics, Observer
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.quantize.apply import encode_layer
from nemo2onnx.export.quantize.formats import FORMATS, TINY
from nemo2onnx.export.quantize.plan import FormatName, LayerPlan, Layers

# Each precision's recipes, fastest first. A recipe that fails its trial gives way to the next.
RECIPES: dict[Precision, tuple[str, ...]] = {
    "int8": ("fast", "blockwise"),
    "fp16": ("float16-products", "float16-storage"),
    "int4": ("int4", "int4-sparing"),
}
SAMPLE_COLUMNS = 384
FLOAT16_MAX = float(np.finfo(np.float16).max)
# These are added to a shift before it is rounded down. The first moves only clear outliers; the second rounds evenly.
ROUNDINGS = (0.25, 0.5)
# Low zero points suit inputs that are mostly positive: swish and GELU go a little below zero, and ReLU not at all.
ZERO_POINTS = (64, 32, 16, 4)
LOPSIDED_RATIO = 1.25  # try them where a typical frame's maximum is over this many times its minimum's size
# A more elaborate candidate must cut the error by this factor, which also keeps the last digits from deciding.
WORTHWHILE_ERROR_RATIO = 0.95


@dataclass(frozen=True)
class MeasuredPlan:
    plan: LayerPlan
    error: float
    matrix: Floats  # the sampled columns, as the plan rounds them


class Layer:
    """One matrix, and the error that each candidate makes on a sample of its frames and outputs."""

    def __init__(self, matrix: Floats, inputs: InputStatistics, output_peak: float) -> None:
        self.size = matrix.size
        self.inputs = inputs
        self._matrix = matrix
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

    def best(self, form: FormatName) -> MeasuredPlan:
        count = self._matrix.shape[1]
        chosen = np.sort(np.random.default_rng(0).permutation(count)[:SAMPLE_COLUMNS])
        rows = self.inputs.rows
        columns = np.ascontiguousarray(self._matrix[:, chosen])
        exact = rows @ columns
        # The error is relative to each frame's own power, so that a few huge frames do not hide the others.
        power = np.square(exact - _learned_offset(rows, columns)).sum(axis=1)
        power = np.maximum(power, np.median(power) * 0.01 + TINY)

        def measure(plan: LayerPlan, matrix: Floats) -> MeasuredPlan:
            product = FORMATS[form].round_input(rows / plan.channel_gains(len(columns)), plan) @ matrix
            return MeasuredPlan(plan, float(np.sqrt(np.mean(np.square(product - exact).sum(axis=1) / power))), matrix)

        def shifted(outliers: dict[int, str]) -> MeasuredPlan:
            plan = LayerPlan(format=form, outliers=outliers)
            return measure(plan, FORMATS[form].decode(encode_layer(columns, plan))[: len(columns)])

        best = _best_if_worthwhile(shifted({}), map(shifted, self._outliers(columns)))
        if form == "int8-frame" and np.median(rows.max(axis=1) + LOPSIDED_RATIO * rows.min(axis=1)) > 0:
            plans = [best.plan.model_copy(update={"zero_point": zero}) for zero in ZERO_POINTS]
            best = _best_if_worthwhile(best, [measure(plan, best.matrix) for plan in plans])
        self.errors[form] = best.error
        return best

    def _outliers(self, columns: Floats) -> Iterator[dict[int, str]]:
        """Yield choices of outlier channels, each shifted halfway from its inputs to its weights to even the errors."""
        peaks = np.log2(np.maximum(self.inputs.peaks, TINY))
        # Channels that never fire, common after ReLU, say nothing about what is usual.
        live = peaks >= peaks.max() - 24
        # The peak alone follows one rare frame, and the sample alone misses channels that seldom fire.
        inputs = (peaks + _levels(self.inputs.rows)) / 2
        shifts = (inputs - _levels(columns.T)) / 2
        # The cap is for weights near zero, which would otherwise draw a shift without bound.
        shifts = np.minimum(shifts - np.median(shifts[live]), peaks - np.median(peaks[live]) + 1)
        for rounding in ROUNDINGS:
            powers = np.floor(shifts + rounding).astype(int)
            if found := np.unique(powers[powers > 0]).tolist():
                yield {2**power: " ".join(map(str, np.flatnonzero(powers == power))) for power in found}


def _learned_offset(rows: Floats, columns: Floats) -> Floats:
    """Return the output that all frames share, beyond what random weights give. It acts as a bias and hides errors."""
    usual = np.median(rows, axis=0)
    offset = usual @ columns
    by_chance = np.square(usual) @ np.square(columns).sum(axis=1)
    learned: Floats = offset * max(0, 1 - np.sqrt(by_chance / (np.square(offset).sum() + TINY)))
    return learned


def _levels(vectors: Floats) -> Floats:
    """Return log2 of each channel's root mean square, after scaling each vector to its peak as quantizing does."""
    scaled = vectors / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), TINY)
    levels: Floats = np.log2(np.maximum(np.square(scaled).mean(axis=0), TINY)).astype(np.float32) / np.float32(2)
    return levels


def _best_if_worthwhile(plain: MeasuredPlan, candidates: Iterable[MeasuredPlan]) -> MeasuredPlan:
    best = min(candidates, key=lambda candidate: candidate.error, default=plain)
    return best if best.error < plain.error * WORTHWHILE_ERROR_RATIO else plain


def observed_layers(observer: Observer, weights: Weights) -> dict[str, Layer]:
    return {name: Layer(weights[name], seen, observer.output_peaks[name]) for name, seen in observer.inputs.items()}


def choose(layers: dict[str, Layer], recipe: str, settings: Calibration) -> Layers:
    if recipe in RECIPES["fp16"]:
        products = recipe == "float16-products"
        return {name: layer.half_precision(products, settings.float16_headroom) for name, layer in layers.items()}
    if recipe in RECIPES["int4"]:
        return _four_bits(layers, settings.int4_spared_share if recipe == "int4" else 0.5, settings)
    safe = {name: _blockwise(layer, settings) for name, layer in layers.items()}
    return safe | _fast_layers(layers, settings) if recipe == "fast" else safe


def _fast_layers(layers: dict[str, Layer], settings: Calibration) -> Layers:
    """Return plans for the layers that are accurate enough in the fastest format."""
    # Layers that share an input are judged together: softmax magnifies errors that look small in a query or a key.
    plans = {name: layer.best("int8-frame").plan for name, layer in layers.items()}
    hard_inputs = {
        layer.inputs for layer in layers.values() if not layer.errors["int8-frame"] <= settings.fast_layer_error
    }
    return {name: plan for name, plan in plans.items() if layers[name].inputs not in hard_inputs}


def _blockwise(layer: Layer, settings: Calibration) -> LayerPlan:
    blockwise = layer.best("int8-block")
    return blockwise.plan if blockwise.error <= settings.blockwise_layer_error else LayerPlan(format="float32")


def _four_bits(layers: dict[str, Layer], spared_share: float, settings: Calibration) -> Layers:
    """Plan four bits, but spare `spared_share` of the weights, from the layers with most error for their size."""
    plans = {name: layer.best("int4-block").plan for name, layer in layers.items()}
    errors = {name: round(layer.errors["int4-block"], 3) for name, layer in layers.items()}
    weights_to_spare = spared_share * sum(layer.size for layer in layers.values())
    for name in sorted(layers, key=lambda name: -(errors[name] ** 2) / layers[name].size):
        if layers[name].size <= weights_to_spare:
            plans[name] = _blockwise(layers[name], settings)
            weights_to_spare -= layers[name].size
    return plans
