"""Step an encoder over windows."""

import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.windows import Window


class Stepper:
    """Runs an encoder one window at a time, and carries its state from step to step.

    The encoder's inputs are the features, their length, any state (which starts as zeros), and perhaps a prompt.
    """

    def __init__(self, encoder: Session, batch: int = 1) -> None:
        self._encoder = encoder
        self._state = encoder.zeros(2, batch)
        self._is_time_first = encoder.output_names[0] == "logprobs"  # A CTC model's encoder outputs its scores.

    def step(self, *windows: Window) -> list[Floats]:
        """Run one window for each stream of the batch, and return each one's valid frames as [frames, width]."""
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
    """Encode several clips as one batch. A clip that ends early repeats its last window, whose output is dropped."""
    stepper = Stepper(encoder, len(clips))
    steps = [stepper.step(*(clip[min(n, len(clip) - 1)] for clip in clips)) for n in range(max(map(len, clips)))]
    return [[frames[row] for frames in steps[: len(clip)]] for row, clip in enumerate(clips)]
