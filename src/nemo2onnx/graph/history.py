"""What attention and convolution see of the frames around the current ones."""

from typing import Protocol

import numpy as np

from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.geometry import Geometry
from nemo2onnx.graph.builder import END, Builder


class History(Protocol):
    convolution_padding: tuple[int, int]

    def keys_and_values(self, layer: int, x: str) -> list[str]:
        """From the attention block's input to two of [batch, heads, keys, head width]."""

    def convolution_input(self, layer: int, x: str) -> str:
        """[batch, 1, frames, width], with whatever must precede it."""


def _project(g: Builder, model: Architecture, layer: int, x: str) -> str:
    """[batch, 2 x heads, frames, head width]: the keys' heads, then the values'."""
    projected = g.linear(x, f"layers.{layer}.attention.key_value")
    return g.transpose(g.reshape(projected, 0, 0, 2 * model.heads, model.head_width), 0, 2, 1, 3)


class NoHistory:
    """Each call stands alone. `valid` [batch, frames] marks the frames that are not a batch's padding."""

    def __init__(self, g: Builder, model: Architecture, valid: str | None = None) -> None:
        self.g, self.model = g, model
        self.convolution_padding = model.convolution_padding
        self.mask = g.unsqueeze(g.cast(valid, np.float32), 1, 3) if valid else None

    def keys_and_values(self, layer: int, x: str) -> list[str]:
        return self.g.split(_project(self.g, self.model, layer, x), 2, axis=1)

    def convolution_input(self, layer: int, x: str) -> str:
        return self.g.op("Mul", x, self.mask) if self.mask else x


class _Caches:
    """Two caches whose second axis runs over the layers and whose third over time."""

    convolution_padding = (0, 0)

    def __init__(self, g: Builder, model: Architecture, geometry: Geometry, attention: list[str], convolution: str):
        self.g, self.model, self.step = g, model, geometry.step
        self.attention, self.convolution = attention, g.split(convolution, model.layers, axis=1)

    def extend(self, cache: list[str], index: int, x: str) -> str:
        joined = self.g.op("Concat", cache[index], x, axis=2)
        cache[index] = self.g.slice(joined, self.step, END, 2)
        return joined

    def convolution_input(self, layer: int, x: str) -> str:
        return self.extend(self.convolution, layer, x)

    def next_caches(self) -> tuple[str, str]:
        return self.g.op("Concat", *self.attention, axis=1), self.g.op("Concat", *self.convolution, axis=1)


class ProjectedCaches(_Caches):
    """Keeps keys and values, [batch, layers x 2 x heads, left, head width], so that a frame is projected once."""

    def __init__(self, g: Builder, model: Architecture, geometry: Geometry, attention: str, convolution: str) -> None:
        super().__init__(g, model, geometry, g.split(attention, 2 * model.layers, axis=1), convolution)

    def keys_and_values(self, layer: int, x: str) -> list[str]:
        new = self.g.split(_project(self.g, self.model, layer, x), 2, axis=1)
        return [self.extend(self.attention, 2 * layer + part, new[part]) for part in range(2)]


class InputCaches(_Caches):
    """Keeps each attention block's input, [batch, layers, left, width], as NeMo does."""

    def __init__(self, g: Builder, model: Architecture, geometry: Geometry, attention: str, convolution: str) -> None:
        super().__init__(g, model, geometry, g.split(attention, model.layers, axis=1), convolution)

    def keys_and_values(self, layer: int, x: str) -> list[str]:
        g = self.g
        joined = g.op("Squeeze", self.extend(self.attention, layer, g.unsqueeze(x, 1)), g.ints(1))
        return g.split(_project(g, self.model, layer, joined), 2, axis=1)
