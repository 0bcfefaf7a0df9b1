"""Speed against float on one thread. The variants take turns, so a busy machine slows them all alike."""

import time
from pathlib import Path

import numpy as np

from nemo2onnx.arrays import Floats
from nemo2onnx.runtime.session import Session

ROUNDS = 3
LEAST_SECONDS = 15  # a small model gets more rounds


def speed_ratios(paths: dict[str, Path], features: Floats) -> list[dict[str, object]]:
    sessions = {variant: Session(path, threads=1) for variant, path in paths.items()}
    for session in sessions.values():
        session.run(features)  # the first run allocates
    times: dict[str, list[float]] = {variant: [] for variant in sessions}
    while (done := len(times["float"])) < ROUNDS or sum(map(sum, times.values())) < LEAST_SECONDS:
        for variant in reversed(sessions) if done % 2 else sessions:
            start = time.perf_counter()
            sessions[variant].run(features)
            times[variant].append(time.perf_counter() - start)
    ratios = {variant: np.divide(times["float"], taken) for variant, taken in times.items()}
    return [
        {
            "encoder": variant,
            "ms": f"{1000 * np.median(times[variant]):.0f}",
            "times float's speed": f"{np.median(ratio):.2f}",
            "range": f"{ratio.min():.2f} to {ratio.max():.2f}",
            "rounds": len(ratio),
        }
        for variant, ratio in ratios.items()
    ]
