"""Accuracy and speed of the quantizer on wav2vec2 and Whisper encoders, on one thread.

python -m benchmarks.real_weights MANIFEST [--speed-only]
"""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
import transformers
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from benchmarks.real_weights.accuracy import UNDECODED, accuracy
from benchmarks.real_weights.adapters import ADAPTERS, Adapter
from benchmarks.real_weights.cache import cached, digest, made
from benchmarks.real_weights.export import export
from benchmarks.real_weights.speech import split
from benchmarks.real_weights.timing import speed_ratios
from benchmarks.real_weights.variants import OURS, STOCK, Variants
from nemo2onnx.config.compose import compose
from nemo2onnx.errors import UserError
from nemo2onnx.files import read_json, write_json
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import words

ROOT = Path(__file__).parents[2]
TIMED_SECONDS = 10


def measure_accuracy(adapter: Adapter, speech: tuple[list[Clip], list[Clip]], chosen: list[str], folder: Path) -> None:
    calibration, windows = cached(folder / "windows.pickle", lambda: list(map(adapter.windows, speech)))
    example = calibration[0].features
    graph = made(folder / "float.onnx", lambda path: export(adapter.encoder(), example, adapter.any_length, path))
    variants = Variants(graph, [window.features for window in calibration], compose(ROOT / "conf", []).calibration)
    built = {variant: variants.build(variant) for variant in ["float", *chosen]}
    report(f"{adapter.name}, {len(windows)} windows", accuracy(adapter, windows, built), folder / "accuracy.json")
    nearest = min(range(len(windows)), key=lambda index: abs(windows[index].features.shape[1] - 50 * TIMED_SECONDS))
    np.save(folder / "timed.npy", windows[nearest].features)
    write_json(folder / "timed.json", {name: path.name for name, (path, _) in built.items() if name not in UNDECODED})


def measure_speed(adapter: Adapter, folder: Path) -> None:
    if not (folder / "timed.json").exists():
        raise UserError(f"{folder} holds no encoders to time. Run once without --speed-only.")
    paths = {variant: folder / name for variant, name in read_json(folder / "timed.json").items()}
    report(f"{adapter.name}, speed", speed_ratios(paths, np.load(folder / "timed.npy")), folder / "speed.json")


def report(title: str, rows: Iterable[dict[str, object]], path: Path) -> None:
    write_json(path, table := list(rows))
    print(f"\n{title}\n\n{tabulate(table, 'keys', 'github', disable_numparse=True)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="a NeMo manifest of LibriSpeech clips")
    parser.add_argument("--models", nargs="+", choices=ADAPTERS, default=list(ADAPTERS))
    parser.add_argument("--variants", nargs="+", choices=[*STOCK, *OURS], default=[*STOCK, *OURS])
    parser.add_argument("--cache", type=Path, default=ROOT / "work" / "real-weights")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--speed-only", action="store_true", help="time the encoders that the last run built")
    only.add_argument("--accuracy-only", action="store_true")
    arguments = parser.parse_args()
    threadpool_limits(1)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    speech = split(arguments.manifest)
    for purpose, clips in zip(("Calibration", "Evaluation"), speech, strict=True):
        seconds, count = sum(clip.seconds for clip in clips), sum(len(words(clip.text)) for clip in clips)
        print(f"{purpose}: {len(clips)} clips, {seconds:.0f} s, {count} words")
    key = digest(*(part for clips in speech for clip in clips for part in (clip.text, clip.samples.tobytes())))
    for model in arguments.models:
        adapter, folder = ADAPTERS[model](), arguments.cache / f"{model}-{key}"
        if not arguments.speed_only:
            measure_accuracy(adapter, speech, arguments.variants, folder)
        if not arguments.accuracy_only:
            measure_speed(adapter, folder)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
