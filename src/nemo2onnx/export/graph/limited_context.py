"""Attention within a chunk, its left context and its look-ahead."""

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.export.graph.attention import HIDDEN, by_head, content_biases, frequencies, multi_head
from nemo2onnx.export.graph.builder import Builder
from nemo2onnx.export.graph.history import Keys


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
        self.g = g
        self.model = model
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
        g = self.g
        model = self.model
        scores = self._scores(by_head(g, model, query), name)
        return multi_head(g, model, query, keys, content_biases(g, model, name), scores)

    def _scores(self, query: str, name: str) -> str:
        g = self.g
        table = _projected_embeddings(self.distances, g.weights[f"{name}.position.weight"])
        table = table.reshape(len(table), self.model.heads, -1).transpose(1, 2, 0)
        bias = g.weights[f"{name}.position_bias"].astype(np.float64)
        bias += g.weights[f"{name}.query.bias"].reshape(bias.shape)
        offsets = sum(bias[:, :, [row]] * table[:, [row]] for row in range(self.model.head_width))  # in a fixed order
        offsets = np.where(np.arange(len(self.distances)) == 0, HIDDEN, offsets)
        by_distance = g.op("Add", g.op("MatMul", query, g.constant(table)), g.constant(offsets))
        return g.op("GatherElements", by_distance, self.columns, axis=3)


def _projected_embeddings(distances: range, weight: Floats) -> Floats:
    angles = np.outer(distances, frequencies(len(weight)).astype(np.float64))
    embeddings = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(distances), -1)
    # As integers small enough for float64 to sum exactly, the product is the same on any CPU and any thread count.
    unit = 2.0 ** ((53 - (len(weight) - 1).bit_length()) // 2)
    peak = np.maximum(np.abs(weight).max(axis=0), np.float32(1e-30)).astype(np.float64)
    product = np.rint(embeddings * unit) @ np.rint(weight / peak * unit) + 0.0  # adding 0 turns -0 into 0
    table: Floats = (product * (peak / unit**2)).astype(np.float32)
    return table
