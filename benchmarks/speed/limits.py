"""Why a goal is out of reach: each encoder call's profile in sherpa-onnx, beside what this machine can do at all."""

import json
import time
from collections import Counter, defaultdict
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.speed.contenders import Entry
from benchmarks.speed.goals import Table
from benchmarks.speed.race import OFFLINE_SECONDS, decoder, recognizer
from benchmarks.speed.running import BATCH
from benchmarks.speed.streams import is_served
from nemo2onnx.core.geometry import FRAME_MS
from nemo2onnx.export.graph.builder import Builder
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.runtime.session import Session
from nemo2onnx.speech.audio import SAMPLE_RATE

PRODUCT = "MatMulIntegerToFloat"
CALLS = 4
WIDTH = 2048


def limits(entries: list[Entry]) -> Table:
    arithmetic, bandwidth = 768 * _weights_a_second(rows=768, matrices=1), _weights_a_second(rows=1, matrices=128)
    print(
        f"\nOne thread: {arithmetic / 1e9:.0f} G integer multiply-adds a second; weights at {bandwidth / 1e9:.1f} GB/s"
    )
    headers = "Encoder call, ms", "All nodes", "Integer products", "Arithmetic alone", "Memory alone", "Next largest"
    table = Table(headers)
    for entry in entries:
        for seconds, batch in _calls(entry):
            nodes, spent = _profile(entry, seconds, batch), Counter[str]()
            for node in nodes:
                spent[node["args"]["op_name"]] += node["dur"] / 1000
            shapes = [_shapes(node) for node in nodes if node["args"]["op_name"] == PRODUCT]
            operations, size = sum(prod(a) * out[-1] for a, out in shapes), sum(a[-1] * out[-1] for a, out in shapes)
            rest = ", ".join(f"{op} {ms:.1f}" for op, ms in spent.most_common(4) if op != PRODUCT)
            floors = 1000 * operations / arithmetic, 1000 * size / bandwidth
            label = entry.name + f", {seconds} s" * bool(seconds) + f" x {batch}" * (batch > 1)
            table.add(label, spent.total(), spent[PRODUCT], *floors, rest)
    return table


def _calls(entry: Entry) -> list[tuple[int, int]]:
    """A clip's seconds, or zero for a stream's step, and the batch size."""
    if entry.geometry.mode == "offline":
        return [*((seconds, 1) for seconds in OFFLINE_SECONDS), (2, BATCH), (10, BATCH)]
    return [(0, 1), (0, BATCH)] if is_served(entry) else [(0, 1)]


def _shapes(node: Any) -> list[list[int]]:
    return [next(iter(node["args"][f"{side}_type_shape"][0].values())) for side in ("input", "output")]


def _profile(entry: Entry, seconds: int, batch: int) -> list[Any]:
    """Each of the encoder's nodes, at its quickest in the last few calls. Profiling adds about 2 µs to a node."""
    geometry = entry.geometry
    frames = (geometry.left if geometry.mode == "buffered" else 2) + geometry.right + (CALLS + 1) * geometry.step
    packets = [seconds] * CALLS if seconds else [frames * FRAME_MS / 1000]
    with TemporaryDirectory() as folder:
        decode = decoder(recognizer(entry.bundle, bool(seconds), settings=f"ProfilingFilePrefix={folder}/p"), batch)
        for length in packets:
            decode(np.resize(entry.audio, round(length * SAMPLE_RATE)))
        del decode  # which writes the profiles
        events = json.loads(min(Path(folder).iterdir()).read_bytes())  # named by time, and the encoder loads first
    by_node = defaultdict(list)
    busy_until = 0
    for event in sorted((event for event in events if event["cat"] == "Node"), key=lambda e: (e["ts"], -e["dur"])):
        if event["ts"] >= busy_until:  # a Scan's time holds that of its body's nodes
            busy_until = event["ts"] + event["dur"] * (event["args"]["op_name"] == "Scan")
            by_node[event["name"]].append(event)
    return [min(calls[1 - CALLS :], key=lambda event: event["dur"]) for calls in by_node.values()]


def _weights_a_second(rows: int, matrices: int) -> float:
    """ONNX Runtime's integer kernel alone, on one matrix that stays in the cache or on many that cannot."""
    g, random = Builder(Weights()), np.random.default_rng(0)
    codes = g.cast(g.input("x", np.int32, rows, WIDTH), np.uint8)
    for index in range(matrices):
        matrix = g.constant(random.integers(-64, 64, (WIDTH, WIDTH), np.int8), np.int8)
        g.output(g.op("MatMulInteger", codes, matrix), f"y{index}", np.int32, rows, WIDTH)
    with TemporaryDirectory() as folder:
        Path(folder, "kernel.onnx").write_bytes(g.model("kernel").SerializeToString())
        session, times = Session(Path(folder, "kernel.onnx"), threads=1), []
    x = random.integers(0, 255, (rows, WIDTH), np.int32)
    for _ in range(20):
        start = time.perf_counter()
        session.run(x)
        times.append(time.perf_counter() - start)
    return matrices * WIDTH**2 / min(times)
