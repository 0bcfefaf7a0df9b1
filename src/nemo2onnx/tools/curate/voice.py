"""Run Silero's voice-activity model on a stream of samples."""

import time
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nemo2onnx.core.arrays import Floats, in_blocks
from nemo2onnx.core.errors import UserError
from nemo2onnx.runtime.session import Session

FRAME = 512  # The model gives one probability for this many samples.
CONTEXT = 64  # It also reads this many samples before each frame.
BLOCK = 256 * FRAME


def silero_file() -> Path:
    """Return the path of Silero's model. Its package is not imported, because that would import torch."""
    package = find_spec("silero_vad")
    if package and package.origin:
        path = Path(package.origin).parent / "data" / "silero_vad_16k_sequence.onnx"
        if path.is_file():
            return path
    raise UserError("curate needs Silero's voice-activity model. Install it with: pip install 'nemo2onnx[curate]'")


class VoiceDetector:
    def __init__(self) -> None:
        self._session = Session(silero_file(), threads=1)
        self.busy_seconds = 0.0

    def blocks(self, packets: Iterable[Floats]) -> Iterator[tuple[Floats, Floats]]:
        """Yield the samples in blocks, each with the probability of speech in each of its frames."""
        state = self._session.zeros(1)
        context = np.zeros(CONTEXT, np.float32)
        for samples in in_blocks(packets, BLOCK):
            start = time.perf_counter()
            padded = np.concatenate([context, np.pad(samples, (0, -len(samples) % FRAME))])
            probabilities, *state = self._session.run(sliding_window_view(padded, CONTEXT + FRAME)[::FRAME], *state)
            context = padded[-CONTEXT:]
            self.busy_seconds += time.perf_counter() - start
            yield samples, probabilities
