"""Between blocks, a batch's frames are one run of rows, [1, rows, width]."""

from nemo2onnx.graph.builder import Builder

# Names of the row axis. Over many rows, passes through memory cost most; over a step's few, the count of nodes does.
FRAMES, DISTANCES = MANY_ROWS = ("all_frames", "distances")
STEP_FRAMES = "step_frames"


class Rows:
    """Only rows have their sizes named. A buffer kept for a rarer shape would be out of the cache at its next use."""

    def __init__(self, g: Builder, x: str, name: str) -> None:
        """`x` is [batch, frames, ...]."""
        self.g, self._name, self._count = g, name, g.size(x, 1)

    def declare(self, x: str, width: int) -> str:
        return self.g.declare(x, 1, self._name, width)

    def join(self, x: str, width: int) -> str:
        return self.declare(self.g.reshape(x, 1, -1, width), width)

    def by_stream(self, x: str, *sizes: int, before: tuple[int, ...] = ()) -> str:
        """[batch, *before, frames, *sizes]."""
        g = self.g
        parts = g.ints(-1, *before), self._count, g.ints(*sizes)
        return g.op("Reshape", x, g.once(parts, lambda: g.op("Concat", *parts, axis=0)))
