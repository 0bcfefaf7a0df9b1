"""Layer norm and the residual sum before it, in two forms. In sherpa-onnx's build, LayerNormalization is far slower."""

from nemo2onnx.export.graph.builder import CONTRIB, Builder
from nemo2onnx.export.graph.frame_layout import Rows

EPSILON = 1e-5


class Norms:
    """Each row as a channel of InstanceNormalization, which is quick in every build. Rows must be [1, rows, width]."""

    def __init__(self, g: Builder, rows: Rows, width: int) -> None:
        self.g = g
        self.rows = rows
        self.width = width
        self._neutral: list[str] = []  # a gain and a shift for each row; every norm has the same rows

    def of(self, x: str, name: str, result: str = "") -> str:
        g = self.g
        self._neutral = self._neutral or [g.op("Expand", g.constant(value), g.size(x, 1)) for value in (1, 0)]
        gain, shift = self._affine(name)
        x = self.rows.declare(g.op("InstanceNormalization", x, *self._neutral, epsilon=EPSILON), self.width)
        return self.rows.declare(g.op("Add", g.op("Mul", x, gain), shift, result=result), self.width)

    def of_sum(self, x: str, hidden: str, matrix: str, name: str, result: str = "") -> tuple[str, str]:
        """Project `hidden` onto the residual `x`. Returns the sum's norm and the sum, which is void with a `result`."""
        x = self.rows.declare(self.g.op("Add", x, self.g.linear(hidden, matrix)), self.width)
        return self.of(x, name, result), x

    def _affine(self, name: str) -> list[str]:
        return [self.g.weight(f"{name}.weight"), self.g.weight(f"{name}.bias")]


class FusedNorms(Norms):
    """One node for five, which pays over a step's few rows. Over many it is slow in ONNX Runtime 1.32."""

    def of(self, x: str, name: str, result: str = "") -> str:
        return self._fused(x, x, *self._affine(name), epsilon=4 * EPSILON, result=result)  # the norm of x + x

    def of_sum(self, x: str, hidden: str, matrix: str, name: str, result: str = "") -> tuple[str, str]:
        g = self.g
        inputs = [g.op("MatMul", hidden, g.weight(f"{matrix}.weight")), x, *self._affine(name)]
        inputs += [g.weight(f"{matrix}.bias")] if f"{matrix}.bias" in g.weights else []
        normed = self._fused(*inputs, epsilon=EPSILON, result=result)
        if not result:
            g.nodes[-1].output.extend(["", "", x := self.rows.declare(f"{normed}_sum", self.width)])
        return normed, x

    def _fused(self, *inputs: str, epsilon: float, result: str) -> str:
        normed = self.g.op("SkipLayerNormalization", *inputs, result=result, domain=CONTRIB, epsilon=epsilon)
        return self.rows.declare(normed, self.width)
