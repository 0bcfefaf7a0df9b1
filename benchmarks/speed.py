"""Each int8 build of a workspace beside the stock export, in stock sherpa-onnx on one thread.

    python -m benchmarks.speed WORKSPACE [VARIANT...]

The two take turns on the same audio, and the figure is the median of the rounds' ratios. Streams are timed once their
left context is full, which is how they spend their lives. The exit status says whether every build met the goal.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sherpa_onnx
from tabulate import tabulate

from nemo2onnx.arrays import Floats
from nemo2onnx.config.params import read_params
from nemo2onnx.files import read_json
from nemo2onnx.geometry import FRAME_MS, Geometry
from nemo2onnx.speech.audio import SAMPLE_RATE, read_audio
from nemo2onnx.workspace import Workspace

GOAL = 1.8
ROUNDS = 9
OFFLINE_SECONDS = (2, 10, 60)
STREAM_ROUND_FRAMES = 7

Decode = Callable[[Floats], int]  # returns the number of tokens that it emitted


def load(folder: Path, geometry: Geometry, mels: int) -> Decode:
    files = {graph: str(folder / f"{graph}.int8.onnx") for graph in ("encoder", "decoder", "joiner")}
    common = {**files, "tokens": str(folder / "tokens.txt"), "feature_dim": mels, "num_threads": 1}
    if geometry.mode == "offline":
        offline = sherpa_onnx.OfflineRecognizer.from_transducer(model_type="nemo_transducer", **common)

        def decode_clip(samples: Floats) -> int:
            stream = offline.create_stream()
            stream.accept_waveform(SAMPLE_RATE, samples)
            offline.decode_stream(stream)
            return len(stream.result.tokens)

        return decode_clip
    online = sherpa_onnx.OnlineRecognizer.from_transducer(**common)
    stream = online.create_stream()

    def decode_packet(samples: Floats) -> int:
        before = len(online.tokens(stream))
        stream.accept_waveform(SAMPLE_RATE, samples)
        while online.is_ready(stream):
            online.decode_stream(stream)
        return len(online.tokens(stream)) - before

    return decode_packet


def race(sides: list[Decode], audio: Floats, warm_up: float, seconds: float, rounds: int) -> list[float]:
    """Stock's real-time factor, ours, the median, least and greatest ratio, and our tokens a second."""
    first, size = round(warm_up * SAMPLE_RATE), round(seconds * SAMPLE_RATE)
    audio = np.resize(audio, first + rounds * size)
    for decode in sides:
        decode(audio[:first])
    times, tokens = np.zeros((rounds, 2)), np.zeros(2)
    for index, packet in enumerate(audio[first:].reshape(rounds, size)):
        for side in (0, 1) if index % 2 else (1, 0):
            start = time.perf_counter()
            tokens[side] += sides[side](packet)
            times[index, side] = time.perf_counter() - start
    ratios = times[:, 0] / times[:, 1]
    factors = np.median(times, axis=0) / seconds
    return [*factors, statistics.median(ratios), min(ratios), max(ratios), tokens[1] / rounds / seconds]


def races(key: str, sides: list[Decode], audio: Floats, geometry: Geometry, rounds: int = ROUNDS) -> list[list[Any]]:
    if geometry.mode == "offline":
        return [[f"{key}, {s} s", *race(sides, audio, 2, s, rounds if s < 60 else 3)] for s in OFFLINE_SECONDS]
    filled = (geometry.left + geometry.chunk + geometry.right + 1) * FRAME_MS / 1000
    steps = -(-STREAM_ROUND_FRAMES // geometry.step)
    return [[key, *race(sides, audio, filled, steps * geometry.step * FRAME_MS / 1000, rounds)]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("variants", nargs="*")
    arguments = parser.parse_args()
    workspace = Workspace(arguments.workspace)
    params = read_params(workspace.params)
    builds = {
        key: build
        for key, build in params.builds.items()
        if build.precision == "int8"
        and params.variants[build.variant].target == "sherpa-onnx"
        and build.variant in (arguments.variants or params.variants)
    }
    stock = {}
    for key, build in builds.items():  # all of them first, so that nothing else runs during the timing
        source = read_json(workspace.artifact("checkpoints", build.checkpoint, "source.json"))
        context = "-".join(map(str, params.variants[build.variant].context))
        stock[key] = workspace.artifact("stock", f"{source['sha256'][:12]}-{context or 'full'}")
        if not stock[key].exists():
            command = ["-m", "benchmarks.stock_export", str(workspace.root), build.variant, str(stock[key])]
            subprocess.run([sys.executable, *command], check=True)
    rows = []
    for key, build in builds.items():
        geometry, bundle = params.variants[build.variant].geometry, workspace.artifact("bundles", key)
        audio = read_audio(workspace.artifact("speech", build.checkpoint, "gates", "long.wav"))
        mels = read_json(bundle / "manifest.json")["architecture"]["mels"]
        sides = [load(folder, geometry, mels) for folder in (stock[key], bundle)]
        rows += races(key, sides, audio, geometry)
    headers = ["build", "stock RTF", "our RTF", "ratio", "least", "greatest", "tokens/s"]
    print(tabulate(rows, headers, "github", floatfmt=("", ".3f", ".3f", ".2f", ".2f", ".2f", ".1f")))
    if slow := [row[0] for row in rows if row[3] < GOAL]:
        sys.exit(f"Below the goal of {GOAL}: {', '.join(slow)}")


if __name__ == "__main__":
    main()
