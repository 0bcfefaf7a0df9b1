"""Cut speech, as it arrives, into the encoder calls that a geometry makes. Packet sizes change nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.geometry import SUBSAMPLING, Geometry
from nemo2onnx.core.languages import AUTO
from nemo2onnx.runtime.features import HOP, log_mel
from nemo2onnx.speech.audio import SAMPLE_RATE

FRAME = HOP * SUBSAMPLING  # samples
MARGIN_MELS = 2  # a mel frame reads the samples of this many neighbours on each side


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
    """A whole clip. With `at_most`, only that many windows: spread over it if they stand alone, or else its first."""
    cutter = Cutter(model, geometry, language)
    windows = [*cutter.push(samples), *cutter.finish()]
    stride = -(-len(windows) // at_most) if at_most and not geometry.has_caches else 1
    return windows[stride // 2 :: stride][:at_most]


class Cutter:
    """Keeps only the samples that a later window will read. Positions count samples from the stream's start."""

    def __init__(self, model: Architecture, geometry: Geometry, language: str = AUTO) -> None:
        self._model, self._geometry = model, geometry
        self._prompt = model.prompts[model.locale(language)] if model.prompts else None
        self._packets: list[Floats] = [np.zeros(0, np.float32)]
        self._kept_from = self._heard = self._next = 0
        # Around a window's first new sample: how far it may read back, and how far it must be able to read on.
        self._behind, self._ahead = 0, math.inf
        if geometry.mode == "buffered":
            self._behind, self._ahead = geometry.window_left * FRAME, (geometry.chunk + geometry.right) * FRAME
        elif geometry.has_caches:
            self._behind, self._ahead = MARGIN_MELS * HOP, (geometry.window_mels + MARGIN_MELS) * HOP

    def push(self, samples: Floats) -> Iterator[Window]:
        self._packets.append(samples)
        self._heard += len(samples)
        while self._heard >= self._next + self._ahead:
            yield self._window()

    def skip(self, samples: Floats) -> None:
        """Later windows read these as their left context, but none is cut for them."""
        self._packets.append(samples)
        self._next = self._heard = self._heard + len(samples)

    def finish(self) -> Iterator[Window]:
        silence = max(self._geometry.tail_ms * SAMPLE_RATE // 1000, HOP - self._heard)
        yield from self.push(np.zeros(silence, np.float32))
        # sherpa-onnx's cache-aware path takes whole windows only.
        least = self._geometry.window_mels + 1 if self._geometry.mode in ("cache-aware", "cached") else 1
        while self._heard - self._next >= least * HOP:
            yield self._window()

    def _window(self) -> Window:
        if len(self._packets) > 1:
            self._packets = [np.concatenate(self._packets)]
        start = max(self._next - self._behind, 0)
        self._packets, self._kept_from = [self._packets[0][start - self._kept_from :]], start
        before = self._next - start
        samples = self._packets[0][: int(min(before + self._ahead, self._heard))]
        features = log_mel(samples, self._model.mels, self._model.normalize and not self._geometry.has_caches)
        if self._geometry.mode == "offline":  # one window holds it all; `pieces.py` cuts what is too long for that
            self._next = self._heard
            return Window(features, features.shape[1])
        self._next += self._geometry.step * FRAME
        if self._geometry.mode == "buffered":  # it grows until it has its left context, and is normalised on its own
            first = before // FRAME
            return Window(
                _padded(features, features.shape[1] + 1), features.shape[1], first, first + self._geometry.chunk
            )
        features = features[:, before // HOP :][:, : self._geometry.window_mels]
        return Window(_padded(features, self._geometry.window_mels), features.shape[1], prompt=self._prompt)


def _padded(features: Floats, columns: int) -> Floats:
    return features if features.shape[1] == columns else np.pad(features, ((0, 0), (0, columns - features.shape[1])))
