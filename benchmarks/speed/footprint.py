"""Load time, peak memory and file size. Each load is a process of its own, which then hears some audio."""

import re
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.speed import goals
from benchmarks.speed.goals import Table
from benchmarks.speed.race import decoder, recognizer
from nemo2onnx.speech.audio import SAMPLE_RATE

if TYPE_CHECKING:
    from benchmarks.speed.contenders import Entry

LOADS = 3
SECONDS = {"offline": (10, 60), "buffered": (7,), "cache-aware": (2,)}  # streams: enough to reach their largest window


def footprint(entries: list[Entry]) -> Table:
    table = Table(("Loading", "Stock, s", "Ours, s", "Ratio", "Stock, peak MB", "Ours", "Stock, files MB", "Ours"))
    for entry, heard in ((e, heard) for e in entries for heard in SECONDS[e.geometry.mode]):
        folders = entry.stock(), entry.bundle
        runs = np.array([[_load_apart(folder, entry.geometry.mode, heard) for folder in folders] for _ in range(LOADS)])
        seconds, memory = runs[:, :, 0].min(axis=0), np.median(runs[:, :, 1], axis=0)
        sizes = [sum(path.stat().st_size for path in folder.glob("*.onnx")) // 10**6 for folder in folders]
        met = seconds[0] / seconds[1] >= goals.LOAD and memory[1] <= memory[0] and sizes[1] <= sizes[0]
        table.add(f"{entry.name}, {heard} s", *seconds, seconds[0] / seconds[1], *map(round, memory), *sizes, met=met)
    return table


def _load_apart(folder: Path, mode: str, heard: int) -> list[float]:
    output = subprocess.check_output([sys.executable, "-m", __name__, str(folder), mode, str(heard)])
    return list(map(float, output.split()))


def _load(folder: Path, mode: str, heard: int) -> None:
    start = time.perf_counter()
    model = recognizer(folder, mode == "offline")
    spent = time.perf_counter() - start
    decoder(model)(np.random.default_rng(0).standard_normal(heard * SAMPLE_RATE, np.float32) / 10)
    # Not getrusage, whose peak is inherited from the parent.
    print(spent, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6)


if __name__ == "__main__":
    _load(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
