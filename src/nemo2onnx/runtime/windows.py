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

FRAME = HOP * SUBSAMPLING  # This many samples make one encoder frame.
MARGIN_MELS = 2  # A mel frame reads the samples of this many neighbours on each side.


@dataclass(frozen=True)
class Window:
    features: Floats  # Its shape is [mels, at least `length`].
    length: int
    first: int = 0  # The output frames from `first` to `last` are new. The others are context.
    last: int | None = None
    prompt: int | None = None


def new_frames(windows: list[Window], outputs: list[Floats]) -> Floats:
    return np.concatenate([frames[w.first : w.last] for w, frames in zip(windows, outputs, strict=True)])


def cut(
    samples: Floats, model: Architecture, geometry: Geometry, language: str = AUTO, at_most: int | None = None
) -> list[Window]:
    """Cut a whole clip into windows.

    With `at_most`, return only that many: spread over the clip, or the first ones if each depends on the last.
    """
    cutter = Cutter(model, geometry, language)
    windows = [*cutter.push(samples), *cutter.finish()]
    stride = -(-len(windows) // at_most) if at_most and not geometry.has_caches else 1
    return windows[stride // 2 :: stride][:at_most]


class Cutter:
    """Cuts a stream into windows, and keeps only the samples still needed. Positions count samples from its start."""

    def __init__(self, model: Architecture, geometry: Geometry, language: str = AUTO) -> None:
        self._model = model
        self._geometry = geometry
        self._prompt = model.prompts[model.locale(language)] if model.prompts else None
        self._packets: list[Floats] = [np.zeros(0, np.float32)]
        self._kept_from = self._received = self._next_start = 0
        # A window reads this many samples before its first new sample, and this many from that sample on.
        self._behind, self._ahead = 0, math.inf
        if geometry.mode == "buffered":
            self._behind, self._ahead = geometry.window_left * FRAME, (geometry.chunk + geometry.right) * FRAME
        elif geometry.has_caches:
            self._behind, self._ahead = MARGIN_MELS * HOP, (geometry.window_mels + MARGIN_MELS) * HOP

    def push(self, samples: Floats) -> Iterator[Window]:
        self._packets.append(samples)
        self._received += len(samples)
        while self._received >= self._next_start + self._ahead:
            yield self._window()

    def skip(self, samples: Floats) -> None:
        """Keep `samples` as left context for later windows, without cutting a window for them."""
        self._packets.append(samples)
        self._next_start = self._received = self._received + len(samples)

    def finish(self) -> Iterator[Window]:
        silence = max(self._geometry.tail_ms * SAMPLE_RATE // 1000, HOP - self._received)
        yield from self.push(np.zeros(silence, np.float32))
        # sherpa-onnx's cache-aware path takes whole windows only.
        least = self._geometry.window_mels + 1 if self._geometry.mode in ("cache-aware", "cached") else 1
        while self._received - self._next_start >= least * HOP:
            yield self._window()

    def _window(self) -> Window:
        if len(self._packets) > 1:
            self._packets = [np.concatenate(self._packets)]
        start = max(self._next_start - self._behind, 0)
        self._packets = [self._packets[0][start - self._kept_from :]]
        self._kept_from = start
        before = self._next_start - start
        samples = self._packets[0][: int(min(before + self._ahead, self._received))]
        features = log_mel(samples, self._model.mels, self._model.normalize and not self._geometry.has_caches)
        if self._geometry.mode == "offline":  # One window holds the whole clip. `pieces.py` cuts longer recordings.
            self._next_start = self._received
            return Window(features, features.shape[1])
        self._next_start += self._geometry.step * FRAME
        # The window grows until it has its left context, and is normalised on its own.
        if self._geometry.mode == "buffered":
            first = before // FRAME
            return Window(
                _padded(features, features.shape[1] + 1), features.shape[1], first, first + self._geometry.chunk
            )
        features = features[:, before // HOP :][:, : self._geometry.window_mels]
        return Window(_padded(features, self._geometry.window_mels), features.shape[1], prompt=self._prompt)


def _padded(features: Floats, columns: int) -> Floats:
    return features if features.shape[1] == columns else np.pad(features, ((0, 0), (0, columns - features.shape[1])))
