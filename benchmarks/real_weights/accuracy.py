"""Word errors in stock sherpa-onnx."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.speed.race import recognizer
from nemo2onnx.speech.audio import SAMPLE_RATE
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import word_errors, words

RESAMPLES = 10_000


def sherpa_texts(folder: Path, clips: list[Clip]) -> list[str]:
    model = recognizer(folder, offline=True)

    def hear(clip: Clip) -> str:
        stream = model.create_stream()
        stream.accept_waveform(SAMPLE_RATE, clip.samples)
        model.decode_stream(stream)
        return stream.result.text.strip()

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return list(pool.map(hear, clips))


def errors_by_clip(clips: list[Clip], texts: list[str]) -> np.ndarray:
    return np.array([word_errors(clip.text, text, clip.language) for clip, text in zip(clips, texts, strict=True)])


def accuracy(folders: Mapping[str, Path], clips: list[Clip]) -> Iterator[dict[str, object]]:
    """A row for each folder. The first is the float model's, and the interval is a paired bootstrap over clips."""
    counts = np.array([len(words(clip.text, clip.language)) for clip in clips])
    draws = np.random.default_rng(0).integers(len(clips), size=(RESAMPLES, len(clips)))
    exact: list[str] = []
    for name, folder in folders.items():
        texts = sherpa_texts(folder, clips)
        exact = exact or texts
        errors = errors_by_clip(clips, texts)
        added = errors - errors_by_clip(clips, exact)
        low, high = np.percentile(100 * added[draws].sum(axis=1) / counts[draws].sum(axis=1), [2.5, 97.5])
        yield {
            "build": name,
            "WER %": f"{100 * errors.sum() / counts.sum():.2f}",
            "minus float (95%)": f"{100 * added.sum() / counts.sum():+.2f} ({low:+.2f}, {high:+.2f})",
            "differ from float": sum(map(word_errors, exact, texts, (clip.language for clip in clips), strict=True)),
            "words": counts.sum(),
        }
