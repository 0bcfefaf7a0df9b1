"""What is aimed for, and a table that says where a goal was missed."""

from dataclasses import dataclass, field

from nemo2onnx.core.geometry import Geometry

LIVE_STREAMS = 3.0
LOAD = 2.0
SIX_PORT = 1.5
CACHED_REAL_TIME_FACTOR = 0.6
TOKENS_A_SECOND = 1.0  # fewer, and the predictor would count for too little
BUILD, BUILD_GB, NEXT_TIER_SECONDS, IDLE_SECONDS, DISK_GB = 5.0, 3, 30, 6, 40


def int8_ratio(geometry: Geometry, width: int) -> float:
    if geometry.mode != "cache-aware":
        return 2.5
    return 3.5 if geometry.step <= 2 and width >= 1024 else 3.0


@dataclass
class Table:
    """Rows are printed as they come, since a table can take minutes."""

    headers: tuple[str, ...]
    missed: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        print(f"\n| {' | '.join(self.headers)} |\n|{'---|' * len(self.headers)}", flush=True)

    def add(self, *cells: object, met: bool = True) -> None:
        texts = [f"{cell:#.3g}".rstrip(".") if isinstance(cell, float) else str(cell) for cell in cells]
        print(f"| {' | '.join(texts)} |", flush=True)
        self.missed += [] if met else [f"{self.headers[0]}: {cells[0]}"]
