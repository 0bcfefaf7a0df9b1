"""How a variant cuts speech into encoder calls."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

SUBSAMPLING = 8  # This many mel frames make one encoder frame.
FRAME_MS = 80
# A cache-aware window starts with mel frames that the last step already saw. Their encoder frames are dropped.
OVERLAP_MELS = 9
DROPPED_FRAMES = 2
# The six-port format passes that overlap on as state instead, and fixes the length of a step.
SIX_PORT_OVERLAP_MELS = 16
SIX_PORT_STEP = 16
# A streaming transducer emits a word, and the end of an utterance, some time after it has heard them.
EMISSION_DELAY_MS = 800

# "cached" approximates "buffered": it keeps the left context as state instead of encoding it again.
Mode: TypeAlias = Literal["offline", "buffered", "cached", "cache-aware", "six-port"]
WINDOWED = ("buffered", "cached")


@dataclass(frozen=True)
class Geometry:
    """The sizes of an encoder call, in encoder frames.

    A frame attends to its own chunk, to `left` frames before the chunk, and to `right` frames after it.
    """

    mode: Mode
    left: int = 0
    chunk: int = 0
    right: int = 0
    step: int = 0  # One call yields this many new frames.

    @classmethod
    def from_context(cls, mode: Mode, context: tuple[int, ...]) -> Self:
        """Read NeMo's notation: [left, chunk, right] when buffered or cached, and otherwise [left, look-ahead]."""
        if mode == "offline":
            return cls(mode)
        if mode in WINDOWED:
            left, chunk, right = context
            return cls(mode, left, chunk, right, step=chunk)
        left, look_ahead = context
        return cls(mode, left, look_ahead + 1, step=SIX_PORT_STEP if mode == "six-port" else look_ahead + 1)

    @property
    def context(self) -> tuple[int, ...]:
        if self.mode == "offline":
            return ()
        return (self.left, self.chunk, self.right) if self.mode in WINDOWED else (self.left, self.chunk - 1)

    @property
    def has_caches(self) -> bool:
        return self.mode in ("cached", "cache-aware", "six-port")

    @property
    def is_causal(self) -> bool:
        """Whether its caches are exact, which requires a model that was trained for them."""
        return self.mode in ("cache-aware", "six-port")

    @property
    def latency_ms(self) -> int:
        return (self.step + self.right) * FRAME_MS

    @property
    def step_mels(self) -> int:
        return self.step * SUBSAMPLING

    @property
    def window_left(self) -> int:
        """The frames before the chunk in a buffered window.

        They are rounded up to whole chunks, because the attention mask counts chunks from the window's start.
        """
        return -(-self.left // self.chunk) * self.chunk

    @property
    def window_mels(self) -> int:
        """The number of mel frames in one full-sized call."""
        if self.mode == "buffered":
            return (self.window_left + self.chunk + self.right) * SUBSAMPLING
        return (self.step + self.right) * SUBSAMPLING + (OVERLAP_MELS if self.mode == "cache-aware" else 0)

    @property
    def tail_ms(self) -> int:
        """The silence to add after a stream so that its last word comes out."""
        return self.window_mels * FRAME_MS // SUBSAMPLING + EMISSION_DELAY_MS if self.has_caches else self.latency_ms
