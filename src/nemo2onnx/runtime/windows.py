"""Cut a clip into the encoder calls that a geometry makes."""

from dataclasses import dataclass, replace

import numpy as np

from nemo2onnx.arrays import Floats
from nemo2onnx.checkpoint.architecture import AUTO, Architecture
from nemo2onnx.geometry import SUBSAMPLING, Geometry
from nemo2onnx.runtime.features import HOP, log_mel
from nemo2onnx.speech.audio import SAMPLE_RATE


@dataclass(frozen=True)
class Window:
    features: Floats  # [mels, at least `length`]
    length: int
    first: int = 0  # the output frames from `first` to `last` are new; the others are context
    last: int | None = None
    prompt: int | None = None


def new_frames(windows: list[Window], outputs: list[Floats]) -> Floats:
    return np.concatenate([frames[w.first : w.last] for w, frames in zip(windows, outputs, strict=True)])


def cut(
    samples: Floats, model: Architecture, geometry: Geometry, language: str = AUTO, at_most: int | None = None
) -> list[Window]:
    """With `at_most`, only that many windows: spread over the clip if they stand alone, or else its first."""
    prompt = model.prompts[model.locale(language)] if model.prompts else None
    return [replace(window, prompt=prompt) for window in _cut(samples, model, geometry, at_most)[:at_most]]


def _cut(samples: Floats, model: Architecture, geometry: Geometry, at_most: int | None) -> list[Window]:
    samples = np.pad(samples, (0, max(geometry.tail_ms * SAMPLE_RATE // 1000, HOP - len(samples))))
    if geometry.mode == "buffered":
        starts = range(0, len(samples) // HOP, geometry.step_mels)
        stride = -(-len(starts) // (at_most or len(starts)))
        return [_buffered(samples, model, geometry, start) for start in starts[stride // 2 :: stride]]
    features = log_mel(samples, model.mels, model.normalize)
    count, size = features.shape[1], geometry.window_mels
    if geometry.mode == "offline":
        return [Window(features, count)]
    if geometry.mode == "cache-aware":  # as sherpa-onnx steps: whole windows only
        return [Window(features[:, start : start + size], size) for start in range(0, count - size, geometry.step_mels)]
    features = np.pad(features, ((0, 0), (0, -count % size)))
    return [Window(features[:, start : start + size], min(size, count - start)) for start in range(0, count, size)]


def _buffered(samples: Floats, model: Architecture, geometry: Geometry, start: int) -> Window:
    """The window grows until it has its left context, and its features are computed and normalised on their own."""
    left = min(start, geometry.left * SUBSAMPLING)
    end = start + (geometry.chunk + geometry.right) * SUBSAMPLING
    features = log_mel(samples[(start - left) * HOP : end * HOP], model.mels, model.normalize)
    first = left // SUBSAMPLING
    return Window(np.pad(features, ((0, 0), (0, 1))), features.shape[1], first, first + geometry.chunk)
