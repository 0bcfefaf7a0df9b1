"""`nemo2onnx.api` beside stock sherpa-onnx on the same bundles, on one thread, taking turns.

python -m benchmarks.transcribe WORKSPACE [BUILD...]
"""

import sys
from pathlib import Path

from tabulate import tabulate

from benchmarks.speed import ROUNDS, Decode, load, races
from nemo2onnx.api import Model
from nemo2onnx.config.params import read_params
from nemo2onnx.speech.audio import read_audio
from nemo2onnx.workspace import Workspace

GOAL = 1 / 1.1
SHORT_ROUNDS = 31  # a round of cached steps takes tens of milliseconds, so nine are too few to resolve 10%


def ours(model: Model) -> Decode:
    if model.bundle.geometry.mode == "offline":
        return lambda samples: len(model.transcribe(samples).tokens)
    stream = model.stream()
    return lambda samples: sum(len(utterance.tokens) for utterance in stream.accept(samples).finished)


def main() -> None:
    workspace, rows = Workspace(Path(sys.argv[1])), []
    params = read_params(workspace.params)
    for key in sys.argv[2:] or params.builds:
        build = params.builds[key]
        if build.precision == "int8" and params.variants[build.variant].target == "sherpa-onnx":
            model = Model(workspace.artifact("bundles", key), threads=1)
            bundle, audio = (
                model.bundle,
                read_audio(workspace.artifact("speech", build.checkpoint, "gates", "long.wav")),
            )
            sides = [load(bundle.folder, bundle.geometry, bundle.model.mels), ours(model)]
            rounds = SHORT_ROUNDS if bundle.geometry.has_caches else ROUNDS
            rows += [row[:-1] for row in races(key, sides, audio, bundle.geometry, rounds)]
    headers = ["build", "sherpa-onnx RTF", "our RTF", "ratio", "least", "greatest"]
    print(tabulate(rows, headers, "github", floatfmt=("", ".3f", ".3f", ".2f", ".2f", ".2f")))
    if slow := [row[0] for row in rows if row[3] < GOAL]:
        sys.exit(f"More than 10% slower than sherpa-onnx: {', '.join(slow)}")


if __name__ == "__main__":
    main()
