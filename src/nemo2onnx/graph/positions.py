"""Which keys a query sees, and the part of its scores that depends on the distance to them."""

from typing import Protocol

import numpy as np

from nemo2onnx.arrays import Floats
from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.geometry import Geometry
from nemo2onnx.graph.builder import END, Builder
from nemo2onnx.graph.rows import DISTANCES

HIDDEN = -1e30


class Positions(Protocol):
    def scores(self, query: str, attention: str) -> str:
        """What to add to the content scores [batch, heads, queries, keys] of the block named `attention`."""


def _frequencies(width: int) -> Floats:
    exponents = np.arange(0, width, 2, dtype=np.float32) * np.float32(-np.log(1e4) / width)  # float32, as in NeMo
    return np.exp(exponents.astype(np.float64)).astype(np.float32)


class FullContext:
    """Any distance: the embeddings are made and projected at run time, so no length is too long."""

    def __init__(self, g: Builder, model: Architecture, frames: str, valid: str) -> None:
        self.g, self.model = g, model
        self.mask = g.op("Where", g.unsqueeze(valid, 1, 2), g.constant(0), g.constant(HIDDEN))
        self.count = g.size(frames, 1)
        count = g.cast(g.op("Squeeze", self.count), np.float32)
        # From `count`, not `count - 1`: the spare first column is what lets `scores` skew rows without padding.
        distances = g.op("Range", count, g.op("Neg", count), g.constant(-1))
        angles = g.op("Mul", g.unsqueeze(distances, 1, 2), g.constant(_frequencies(model.width)[:, None]))
        pairs = g.op("Concat", g.op("Sin", angles), g.op("Cos", angles), axis=2)
        self.embeddings = g.declare(g.reshape(pairs, 1, -1, model.width), 1, DISTANCES, model.width)
        self.skewed_shape = g.op("Concat", g.ints(0, 0), self.count, g.ints(-1), axis=0)

    def scores(self, query: str, attention: str) -> str:
        g, model = self.g, self.model
        table = g.reshape(g.linear(self.embeddings, f"{attention}.position"), -1, 1, model.heads, model.head_width)
        query = g.op("Add", query, g.weight(f"{attention}.position_bias"))
        by_distance = g.op("MatMul", query, g.transpose(table, 1, 2, 3, 0))  # an order that the product takes as it is
        # Read back with rows one shorter, row i starts i columns earlier, and column j holds distance i - j.
        skewed = g.op("Reshape", g.slice(g.reshape(by_distance, 0, 0, -1), self.count, END, 2), self.skewed_shape)
        return g.op("Add", g.slice(skewed, 0, self.count, 3), self.mask)


class LimitedContext:
    """The mask bounds the distance, so each layer's projected embeddings are a small constant table."""

    def __init__(
        self,
        g: Builder,
        model: Architecture,
        geometry: Geometry,
        frames: str,
        keys: str,
        valid: str | None = None,
    ) -> None:
        """`keys` [batch, keys] holds each key's position, with the first query at 0; `valid` says which exist."""
        self.g, self.model = g, model
        queries, keys = g.unsqueeze(g.positions(frames, 1), 1), g.unsqueeze(keys, 1, 2)
        offset = g.op("Sub", keys, g.op("Sub", queries, g.op("Mod", queries, g.scalar(geometry.chunk))))
        visible = g.op(
            "And",
            g.op("GreaterOrEqual", offset, g.scalar(-geometry.left)),
            g.op("Less", offset, g.scalar(geometry.chunk + geometry.right)),
        )
        visible = g.op("And", visible, g.unsqueeze(valid, 1, 2)) if valid else visible
        # One column more than a query can see: the first is the mask, and every hidden key reads it.
        self.distances = range(-geometry.chunk - geometry.right, geometry.left + geometry.chunk)
        column = g.op("Sub", g.op("Sub", queries, keys), g.scalar(self.distances.start))
        self.columns = g.op("Expand", g.op("Mul", column, g.cast(visible, np.int64)), g.ints(model.heads, 1, 1))

    def scores(self, query: str, attention: str) -> str:
        g = self.g
        table = _projected_embeddings(self.distances, g.weights[f"{attention}.position.weight"])
        table = table.reshape(len(table), self.model.heads, -1).transpose(1, 2, 0)
        bias = g.weights[f"{attention}.position_bias"].astype(np.float64)
        offsets = sum(bias[:, :, [row]] * table[:, [row]] for row in range(self.model.head_width))  # in a fixed order
        offsets = np.where(np.arange(len(self.distances)) == 0, HIDDEN, offsets)
        by_distance = g.op("Add", g.op("MatMul", query, g.constant(table)), g.constant(offsets))
        return g.op("GatherElements", by_distance, self.columns, axis=3)


def _projected_embeddings(distances: range, weight: Floats) -> Floats:
    angles = np.outer(distances, _frequencies(len(weight)).astype(np.float64))
    embeddings = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(distances), -1)
    # As integers small enough for float64 to sum exactly, the product is the same on any CPU and any thread count.
    unit = 2.0 ** ((53 - (len(weight) - 1).bit_length()) // 2)
    peak = np.maximum(np.abs(weight).max(axis=0), np.float32(1e-30)).astype(np.float64)
    product = np.rint(embeddings * unit) @ np.rint(weight / peak * unit) + 0.0  # adding 0 turns -0 into 0
    table: Floats = (product * (peak / unit**2)).astype(np.float32)
    return table
