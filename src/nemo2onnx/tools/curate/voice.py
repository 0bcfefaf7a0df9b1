"""Silero's voice-activity model, run by ONNX Runtime on a stream of samples."""

import time
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nemo2onnx.core.arrays import Floats, in_blocks
from nemo2onnx.core.errors import UserError
from nemo2onnx.runtime.session import Session

FRAME = 512  # samples for each probability
CONTEXT = 64  # earlier samples that each frame also reads
BLOCK = 256 * FRAME


def silero_file() -> Path:
    """Found without importing Silero's package, which imports torch."""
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
        """The same samples in blocks, each with the probability of speech in its frames."""
        state, before = self._session.zeros(1), np.zeros(CONTEXT, np.float32)
        for samples in in_blocks(packets, BLOCK):
            start = time.perf_counter()
            padded = np.concatenate([before, np.pad(samples, (0, -len(samples) % FRAME))])
            probabilities, *state = self._session.run(sliding_window_view(padded, CONTEXT + FRAME)[::FRAME], *state)
            before = padded[-CONTEXT:]
            self.busy_seconds += time.perf_counter() - start
            yield samples, probabilities
