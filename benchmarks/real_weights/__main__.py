"""Accuracy, speed and long recordings on the two real checkpoints.

python -m benchmarks.real_weights LIBRISPEECH_MANIFEST [--other-languages MANIFEST]
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.real_weights.accuracy import accuracy
from benchmarks.real_weights.long_recordings import compare, recordings
from benchmarks.real_weights.models import MODELS, export
from benchmarks.real_weights.speech import load, split
from benchmarks.speed.race import decoder, race, recognizer
from nemo2onnx.api import Model
from nemo2onnx.core.errors import exit_on_error
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.nemo_manifest import read_manifest

PARTS = ("accuracy", "speed", "long")
TIMED_SECONDS = (3, 10, 30)
ROUNDS = 7
LEAST_CLIPS = 10  # of another language, for it to be measured


def speed(folders: Mapping[str, Path], clips: list[Clip]) -> Iterator[dict[str, object]]:
    sides = [decoder(recognizer(folder, offline=True)) for folder in folders.values()]
    audio, stock = np.concatenate([clip.samples for clip in clips]), list(folders).index("stock int8")
    results = {seconds: race(sides, audio, seconds, seconds, ROUNDS) for seconds in TIMED_SECONDS}
    for side, (name, folder) in enumerate(folders.items()):
        models = [path for path in folder.iterdir() if path.suffix in (".onnx", ".weights")]
        yield {
            "build": name,
            "MB": round(sum(path.stat().st_size for path in models) / 1e6),
            "real-time factor, 10 s": f"{results[10].factor(side):.4f}",
            **{f"against stock, {s} s": f"{result.ratio(stock, side):.2f}" for s, result in results.items()},
        }


def long_recordings(bundle: Path, english: list[Clip], others: list[Clip]) -> Iterator[dict[str, object]]:
    model = Model(bundle, threads=1)
    languages = dict.fromkeys(clip.language for clip in others)
    by_language = [(name, [clip for clip in others if clip.language == name], 0.3) for name in languages]
    for name, clips, pause in (*recordings(english), *by_language):
        result = compare(model, clips, pause)
        figures = {"WER alone": result.alone, "WER joined": result.joined, "CPU time": result.cpu_ratio}
        yield {"recording": name, "words": result.words, **{key: f"{value:.2f}" for key, value in figures.items()}}


def report(title: str, rows: Iterable[dict[str, object]]) -> None:
    print(f"\n{title}\n\n{tabulate(list(rows), 'keys', 'github', disable_numparse=True)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="a NeMo manifest of LibriSpeech clips")
    parser.add_argument("--other-languages", type=Path, metavar="MANIFEST", help="clips with `lang`, to measure v3 on")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--precisions", nargs="+", choices=("int8", "int4", "fp16"), default=["int8"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    rows = read_manifest(arguments.other_languages) if arguments.other_languages else []
    foreign = load([row for row in rows if sum(other.language == row.language for other in rows) >= LEAST_CLIPS])
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            english = split(arguments.manifest, Path(scratch, "speech.jsonl"))
            builds = export(model, Path(scratch, "speech.jsonl"), Path(scratch), arguments.precisions)
        first, others = next(iter(builds.values())), foreign if model == "v3" else []
        with first.remade("fp32") as floats:
            folders = {"float": floats, "stock int8": first.stock()}
            folders |= {f"ours, {precision}": entry.bundle for precision, entry in builds.items()}
            for label, clips in (("English", english), ("other languages", others)):
                if "accuracy" in arguments.parts and clips:
                    report(f"{model}, {label}", accuracy(folders, clips))
            if "speed" in arguments.parts:
                report(f"{model}, speed on one thread", speed(folders, english))
        if "long" in arguments.parts:
            report(f"{model}, long recordings", long_recordings(first.bundle, english, others))


if __name__ == "__main__":
    with exit_on_error():
        main()
