"""How a matrix [inputs, outputs] can be stored and multiplied. Element-wise arithmetic only, so bytes never vary."""

from typing import Any, NamedTuple

import numpy as np

from nemo2onnx.core.arrays import Array, Floats
from nemo2onnx.export.graph.builder import CONTRIB, Builder
from nemo2onnx.export.graph.frame_layout import MANY_ROWS
from nemo2onnx.export.quantize.plan import FormatName, LayerPlan

type Parts = dict[str, Array]
type Axis = int | str | None  # of the rows in [1, rows, inputs]: their count or its name, if declared
TINY = np.float32(1e-20)
VECTOR_FLOATS = 16


class Sizes(NamedTuple):
    rows: Axis
    inputs: int
    outputs: int


class Format:
    """Half-precision storage with float32 arithmetic, and the base of the others."""

    parts: tuple[str, ...] = ("values",)
    tolerance = 1e-3  # the most that storing may change a weight, as a share of the matrix's largest

    def encode(self, matrix: Floats) -> Parts:
        return {"values": matrix.astype(np.float16)}

    def decode(self, parts: Parts) -> Floats:
        """Return the matrix that `parts` stand for; it may have extra rows of padding."""
        return parts["values"].astype(np.float32)

    def round_input(self, rows: Floats, layer: LayerPlan) -> Floats:
        """Return the input as the kernel sees it."""
        return rows

    def prepare(self, g: Builder, x: str, layer: LayerPlan, rows: Axis) -> tuple[str, ...]:
        """Add the nodes that work on the input alone. Layers with the same input share them."""
        return (x,)

    def multiply(self, g: Builder, x: tuple[str, ...], parts: list[str], sizes: Sizes) -> str:
        return _float_product(g, x[0], g.cast(parts[0], np.float32), sizes.rows)


class Float16(Format):
    """The product in half precision. Everything around it, norms and attention scores included, stays float32."""

    def round_input(self, rows: Floats, layer: LayerPlan) -> Floats:
        return rows.astype(np.float16).astype(np.float32)

    def prepare(self, g: Builder, x: str, layer: LayerPlan, rows: Axis) -> tuple[str, ...]:
        return (g.cast(x, np.float16),)

    def multiply(self, g: Builder, x: tuple[str, ...], parts: list[str], sizes: Sizes) -> str:
        return g.cast(_float_product(g, x[0], parts[0], sizes.rows), np.float32)


def _float_product(g: Builder, x: str, matrix: str, rows: Axis) -> str:
    # Where the rows fill one vector, the matrix goes on the left: the kernel then reads it once, while it computes.
    if rows != VECTOR_FLOATS:
        return g.op("MatMul", x, matrix)
    return g.transpose(g.op("MatMul", g.transpose(matrix, 1, 0), g.transpose(x, 0, 2, 1)), 0, 2, 1)


class Int8Frame(Format):
    """The fastest kernel: signed weights with a scale per output, unsigned inputs with a scale per frame."""

    parts = ("values", "scales")
    tolerance = 0.01

    def encode(self, matrix: Floats) -> Parts:
        # Without VNNI, x86 sums two neighbouring products in 16 bits. With no pair of weights past 128, that holds.
        pairs = matrix[0 : len(matrix) - 1 : 2] + matrix[1::2]
        scales = np.maximum(_peak(matrix, 0), _peak(pairs, 0)) / np.float32(127)
        return {"values": np.rint(matrix / scales).astype(np.int8), "scales": scales}

    def decode(self, parts: Parts) -> Floats:
        matrix: Floats = parts["values"] * parts["scales"]
        return matrix

    def round_input(self, rows: Floats, layer: LayerPlan) -> Floats:
        up, down = self._steps(layer)
        step = np.maximum(np.maximum(rows.max(axis=1) * up, rows.min(axis=1) * down), TINY)[:, None]
        rounded: Floats = np.rint(rows / step) * step
        return rounded

    def prepare(self, g: Builder, x: str, layer: LayerPlan, rows: Axis) -> tuple[str, ...]:
        up, down = self._steps(layer)
        # A frame of zeros divides by zero here. Its codes then mean nothing, and are multiplied by zero.
        zero = g.constant(layer.zero_point, np.uint8)
        if rows not in MANY_ROWS:
            # This takes the fewest nodes: with a negative slope, one maximum finds the peak on either side of zero.
            peak = g.op("ReduceMax", g.op("LeakyRelu", x, alpha=float(down / up)), axes=[-1])
            return g.op("QuantizeLinear", g.op("Div", x, peak), g.constant(up), zero), peak, zero, g.constant(up)
        above = g.op("Mul", g.op("ReduceMax", x, axes=[-1]), g.constant(up))
        step = g.op("Max", above, g.op("Mul", g.op("ReduceMin", x, axes=[-1]), g.constant(down)))
        steps = g.op("Squeeze", step, g.ints(0, 2))
        zeros = g.once((rows, zero), lambda: g.op("Expand", zero, g.op("Shape", steps)))
        return g.op("QuantizeLinear", x, steps, zeros, axis=1), step, zero

    def multiply(self, g: Builder, x: tuple[str, ...], parts: list[str], sizes: Sizes) -> str:
        codes, step, zero, *unit = x
        values, scales = parts
        if unit:  # with an axis too many, the scales are applied in a pass of their own and not copied one by one
            scales = g.unsqueeze(g.op("Mul", scales, *unit), 0, 1)
        return g.op("MatMulIntegerToFloat", codes, values, step, scales, zero, domain=CONTRIB)

    @staticmethod
    def _steps(layer: LayerPlan) -> tuple[np.float32, np.float32]:
        return np.float32(1 / (255 - layer.zero_point)), np.float32(-1 / layer.zero_point)


