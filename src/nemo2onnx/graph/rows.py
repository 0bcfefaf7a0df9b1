"""Between blocks, a batch's frames are one run of rows, [1, rows, width]."""

from nemo2onnx.graph.builder import Builder

# Names of the row axis. Over many rows, passes through memory cost most; over a step's few, the count of nodes does.
FRAMES, DISTANCES = MANY_ROWS = ("all_frames", "distances")


class Rows:
    def __init__(self, g: Builder, x: str, batch: int | str, count: int | None = None) -> None:
        """`x` is [batch, frames, ...]. `count` is its number of frames, if that is fixed."""
        self.g, self.batch, self.count = g, batch, count or "encoded_frames"
        self._rows = FRAMES if count is None else count * batch if isinstance(batch, int) else "step_frames"
        self._count = g.ints(count) if count else g.size(x, 1)

    def declare(self, x: str, width: int) -> str:
        return self.g.declare(x, 1, self._rows, width)

    def join(self, x: str, width: int) -> str:
        return self.declare(self.g.reshape(x, 1, -1, width), width)

    def by_stream(self, x: str, *sizes: int, before: tuple[int, ...] = ()) -> str:
        """[batch, *before, frames, *sizes]."""
        g = self.g
        parts = g.ints(-1, *before), self._count, g.ints(*sizes)
        shape = g.once(parts, lambda: g.op("Concat", *parts, axis=0))
        return g.declare(g.op("Reshape", x, shape), self.batch, *before, self.count, *sizes)
