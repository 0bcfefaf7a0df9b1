"""How many live streams two cores sustain: one recognizer, two threads, each decoding batches."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.speed import goals
from benchmarks.speed.contenders import Entry
from benchmarks.speed.goals import Table
from benchmarks.speed.race import decoder, recognizer
from nemo2onnx.core.geometry import FRAME_MS
from nemo2onnx.speech.audio import SAMPLE_RATE

LATENCY_MS = 560
CORES = 2
BATCHES = (1, 2, 4, 8, 16)
WARM_UP_STEPS, STEPS = 3, 7


def live_streams(entries: list[Entry]) -> Table:
    table = Table(("Live streams", "Stock", "In batches of", "Ours", "In batches of", "Ratio", "Goal"))
    for entry in filter(is_served, entries):
        models = [recognizer(folder, offline=False) for folder in (entry.stock(), entry.bundle)]
        counts = np.array([[_sustained(model, entry, batch) for model in models] for batch in BATCHES])
        (stock, ours), best = counts.max(axis=0), [BATCHES[index] for index in counts.argmax(axis=0)]
        cells = stock, best[0], ours, best[1], ours / stock, goals.LIVE_STREAMS
        table.add(entry.name, *cells, met=ours / stock >= goals.LIVE_STREAMS)
    return table


def is_served(entry: Entry) -> bool:
    return entry.geometry.mode == "cache-aware" and entry.geometry.latency_ms == LATENCY_MS


def _sustained(model: Any, entry: Entry, batch: int) -> float:
    """Zero if one batch takes longer than the audio in it lasts, as its streams would fall behind."""
    step = entry.geometry.step * FRAME_MS / 1000
    packets = np.resize(entry.audio, (WARM_UP_STEPS + STEPS, round(step * SAMPLE_RATE)))
    workers, times = [decoder(model, batch) for _ in range(CORES)], []
    with ThreadPoolExecutor(CORES) as pool:
        for packet in packets:
            start = time.perf_counter()
            for job in [pool.submit(worker, packet) for worker in workers]:
                job.result()
            times.append(time.perf_counter() - start)
    spent = float(np.median(times[WARM_UP_STEPS:]))
    return CORES * batch * step / spent if spent <= step else 0.0
