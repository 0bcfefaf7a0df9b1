"""Time bundles in turns on the same speech, so that whatever else the machine does weighs on all of them alike."""

import os
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from tqdm import tqdm

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.geometry import FRAME_MS
from nemo2onnx.core.languages import AUTO
from nemo2onnx.core.memory import memory_limit
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.runtime.listeners import StepListener, listener
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.windows import FRAME
from nemo2onnx.speech.audio import SAMPLE_RATE
from nemo2onnx.tools.evaluate.results import Speed

ROUNDS = 5
CLIP_SECONDS = 10  # An offline bundle transcribes at most this much in a turn.
TURN_STEPS = 4  # A turn times this many steps of one stream, and half as many with a stream on every core.


@dataclass(frozen=True)
class Turn:
    steps: list[float]  # The seconds that each step took.
    real_time_factor: float
    live_streams: int | None


def race(bundles: Mapping[str, Path], speech: Floats, threads: int, rounds: int = ROUNDS) -> dict[str, Speed]:
    """Return each bundle's speed, over rounds in which every bundle gets one turn.

    Bundles that do not fit in memory together are loaded again for each turn.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    speech = speech[: CLIP_SECONDS * SAMPLE_RATE]
    keys = list(bundles)
    turns: dict[str, list[Turn]] = {key: [] for key in keys}
    loaded: dict[str, Contender] = {}
    # Each round starts with another bundle, as the first to run may find the processor cooler.
    order = [keys[(first + place) % len(keys)] for first in range(rounds) for place in range(len(keys))]
    resident = _resident(bundles, threads)
    with ThreadPoolExecutor(cores) as pool:
        for key in tqdm(order, "timing", leave=False, delay=2, disable=None):
            if key not in loaded:
                loaded[key] = Contender(bundles[key], speech, threads, pool, cores)
            turns[key].append(loaded[key].take_turn())
            if key not in resident:
                del loaded[key]
    return {key: _speed(taken) for key, taken in turns.items()}


def free_bytes() -> float:
    return min(psutil.virtual_memory().available, memory_limit())


def _resident(bundles: Mapping[str, Path], threads: int) -> set[str]:
    """Return the bundles that can stay loaded. They and any one other must fit in half of the free memory."""
    # ONNX Runtime makes a repacked copy of the weights. Live streams need a second model unless `threads` is 1.
    copies = 2 if threads == 1 else 4
    sizes = {key: copies * sum(file.stat().st_size for file in folder.iterdir()) for key, folder in bundles.items()}
    spare_bytes = free_bytes() / 2 - max(sizes.values(), default=0)
    resident = set()
    for key, size in sizes.items():
        if size <= spare_bytes or len(sizes) == 1:
            spare_bytes -= size
            resident.add(key)
    return resident


class Contender:
    """A loaded bundle that is warmed up."""

    def __init__(self, folder: Path, speech: Floats, threads: int, pool: Executor, cores: int) -> None:
        bundle = Bundle.open(folder)
        load = partial(Recognizer.load, bundle.model, bundle.geometry, bundle.graphs)
        self._recognizer = load(threads)
        self._speech = speech
        self._pool = pool
        if not bundle.geometry.step:
            self._transcribe()
            return
        single = self._recognizer if threads == 1 else load(1)
        self._crowd = list(pool.map(lambda _: TimedStream(single, speech), range(cores)))
        self._alone = self._crowd[0] if threads == 1 else TimedStream(self._recognizer, speech)

    def take_turn(self) -> Turn:
        if not (seconds := self._recognizer.geometry.step * FRAME_MS / 1000):
            steps = self._transcribe()
            return Turn(steps, sum(steps) * SAMPLE_RATE / len(self._speech), None)
        # The first step is not counted, because the processor's caches still hold another bundle.
        steps = self._alone.run(1 + TURN_STEPS)[1:]
        # Live streams are timed on every core at once, because the cores share the memory's bandwidth.
        crowded = self._pool.map(lambda stream: np.mean(stream.run(TURN_STEPS // 2)), self._crowd)
        return Turn(steps, float(np.mean(steps)) / seconds, sum(int(seconds / step) for step in crowded))

    def _transcribe(self) -> list[float]:
        steps: list[float] = []
        hearing = listener(self._recognizer, AUTO, steps.append)
        list(hearing.push(self._speech))
        list(hearing.finish())
        return steps or [0.0]  # Audio shorter than a frame takes no step.


class TimedStream:
    """A stream that is fed the same speech over and over, and times its steps."""

    def __init__(self, recognizer: Recognizer, speech: Floats) -> None:
        geometry = recognizer.geometry
        self._steps: list[float] = []
        self._listener = StepListener(recognizer, AUTO, self._steps.append)
        self._speech = speech
        self._fed = 0
        self._step_samples = geometry.step * FRAME
        if geometry.mode == "buffered":  # A step's cost grows until its left context is full, so fill that first.
            self._listener.skip(np.resize(speech, geometry.window_left * FRAME))
        self.run(1)

    def run(self, steps: int) -> list[float]:
        """Run `steps` steps, and return the seconds that each took."""
        self._steps.clear()
        while len(self._steps) < steps:
            list(self._listener.push(self._speech.take(np.arange(self._step_samples) + self._fed, mode="wrap")))
            self._fed = (self._fed + self._step_samples) % len(self._speech)
        return list(self._steps)


def _speed(turns: list[Turn]) -> Speed:
    factors = [turn.real_time_factor for turn in turns]
    steps = [step for turn in turns for step in turn.steps]
    streams = sorted(turn.live_streams for turn in turns if turn.live_streams is not None)
    return Speed(
        rounds=len(turns),
        real_time_factor=float(np.median(factors)),
        real_time_factor_low=min(factors),
        real_time_factor_high=max(factors),
        step_ms_median=float(np.median(steps)) * 1000,
        step_ms_p95=float(np.percentile(steps, 95)) * 1000,
        live_streams=streams[len(streams) // 2] if streams else None,
        live_streams_low=min(streams, default=None),
        live_streams_high=max(streams, default=None),
    )
