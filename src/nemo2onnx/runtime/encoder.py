"""Step an encoder over windows."""

import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.windows import Window


class Stepper:
    """An encoder's inputs are features, their length, any state, which is threaded from zeros, and perhaps a prompt."""

    def __init__(self, encoder: Session, batch: int = 1) -> None:
        self._encoder, self._state = encoder, encoder.zeros(2, batch)
        self._is_time_first = encoder.output_names[0] == "logprobs"  # a CTC model's frames are its scores

    def step(self, *windows: Window) -> list[Floats]:
        """For each stream of the batch, its window's valid frames, [frames, width]."""
        features = np.zeros(
            (len(windows), len(windows[0].features), max(w.features.shape[1] for w in windows)), np.float32
        )
        for row, window in zip(features, windows, strict=True):
            row[:, : window.features.shape[1]] = window.features
        rest = self._state if windows[0].prompt is None else [*self._state[:3], [window.prompt for window in windows]]
        frames, lengths, *self._state = self._encoder.run(features, [window.length for window in windows], *rest)
        rows = frames if self._is_time_first else frames.transpose(0, 2, 1)
        return [row[:length] for row, length in zip(rows, lengths, strict=True)]


def encode(encoder: Session, windows: list[Window]) -> list[Floats]:
    return encode_batch(encoder, [windows])[0]


def encode_batch(encoder: Session, clips: list[list[Window]]) -> list[list[Floats]]:
    """Several clips side by side. One that ends early repeats its last window, unread."""
    stepper = Stepper(encoder, len(clips))
    steps = [stepper.step(*(clip[min(n, len(clip) - 1)] for clip in clips)) for n in range(max(map(len, clips)))]
    return [[frames[row] for frames in steps[: len(clip)]] for row, clip in enumerate(clips)]
