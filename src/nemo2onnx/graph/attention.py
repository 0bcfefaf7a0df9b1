"""Attention: which keys a query sees, and the part of its scores that depends on the distance to them."""

from typing import Protocol

import numpy as np
from onnx import GraphProto

from nemo2onnx.arrays import Floats
from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.geometry import Geometry
from nemo2onnx.graph.builder import CONTRIB, END, Builder
from nemo2onnx.graph.history import Keys
from nemo2onnx.graph.rows import DISTANCES

HIDDEN = -1e30
BLOCK = 128  # queries, at most


class Attention(Protocol):
    def attend(self, query: str, keys: Keys, name: str) -> str:
        """The values that the block called `name` gathers for its queries. Both are [batch, frames, width].

        The queries come without their bias.
        """


def _attend(g: Builder, model: Architecture, name: str, query: str, keys: Keys, scores: str) -> str:
    """`scores` [batch, heads, queries, keys] is added to the scores by content, and must hold any mask.

    The operator is silently wrong without a bias in ONNX Runtime 1.15, and with a mask of its own up to 1.19.
    """
    biases = g.constant(np.pad(g.weights[f"{name}.query.bias"], (0, 2 * model.width)))
    inputs = query, keys.keys, keys.values, biases, "", scores, *keys.cached
    attended = g.op("MultiHeadAttention", *inputs, domain=CONTRIB, num_heads=model.heads, scale=1.0)
    # It reads cached keys and values only if it is asked for them back.
    g.nodes[-1].output.extend(f"{attended}_{part}" for part in range(len(keys.cached)))
    return attended


def _by_head(g: Builder, model: Architecture, x: str) -> str:
    """[batch, frames, width] to [batch, heads, frames, head width]."""
    return g.transpose(g.reshape(x, 0, 0, model.heads, model.head_width), 0, 2, 1, 3)


def _position_bias(g: Builder, name: str) -> Floats:
    """What a query gains before it meets the distances, [heads, 1, head width]."""
    swap = g.weights[f"{name}.position_bias"]
    return swap + g.weights[f"{name}.query.bias"].reshape(swap.shape)


def _frequencies(width: int) -> Floats:
    exponents = np.arange(0, width, 2, dtype=np.float32) * np.float32(-np.log(1e4) / width)  # float32, as in NeMo
    return np.exp(exponents.astype(np.float64)).astype(np.float32)


class FullContext:
    """Any distance: the embeddings are made and projected at run time, so no length is too long.

    Queries go in blocks. A block meets little more than half of the distances, and memory grows only with the length.
    """

    def __init__(self, g: Builder, model: Architecture, frames: str, valid: str) -> None:
        self.g, self.model, self.count = g, model, g.size(frames, 1)
        self.mask = g.op("Where", g.unsqueeze(valid, 1, 2), g.constant(0), g.constant(HIDDEN))
        self.blocks = _divide_up(g, self.count, g.ints(BLOCK))
        self.size = _divide_up(g, self.count, self.blocks)
        self.padded = g.op("Mul", self.blocks, self.size)
        # From one distance too far: that spare column is what lets `_block` skew rows without padding them.
        first, end = (g.cast(g.op("Squeeze", n), np.float32) for n in (self.padded, g.op("Neg", self.count)))
        distances = g.op("Range", first, end, g.constant(-1))
        angles = g.op("Mul", g.unsqueeze(distances, 1, 2), g.constant(_frequencies(model.width)[:, None]))
        pairs = g.op("Concat", g.op("Sin", angles), g.op("Cos", angles), axis=2)
        self.embeddings = g.declare(g.reshape(pairs, 1, -1, model.width), 1, DISTANCES, model.width)
        self.skewed_shape = g.op("Concat", g.ints(0, 0), self.size, g.ints(-1), axis=0)
        starts = g.op("Range", g.scalar(0), g.op("Squeeze", self.padded), g.op("Squeeze", self.size))
        starts = g.unsqueeze(starts, 1)
        # For each block, its queries, where the last one fills the padding, and its first and last row of the table.
        queries = g.op("Add", starts, g.op("Range", g.scalar(0), g.op("Squeeze", self.size), g.scalar(1)))
        after = g.op("Sub", self.padded, starts)
        self.scanned = (
            g.op("Min", queries, g.op("Sub", self.count, g.scalar(1))),
            g.op("Sub", after, self.size),
            g.op("Add", after, self.count),
        )

    def attend(self, query: str, keys: Keys, name: str) -> str:
        g, model = self.g, self.model
        table = g.reshape(g.linear(self.embeddings, f"{name}.position"), -1, 1, model.heads, model.head_width)
        keys = Keys(_by_head(g, model, keys.keys), _by_head(g, model, keys.values))
        body = self._block(query, keys, table, name)
        blocks = g.op("Scan", *self.scanned, body=body, num_scan_inputs=len(self.scanned))
        return g.slice(g.reshape(g.transpose(blocks, 1, 0, 2, 3), 0, -1, model.width), 0, self.count, 1)

    def _block(self, query: str, keys: Keys, table: str, name: str) -> GraphProto:
        g, model = self.g.nested(), self.model
        queries = g.input(f"{g.prefix}queries", np.int64, "block")
        first, end = (g.input(f"{g.prefix}{bound}", np.int64, 1) for bound in ("first", "end"))
        query, table = g.op("Gather", query, queries, axis=1), g.slice(table, first, end, 0)
        by_head = g.op("Add", _by_head(g, model, query), g.constant(_position_bias(g, name)))
        by_distance = g.op(
            "MatMul", by_head, g.transpose(table, 1, 2, 3, 0)
        )  # an order that the product takes as it is
        # Read back with rows one shorter, row i starts i columns earlier, and column j holds distance i - j.
        skewed = g.op("Reshape", g.slice(g.reshape(by_distance, 0, 0, -1), self.size, END, 2), self.skewed_shape)
        attended = _attend(g, model, name, query, keys, g.op("Add", g.slice(skewed, 0, self.count, 3), self.mask))
        g.output(attended, f"{g.prefix}attended", np.float32, "batch", "block", model.width)
        return g.graph("block")


def _divide_up(g: Builder, value: str, by: str) -> str:
    return g.op("Div", g.op("Sub", g.op("Add", value, by), g.scalar(1)), by)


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

    def attend(self, query: str, keys: Keys, name: str) -> str:
        return _attend(self.g, self.model, name, query, keys, self._scores(_by_head(self.g, self.model, query), name))

    def _scores(self, query: str, name: str) -> str:
        g = self.g
        table = _projected_embeddings(self.distances, g.weights[f"{name}.position.weight"])
        table = table.reshape(len(table), self.model.heads, -1).transpose(1, 2, 0)
        bias = _position_bias(g, name).astype(np.float64)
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
