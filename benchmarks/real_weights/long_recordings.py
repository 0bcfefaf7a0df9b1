"""Clips joined into one recording, against the same clips one by one, both through the API."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nemo2onnx.api import Model
from nemo2onnx.core.arrays import Floats
from nemo2onnx.runtime.features import HOP
from nemo2onnx.speech.clips import Clip, join_clips
from nemo2onnx.speech.words import word_errors, words


@dataclass(frozen=True)
class Comparison:
    words: int
    alone: float  # WER, in percent
    joined: float
    cpu_ratio: float


def recordings(clips: list[Clip]) -> Iterator[tuple[str, list[Clip], float]]:
    """Each kind of recording: its name, its clips, and the seconds of silence after each."""
    rng, mixed = np.random.default_rng(1), random.Random(1).sample(clips, len(clips))
    yield "as listed, end to end", clips, 0
    yield "alternating speakers, 1 s pauses", mixed, 1
    yield "levels from 0 to -24 dB", [replace(c, samples=c.samples / 4 ** rng.integers(3).item()) for c in mixed], 0.3
    yield "white noise at 10 dB", [replace(c, samples=_with_noise(c.samples, rng)) for c in mixed], 0
    yield "no pauses", [replace(c, samples=_trimmed(c.samples)) for c in mixed], 0
    yield "8 s silences", mixed, 8


def compare(model: Model, clips: list[Clip], pause: float) -> Comparison:
    joined, start = join_clips("joined", clips, [pause]), time.process_time()
    alone = " ".join(model.transcribe(clip.samples).text for clip in clips)
    middle = time.process_time()
    whole = model.transcribe(joined.samples).text
    ratio = (time.process_time() - middle) / (middle - start)
    count = len(words(joined.text, joined.language))
    before, after = (100 * word_errors(joined.text, text, joined.language) / count for text in (alone, whole))
    return Comparison(count, before, after, ratio)


def _with_noise(samples: Floats, rng: np.random.Generator) -> Floats:
    return samples + rng.standard_normal(len(samples), np.float32) * np.sqrt(np.square(samples).mean() / 10)


def _trimmed(samples: Floats) -> Floats:
    """Without what is 28 dB or more below its loudest, at either end."""
    power = np.square(samples[: len(samples) // HOP * HOP].reshape(-1, HOP)).sum(axis=1)
    loud = np.flatnonzero(power > power.max() * 10**-2.8)
    return samples[loud[0] * HOP : (loud[-1] + 1) * HOP]
