"""`nemo2onnx.api` beside stock sherpa-onnx on the same bundles, on one thread, taking turns.

python -m benchmarks.transcribe WORKSPACE [BUILD...]
"""

import sys
from pathlib import Path

from benchmarks.speed.goals import Table
from benchmarks.speed.race import ROUNDS, Decode, decoder, races, recognizer
from nemo2onnx.api import Model
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.speech.audio import read_audio

GOAL = 1 / 1.1
SHORT_ROUNDS = 31  # a round of cached steps takes tens of milliseconds, so nine are too few to resolve 10%


def ours(model: Model) -> Decode:
    if model.bundle.geometry.mode == "offline":
        return lambda samples: len(model.transcribe(samples).tokens)
    stream = model.stream()
    return lambda samples: sum(len(utterance.tokens) for utterance in stream.accept(samples).finished)


def main() -> None:
    workspace, table = Workspace(Path(sys.argv[1])), Table(("Build", "sherpa-onnx", "transcribe", "Ratio"))
    params = read_params(workspace.params)
    for key in sys.argv[2:] or params.builds:
        build = params.builds[key]
        if build.precision == "int8" and params.variants[build.variant].target == "sherpa-onnx":
            model = Model(workspace.bundle(key), threads=1)
            bundle, audio = (
                model.bundle,
                read_audio(workspace.speech(build.checkpoint, "gates") / "long.wav"),
            )
            sides = [decoder(recognizer(bundle.folder, bundle.geometry.mode == "offline")), ours(model)]
            rounds = SHORT_ROUNDS if bundle.geometry.has_caches else ROUNDS
            for suffix, r in races(sides, audio, bundle.geometry, rounds):
                table.add(key + suffix, r.factor(0), r.factor(1), r.ratio(0, 1), met=r.ratio(0, 1) >= GOAL)
    if table.missed:
        sys.exit(f"More than 10% slower than sherpa-onnx: {', '.join(table.missed)}")


if __name__ == "__main__":
    main()
