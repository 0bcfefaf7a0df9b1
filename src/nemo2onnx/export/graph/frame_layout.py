"""How frames lie between blocks: [batch, frames, width], or with a batch's clips joined, [1, rows, width]."""

from nemo2onnx.export.graph.builder import Builder

# Names of a long row axis. Over many rows, passes through memory cost most; over a few, the count of nodes.
FRAMES, DISTANCES = MANY_ROWS = ("all_frames", "distances")


class Rows:
    """Declares the shape of rows, and of nothing else: a buffer kept for a rarer shape would fall out of the cache."""

    def __init__(self, g: Builder, batch: int | str, rows: int | str) -> None:
        self.g = g
        self._sizes = (batch, rows)

    def declare(self, x: str, width: int) -> str:
        return self.g.declare(x, *self._sizes, width)

    def join(self, x: str, width: int) -> str:
        """Turn [batch, frames, width] into rows."""
        return self.declare(x, width)

    def by_stream(self, x: str, width: int) -> str:
        """Turn rows into [batch, frames, width]."""
        return x


class JoinedRows(Rows):
    """Joins a batch's frames, because a scale or a norm for each frame is fastest along a single axis."""

    def __init__(self, g: Builder, x: str) -> None:
        """`x` is [batch, frames, ...]."""
        super().__init__(g, 1, FRAMES)
        self._count = g.size(x, 1)

    def join(self, x: str, width: int) -> str:
        return self.declare(self.g.reshape(x, 1, -1, width), width)

    def by_stream(self, x: str, width: int) -> str:
        g = self.g
        parts = g.ints(-1), self._count, g.ints(width)
        return g.op("Reshape", x, g.once(parts, lambda: g.op("Concat", *parts, axis=0)))
