"""What attention and convolution see of the frames around the current ones."""

from typing import NamedTuple, Protocol

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.export.graph.builder import END, Builder
from nemo2onnx.export.graph.frame_layout import Rows


class Keys(NamedTuple):
    keys: str  # [batch, frames, width]
    values: str
    cached: tuple[str, ...] = ()  # the keys and the values before those, [batch, heads, left, head width]


class History(Protocol):
    convolution_padding: tuple[int, int]

    def keys(self, layer: int, x: str) -> Keys:
        """Return the keys and values for `x`, the attention block's input rows."""

    def convolution_input(self, layer: int, x: str) -> str:
        """Return `x`, [batch, 1, frames, width], with whatever must precede it."""


def _project(g: Builder, layer: int, x: str) -> str:
    """Project each frame to its key, followed by its value."""
    return g.linear(x, f"layers.{layer}.attention.key_value")


def _split(g: Builder, projected: str, *cached: str) -> Keys:
    keys, values = g.split(projected, 2, axis=2)
    return Keys(keys, values, cached)


class NoHistory:
    """Each call stands alone. `valid` [batch, frames] marks the frames that are not a batch's padding."""

    def __init__(self, g: Builder, model: Architecture, rows: Rows, valid: str | None = None) -> None:
        self.g = g
        self.model = model
        self.rows = rows
        self.convolution_padding = model.convolution_padding
        self.mask = g.unsqueeze(g.cast(valid, np.float32), 1, 3) if valid else None

    def keys(self, layer: int, x: str) -> Keys:
        return _split(self.g, self.rows.by_stream(_project(self.g, layer, x), 2 * self.model.width))

    def convolution_input(self, layer: int, x: str) -> str:
        return self.g.op("Mul", x, self.mask) if self.mask else x


class Caches:
    """Two caches whose second axis runs over the layers and whose third over time. Look-ahead enters neither."""

    # Each cached key's position, with the first new frame at 0: [batch or 1, left].
    cached_positions: str
    batch: int | str

    def __init__(self, g: Builder, model: Architecture, geometry: Geometry, convolution: str) -> None:
        self.g = g
        self.model = model
        self.geometry = geometry
        self.convolution_padding = (0, model.convolution_padding[1])
        self._convolution = g.split(convolution, model.layers, axis=1)

    def keys(self, layer: int, x: str) -> Keys:
        raise NotImplementedError

    def convolution_input(self, layer: int, x: str) -> str:
        self._convolution[layer] = self.g.op("Concat", self._convolution[layer], x, axis=2)
        return self._convolution[layer]

    def next_convolution(self) -> str:
        g = self.g
        step = self.geometry.step
        return g.slice(g.op("Concat", *self._convolution, axis=1), step, step + self.model.convolution_padding[0], 2)


class ProjectedCaches(Caches):
    """Keeps keys and values, [batch, layers x 2 x heads, left, head width], so that a frame is projected once.

    It is a ring: frame n of a stream lies at n mod left, so a step copies the cache once and writes only what is new.
    """

    batch = "batch"

    def __init__(
        self, g: Builder, model: Architecture, geometry: Geometry, attention: str, convolution: str, seen: str
    ) -> None:
        """`seen` [batch] counts each stream's frames so far."""
        super().__init__(g, model, geometry, convolution)
        self._ring = attention
        self._seen = g.unsqueeze(seen, 1)
        self._new = list[str]()
        slots = g.constant(np.arange(geometry.left), np.int64)
        left = g.scalar(geometry.left)
        self.cached_positions = g.op("Sub", g.op("Mod", g.op("Sub", slots, self._seen), left), left)

    def keys(self, layer: int, x: str) -> Keys:
        g = self.g
        heads = self.model.heads
        self._new.append(_project(g, layer, x))
        # Not slices, which ONNX Runtime would cut all at once, long before most of them are read.
        parts = (g.constant(np.arange(heads) + part * heads, np.int64) for part in (2 * layer, 2 * layer + 1))
        return _split(g, self._new[-1], *(g.op("Gather", self._ring, part, axis=1) for part in parts))

    def next_attention(self) -> str:
        g = self.g
        model = self.model
        step = self.geometry.step
        kept = range(max(step - self.geometry.left, 0), step)
        new = g.transpose(g.reshape(g.op("Concat", *self._new, axis=2), 0, 0, -1, model.head_width), 0, 2, 1, 3)
        new = g.slice(new, kept.start, step, 2) if kept.start or self.geometry.right else new
        slots = g.op("Mod", g.op("Add", self._seen, g.constant(kept, np.int64)), g.scalar(self.geometry.left))
        # Each new row's index is its stream, its head and its slot: [batch, layers x 2 x heads, frames, 3].
        streams = g.op("Mul", g.unsqueeze(g.positions(self._ring, 0), 1, 2, 3), g.ints(1, 0, 0))
        moving = g.op("Add", streams, g.op("Mul", g.unsqueeze(slots, 1, 3), g.ints(0, 0, 1)))
        heads = np.arange(model.layers * 2 * model.heads)[:, None, None] * np.array([0, 1, 0])
        return g.op("ScatterND", self._ring, g.op("Add", moving, g.constant(heads, np.int64)), new)


class InputCaches(Caches):
    """Keeps each attention block's input, [layers, 1, left, width], as NeMo does. It takes one stream."""

    batch = 1

    def __init__(self, g: Builder, model: Architecture, geometry: Geometry, attention: str, convolution: str) -> None:
        super().__init__(g, model, geometry, convolution)
        self._inputs = g.split(g.op("Squeeze", attention, g.ints(1)), model.layers, axis=0)
        self.cached_positions = g.constant([np.arange(-geometry.left, 0)], np.int64)

    def keys(self, layer: int, x: str) -> Keys:
        g = self.g
        self._inputs[layer] = g.op("Concat", self._inputs[layer], x, axis=1)
        return _split(g, _project(g, layer, self._inputs[layer]))

    def next_attention(self) -> str:
        g = self.g
        return g.unsqueeze(g.slice(g.op("Concat", *self._inputs, axis=0), self.geometry.step, END, 1), 1)
