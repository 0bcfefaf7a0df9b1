"""What both kinds of attention share. Each adds scores by distance to ONNX Runtime's scores by content."""

from typing import Protocol

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import Floats
from nemo2onnx.export.graph.builder import CONTRIB, Builder
from nemo2onnx.export.graph.history import Keys

HIDDEN = -1e30


class Attention(Protocol):
    def attend(self, query: str, keys: Keys, name: str) -> str:
        """Return the values that the block called `name` gathers for its queries. Both are [batch, frames, width].

        The queries come without their bias.
        """


def multi_head(g: Builder, model: Architecture, query: str, keys: Keys, biases: str, scores: str) -> str:
    """Attend, adding `scores` [batch, heads, queries, keys] to the scores by content. They must hold any mask.

    The operator is silently wrong without `biases` in ONNX Runtime 1.15, and with a mask of its own up to 1.19.
    """
    inputs = query, keys.keys, keys.values, biases, "", scores, *keys.cached
    attended = g.op("MultiHeadAttention", *inputs, domain=CONTRIB, num_heads=model.heads, scale=1.0)
    # It reads cached keys and values only if it is asked for them back.
    g.nodes[-1].output.extend(f"{attended}_{part}" for part in range(len(keys.cached)))
    return attended


def content_biases(g: Builder, model: Architecture, name: str) -> str:
    """Return the queries' bias, followed by zeros for the keys and the values."""
    return g.op("Concat", g.weight(f"{name}.query.bias"), g.constant(np.zeros(2 * model.width)), axis=0)


def by_head(g: Builder, model: Architecture, x: str) -> str:
    """Reshape [batch, frames, width] to [batch, heads, frames, head width]."""
    return g.transpose(g.reshape(x, 0, 0, model.heads, model.head_width), 0, 2, 1, 3)


def frequencies(width: int) -> Floats:
    exponents = np.arange(0, width, 2, dtype=np.float32) * np.float32(-np.log(1e4) / width)  # float32, as in NeMo
    return np.exp(exponents.astype(np.float64)).astype(np.float32)
