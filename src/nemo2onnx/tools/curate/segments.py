"""Cut a recording into segments of speech as it is read, holding no more than one of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.speech.audio import SAMPLE_RATE
from nemo2onnx.tools.curate.recipe import Segments
from nemo2onnx.tools.curate.voice import FRAME

MS = SAMPLE_RATE // 1000  # The number of samples in a millisecond.
HYSTERESIS = 0.15  # Speech ends only when its probability is this far below the threshold.
PAUSE_FRAMES = 9  # Speech that is too long is cut in the middle of its least speech-like run of this many frames.


@dataclass(frozen=True, eq=False)
class Segment:
    start_ms: int
    samples: Floats  # They last a whole number of milliseconds.


class Segmenter:
    """Finds the segments of one recording. All positions count samples from its start."""

    def __init__(self, settings: Segments) -> None:
        self._start_threshold = settings.threshold
        self._end_threshold = max(settings.threshold - HYSTERESIS, settings.threshold / 2)
        self._padding = settings.padding_ms * MS
        self._silence = settings.min_silence_ms * MS
        self._shortest, self._longest = (round(s * 1000) * MS for s in (settings.min_seconds, settings.max_seconds))
        self._samples = self._probabilities = np.zeros(0, np.float32)
        self._held_from = self._last_end = 0
        self.samples_read = 0

    def segments(self, blocks: Iterable[tuple[Floats, Floats]]) -> Iterator[Segment]:
        """Yield the segments of speech in the blocks of a `VoiceDetector`."""
        start = quiet_since = None
        for samples, probabilities in blocks:
            first = self.samples_read
            self._hold(samples, probabilities, max(0, first - self._padding) if start is None else start)
            positions = range(first, self.samples_read, FRAME)
            for position, probability in zip(positions, probabilities.tolist(), strict=True):
                if probability >= self._start_threshold:
                    start = max(position - self._padding, self._last_end) if start is None else start
                    quiet_since = None
                if start is None:
                    continue
                if probability < self._end_threshold and quiet_since is None:
                    quiet_since = position
                if quiet_since is None:
                    while position + FRAME + self._padding - start > self._longest:
                        yield from self._take(start, start := self._pause(start, position))
                elif position - quiet_since >= self._silence:
                    yield from self._take(start, quiet_since + self._padding)
                    start = None
        if start is not None:
            yield from self._take(start, self.samples_read if quiet_since is None else quiet_since + self._padding)

    def _hold(self, samples: Floats, probabilities: Floats, needed_from: int) -> None:
        frames = (needed_from - self._held_from) // FRAME
        self._samples = np.concatenate([self._samples[frames * FRAME :], samples])
        self._probabilities = np.concatenate([self._probabilities[frames:], probabilities])
        self._held_from += frames * FRAME
        self.samples_read += len(samples)

    def _pause(self, start: int, position: int) -> int:
        """Return where to cut speech that is still going on at `position`, so that neither side is too short."""
        earliest = start + self._longest // 2
        latest = min(start + self._longest, position - self._shortest)
        first, last = ((place - self._held_from) // FRAME for place in (earliest, latest))
        around = np.pad(self._probabilities[: (position - self._held_from) // FRAME], PAUSE_FRAMES // 2, "edge")
        voicing = np.convolve(around, np.ones(PAUSE_FRAMES), "valid")[first : last + 1]
        return self._held_from + (first + int(voicing.argmin())) * FRAME

    def _take(self, start: int, end: int) -> Iterator[Segment]:
        self._last_end = end = min(end, self.samples_read // MS * MS)
        if end - start >= self._shortest:
            yield Segment(start // MS, self._samples[start - self._held_from : end - self._held_from])
