"""Load model sets in stock sherpa-onnx, and let them take turns on the same audio."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import sherpa_onnx

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.geometry import FRAME_MS, Geometry
from nemo2onnx.export.targets.sherpa import THREADS_SETTING
from nemo2onnx.speech.audio import SAMPLE_RATE

ROUNDS = 9
OFFLINE_SECONDS = (2, 10, 60)
STREAM_ROUND_FRAMES = 7
ROUND_BUDGET_SECONDS = 240  # of audio; long clips and batches get fewer rounds

Decode = Callable[[Floats], int]  # returns the number of tokens that one stream emitted


def recognizer(folder: Path, offline: bool, threads: int = 1, settings: str = THREADS_SETTING) -> Any:
    graphs = ["model"] if any(folder.glob("model.*onnx")) else ["encoder", "decoder", "joiner"]
    files = {graph: str(next(folder.glob(f"{graph}.*onnx"))) for graph in graphs}
    with NamedTemporaryFile("w") as file:
        print(settings, file=file, flush=True)
        common = {**files, "tokens": str(folder / "tokens.txt"), "num_threads": threads, "provider": f"cpu:{file.name}"}
        if "model" in files:
            return sherpa_onnx.OfflineRecognizer.from_nemo_ctc(**common)
        if offline:
            return sherpa_onnx.OfflineRecognizer.from_transducer(model_type="nemo_transducer", **common)
        return sherpa_onnx.OnlineRecognizer.from_transducer(**common)


def decoder(model: Any, batch: int = 1) -> Decode:
    def decode_clips(samples: Floats) -> int:
        streams = [model.create_stream() for _ in range(batch)]
        for stream in streams:
            stream.accept_waveform(SAMPLE_RATE, samples)
        model.decode_streams(streams)
        return len(streams[0].result.tokens)

    if isinstance(model, sherpa_onnx.OfflineRecognizer):
        return decode_clips
    live = [model.create_stream() for _ in range(batch)]

    def decode_packet(samples: Floats) -> int:
        before = len(model.tokens(live[0]))
        for stream in live:
            stream.accept_waveform(SAMPLE_RATE, samples)
        while model.is_ready(live[0]):
            model.decode_streams(live)
        return len(model.tokens(live[0])) - before

    return decode_packet


@dataclass(frozen=True)
class Result:
    factors: Floats  # real-time factors, [rounds, sides]
    token_rates: Floats  # a second, by side

    def factor(self, side: int) -> float:
        return float(np.median(self.factors[:, side]))

    def ratio(self, slower: int, faster: int) -> float:
        return float(np.median(self.factors[:, slower] / self.factors[:, faster]))


def race(sides: list[Decode], audio: Floats, warm_up: float, seconds: float, rounds: int, batch: int = 1) -> Result:
    first, size = round(warm_up * SAMPLE_RATE), round(seconds * SAMPLE_RATE)
    audio = np.resize(audio, first + rounds * size)
    for decode in sides:
        decode(audio[:first])
    times, tokens = np.zeros((rounds, len(sides))), np.zeros(len(sides))
    for index, packet in enumerate(audio[first:].reshape(rounds, size)):
        for side in np.roll(range(len(sides)), index):
            start = time.perf_counter()
            tokens[side] += sides[side](packet)
            times[index, side] = time.perf_counter() - start
    return Result(times / seconds / batch, tokens / rounds / seconds)


def races(
    sides: list[Decode],
    audio: Floats,
    geometry: Geometry,
    rounds: int = ROUNDS,
    batch: int = 1,
    lengths: tuple[int, ...] = OFFLINE_SECONDS,
) -> Iterator[tuple[str, Result]]:
    """Each with a suffix for its label. Streams are timed once their left context is full."""
    if geometry.mode == "offline":
        for seconds in lengths:
            count = min(rounds, max(ROUND_BUDGET_SECONDS // (seconds * batch), 1))
            yield f", {seconds} s" + f" x {batch}" * (batch > 1), race(sides, audio, seconds, seconds, count, batch)
    else:
        filled = (geometry.left + geometry.chunk + geometry.right + 1) * FRAME_MS / 1000
        steps = -(-STREAM_ROUND_FRAMES // geometry.step)
        yield "", race(sides, audio, filled, steps * geometry.step * FRAME_MS / 1000, rounds)
