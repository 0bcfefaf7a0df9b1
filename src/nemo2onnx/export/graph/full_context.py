"""Attention over a whole clip."""

import numpy as np
from onnx import GraphProto

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.export.graph.attention import HIDDEN, by_head, content_biases, frequencies, multi_head
from nemo2onnx.export.graph.builder import END, Builder
from nemo2onnx.export.graph.frame_layout import DISTANCES
from nemo2onnx.export.graph.history import Keys

BLOCK = 128  # queries, at most


class FullContext:
    """Attends at any distance. The embeddings are made and projected at run time, so no length is too long.

    Queries go in equal blocks. A block is scored only against the distances that it meets, which are little more than
    half of a long clip's, and memory grows only with the length.
    """

    def __init__(self, g: Builder, model: Architecture, frames: str, valid: str) -> None:
        self.g = g
        self.model = model
        self.count = g.size(frames, 1)
        self.mask = g.op("Where", g.unsqueeze(valid, 1, 2), g.constant(0), g.constant(HIDDEN))
        blocks = _divide_up(g, self.count, g.ints(BLOCK))
        self.size = _divide_up(g, self.count, blocks)
        self.skewed_shape = g.op("Concat", g.ints(0, 0), self.size, g.ints(-1), axis=0)
        padded = g.op("Mul", blocks, self.size)
        # From one distance too far: that spare column is what lets `_block` skew rows without padding them.
        distances = g.cast(_range(g, padded, g.op("Neg", self.count), g.ints(-1)), np.float32)
        angles = g.op("Mul", g.unsqueeze(distances, 1, 2), g.constant(frequencies(model.width)[:, None]))
        pairs = g.op("Concat", g.op("Sin", angles), g.op("Cos", angles), axis=2)
        self.embeddings = g.declare(g.reshape(pairs, 1, -1, model.width), 1, DISTANCES, model.width)
        # For each block: its queries, padded with the clip's last, and where its distances start and end.
        starts = g.unsqueeze(_range(g, g.ints(0), padded, self.size), 1)
        queries = g.op("Add", starts, _range(g, g.ints(0), self.size, g.ints(1)))
        remaining = g.op("Sub", padded, starts)
        self.scanned = (
            g.op("Min", queries, g.op("Sub", self.count, g.scalar(1))),
            g.op("Sub", remaining, self.size),
            g.op("Add", remaining, self.count),
        )

    def attend(self, query: str, keys: Keys, name: str) -> str:
        g = self.g
        model = self.model
        table = g.reshape(g.linear(self.embeddings, f"{name}.position"), -1, 1, model.heads, model.head_width)
        body = self._block(query, Keys(by_head(g, model, keys.keys), by_head(g, model, keys.values)), table, name)
        blocks = g.op("Scan", *self.scanned, body=body, num_scan_inputs=len(self.scanned))
        return g.slice(g.reshape(g.transpose(blocks, 1, 0, 2, 3), 0, -1, model.width), 0, self.count, 1)

    def _block(self, query: str, keys: Keys, table: str, name: str) -> GraphProto:
        outer = self.g
        model = self.model
        biases = content_biases(outer, model, name)
        query_bias = outer.reshape(outer.weight(f"{name}.query.bias"), model.heads, 1, -1)
        position_bias = outer.op("Add", query_bias, outer.weight(f"{name}.position_bias"))
        g = outer.nested()
        query = g.op("Gather", query, g.input(f"{g.prefix}queries", np.int64, "block"), axis=1)
        first, end = (g.input(f"{g.prefix}{bound}", np.int64, 1) for bound in ("first", "end"))
        table = g.transpose(g.slice(table, first, end, 0), 1, 2, 3, 0)  # an order that the product takes as it is
        biased = g.op("Add", by_head(g, model, query), position_bias)
        by_distance = g.reshape(g.op("MatMul", biased, table), 0, 0, -1)
        # Read back with rows one shorter, row i starts i columns earlier, and column j holds the distance to key j.
        skewed = g.op("Reshape", g.slice(by_distance, self.size, END, 2), self.skewed_shape)
        scores = g.op("Add", g.slice(skewed, 0, self.count, 3), self.mask)
        attended = multi_head(g, model, query, keys, biases, scores)
        g.output(attended, f"{g.prefix}attended", np.float32, "batch", "block", model.width)
        return g.graph("block")


def _divide_up(g: Builder, value: str, by: str) -> str:
    return g.op("Div", g.op("Sub", g.op("Add", value, by), g.scalar(1)), by)


def _range(g: Builder, start: str, end: str, step: str) -> str:
    """Add a Range whose bounds are vectors of one element."""
    return g.op("Range", *(g.op("Squeeze", bound) for bound in (start, end, step)))
