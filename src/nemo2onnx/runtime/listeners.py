"""Turn packets of samples into timed tokens: step by step for a streaming model, piece by piece for an offline one."""

import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.geometry import DROPPED_FRAMES, FRAME_MS
from nemo2onnx.runtime.encoder import Stepper
from nemo2onnx.runtime.pieces import PieceListener, Token
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.search import Emission, Heads, Search, search
from nemo2onnx.runtime.windows import FRAME, Cutter, Window
from nemo2onnx.speech.clips import Clip


class StepListener:
    """Runs a streaming model on samples as they arrive. `on_step` is called with each step's time in seconds."""

    def __init__(self, recognizer: Recognizer, language: str, on_step: Callable[[float], None]) -> None:
        self._pieces = recognizer.model.pieces
        self._on_step = on_step
        self._cutter = Cutter(recognizer.model, recognizer.geometry, language)
        self._stepper = Stepper(recognizer.encoder)
        self._search = Search(Heads(recognizer.model, recognizer.sessions))
        if recognizer.geometry.mode == "cache-aware":  # The first two frames are dropped, so make them silence.
            list(self.push(np.zeros(DROPPED_FRAMES * FRAME, np.float32)))

    def push(self, samples: Floats) -> Iterator[Token]:
        return self._run(self._cutter.push(samples))

    def skip(self, samples: Floats) -> None:
        """Keep `samples` as context without transcribing them.

        This works only for a buffered model, which has no state.
        """
        self._cutter.skip(samples)

    def finish(self) -> Iterator[Token]:
        return self._run(self._cutter.finish())

    def _run(self, windows: Iterable[Window]) -> Iterator[Token]:
        start = time.perf_counter()
        for window in windows:
            (frames,) = self._stepper.step(window)
            emissions = self._search.feed(frames[window.first : window.last])
            self._on_step(time.perf_counter() - start)
            yield from _timed(emissions, self._pieces)
            start = time.perf_counter()


def listener(recognizer: Recognizer, language: str, on_step: Callable[[float], None]) -> StepListener | PieceListener:
    if recognizer.geometry.mode != "offline":
        return StepListener(recognizer, language, on_step)
    heads = Heads(recognizer.model, recognizer.sessions)

    def recognize(samples: Floats) -> list[Token]:
        start = time.perf_counter()
        emissions = search(heads, recognizer.frames(Clip("piece", samples, ""))[0])
        on_step(time.perf_counter() - start)
        return _timed(emissions, recognizer.model.pieces)

    return PieceListener(recognize)


def _timed(emissions: list[Emission], pieces: tuple[str, ...]) -> list[Token]:
    return [(frame * FRAME_MS / 1000, pieces[token]) for frame, token in emissions]