class Int8Block(Format):
    """Weights and inputs both scaled in short blocks along the input: slower, and untroubled by outliers."""

    parts = ("values", "scales")
    tolerance = 0.005
    block = 32
    code_bits = 8

    def encode(self, matrix: Floats) -> Parts:
        blocks = self._blocks(matrix.T)
        scales = _peak(blocks, 2) / np.float32(127)
        return {"values": (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8), "scales": scales.ravel()}

    def decode(self, parts: Parts) -> Floats:
        codes = self._codes(parts["values"]).astype(np.float32) - np.float32(2 ** (self.code_bits - 1))
        matrix: Floats = (codes * parts["scales"].reshape(len(codes), -1, 1)).reshape(len(codes), -1).T
        return matrix

    def round_input(self, rows: Floats, layer: LayerPlan) -> Floats:
        blocks = self._blocks(rows)
        step = _peak(blocks, 2)[..., None] / np.float32(127)
        rounded: Floats = (np.rint(blocks / step) * step).reshape(len(rows), -1)[:, : rows.shape[1]]
        return rounded

    def multiply(self, g: Builder, x: tuple[str, ...], parts: list[str], sizes: Sizes) -> str:
        form: dict[str, Any] = {"K": sizes.inputs, "N": sizes.outputs, "bits": self.code_bits, "block_size": self.block}
        return g.op("MatMulNBits", *x, *parts, domain=CONTRIB, accuracy_level=4, **form)  # 4: integer kernels

    def _codes(self, values: Array) -> Array:
        return values

    def _blocks(self, rows: Floats) -> Floats:
        padded = np.pad(np.ascontiguousarray(rows), ((0, 0), (0, -rows.shape[1] % self.block)))
        return padded.reshape(len(rows), -1, self.block)


class Int4Block(Int8Block):
    tolerance = 0.3
    block = 64
    code_bits = 4
    # The code that a block's largest weight lands on before clipping. Past 8 it is clipped, to round the rest finer.
    PEAK_CODES = (7.0, 7.6, 8.2, 8.8, 9.4)
    ROWS_AT_ONCE = 64  # small enough for the search to stay in the processor's cache

    def encode(self, matrix: Floats) -> Parts:
        blocks = self._blocks(matrix.T)
        fits = [self._fit(blocks[row : row + self.ROWS_AT_ONCE]) for row in range(0, len(blocks), self.ROWS_AT_ONCE)]
        codes, scales = (np.concatenate(pieces) for pieces in zip(*fits, strict=True))
        return {"values": codes[..., ::2] | codes[..., 1::2] << 4, "scales": scales.ravel()}

    def _fit(self, blocks: Floats) -> tuple[Array, Floats]:
        """Of several roundings, each with its least-squares scale, take the scale with the smallest error."""
        high, low = blocks.max(axis=2), blocks.min(axis=2)
        extreme = np.where(high > -low, np.maximum(high, TINY), np.minimum(low, -TINY))
        best_gain, best = np.zeros_like(extreme), extreme / np.float32(-8)  # the negative side has one more code
        for peak_code in self.PEAK_CODES:
            codes = np.clip(np.rint(blocks * (np.float32(-peak_code) / extreme)[..., None]), -8, 7)
            overlap, power = (codes * blocks).sum(axis=2), np.maximum(np.square(codes).sum(axis=2), 1)
            gain = overlap * overlap / power
            best, best_gain = np.where(gain > best_gain, overlap / power, best), np.maximum(gain, best_gain)
        return (np.clip(np.rint(blocks / best[..., None]), -8, 7) + 8).astype(np.uint8), best.astype(np.float32)

    def _codes(self, values: Array) -> Array:
        return np.stack([values & 15, values >> 4], axis=-1).reshape(*values.shape[:2], -1)


class Float16Rows(Format):
    """An embedding table: rows are looked up, not multiplied."""

    def multiply(self, g: Builder, x: tuple[str, ...], parts: list[str], sizes: Sizes) -> str:
        return g.cast(g.op("Gather", *parts, *x), np.float32)


class Int8Rows(Format):
    parts = ("values", "scales")
    tolerance = 0.005
    decode = Int8Frame.decode

    def encode(self, matrix: Floats) -> Parts:
        scales = _peak(matrix, 1)[:, None] / np.float32(127)
        return {"values": np.rint(matrix / scales).astype(np.int8), "scales": scales}

    def multiply(self, g: Builder, x: tuple[str, ...], parts: list[str], sizes: Sizes) -> str:
        values, scales = (g.op("Gather", part, *x) for part in parts)
        return g.op("Mul", g.cast(values, np.float32), scales)


def _peak(values: Floats, axis: int) -> Floats:
    peak: Floats = np.maximum(values.max(axis=axis, initial=TINY), -values.min(axis=axis, initial=0))
    return peak


FORMATS: dict[FormatName, Format] = {
    "float16": Float16(),
    "float16-stored": Format(),
    "float16-rows": Float16Rows(),
    "int8-frame": Int8Frame(),
    "int8-block": Int8Block(),
    "int8-rows": Int8Rows(),
    "int4-block": Int4Block(),
}
