"""Hear a recording of any length with a model that takes whole clips.

Given more than about 20 seconds, or several utterances at once, such a model skips whole sentences. So the recording is
cut at its pauses, each piece is heard on its own, and any stretch that has speech but got no tokens is heard again.

This file needs only NumPy, because offline archives carry a copy of it for their example.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Samples: TypeAlias = NDArray[np.float32]
Token: TypeAlias = tuple[float, str]  # its time in seconds, and its text

# Places and lengths count frames of 20 ms.
SECOND = 50
SHORTEST_PIECE = 6 * SECOND
LONGEST_PIECE = 16 * SECOND
WHOLE_CLIP = 20 * SECOND  # a recording, or the rest of one, up to this length is not cut
LONG_SILENCE = 2 * SECOND  # it ends a piece, and is not heard
KEPT_SILENCE = 20  # on each side of it
PAUSE = 35  # a cut goes to the middle of the quietest stretch of this length
NEIGHBOURHOOD = 60  # on each side of a frame: the sound that it is compared with
TOKEN_LENGTH = 20  # after a token's time, the speech may still be that token's
MISSED_SPEECH = 40  # this much speech between two tokens is heard again
MOST_RETRIES = 2

BAND_EDGES_HZ = (100, 400, 800, 1400, 2200, 3400, 5000)
SOUND_DB = 9  # over a band's own floor. Steady noise stays below it.
SPEECH_DB = 12  # likewise
SPEECH_RANGE_DB = 25  # speech is no further than this below the loudest sound near it
PAUSE_RANGE_DB = 35


class PieceListener:
    """Takes a recording in packets, whose sizes change nothing, and keeps only the samples not yet heard."""

    def __init__(self, recognize: Callable[[Samples], list[Token]], rate: int = 16000) -> None:
        """`recognize` hears one clip from a fresh state, and times its tokens from the clip's start."""
        self._recognize = recognize
        self._rate = rate
        self._frame = rate // SECOND  # in samples
        self._packets = [np.zeros(0, np.float32)]
        self._held = 0  # samples
        self._start = 0  # of what is held, in frames from the start of the recording

    def push(self, samples: Samples) -> Iterator[Token]:
        self._packets.append(samples)
        self._held += len(samples)
        while self._held > WHOLE_CLIP * self._frame:
            yield from self._next_piece()

    def finish(self) -> Iterator[Token]:
        samples = np.concatenate(self._packets)
        self._packets, self._held = [samples[:0]], 0
        if len(samples) >= self._frame:
            yield from self._hear(samples, self._start, MOST_RETRIES)

    def _next_piece(self) -> list[Token]:
        held = self._packets[0] if len(self._packets) == 1 else np.concatenate(self._packets)
        sound = Sound(held[: WHOLE_CLIP * self._frame], self._rate)
        first_sound = int(np.append(sound.is_sound[:LONGEST_PIECE], True).argmax())
        if first_sound > 2 * KEPT_SILENCE:
            end, tokens = first_sound - KEPT_SILENCE, []
        else:
            silent = ~sliding_window_view(sound.is_sound, LONG_SILENCE)[:LONGEST_PIECE].any(axis=1)
            end = int(silent.argmax()) + KEPT_SILENCE if silent.any() else sound.pause(SHORTEST_PIECE, LONGEST_PIECE)
            tokens = self._hear(held[: end * self._frame], self._start, MOST_RETRIES)
        self._packets = [held[end * self._frame :]]
        self._held = len(self._packets[0])
        self._start += end
        return tokens

    def _hear(self, samples: Samples, start: int, retries: int) -> list[Token]:
        """The tokens of a piece that starts at the frame `start`, with those of the speech that it missed."""
        tokens = self._recognize(samples)
        found = []
        for first, end in Sound(samples, self._rate).missed(tokens) if retries else ():
            found += self._hear(samples[first * self._frame : end * self._frame], start + first, retries - 1)
        offset = start * self._frame / self._rate
        return _merged([(offset + time, text) for time, text in tokens], found)


class Sound:
    """Where a stretch of audio has speech and pauses, by its loudness in each frame against the frames around it."""

    def __init__(self, samples: Samples, rate: int) -> None:
        size = rate // SECOND
        frames = samples[: len(samples) // size * size].reshape(-1, size)
        power = np.square(np.abs(np.fft.rfft(frames * np.hanning(size))))
        edges = [edge // SECOND for edge in BAND_EDGES_HZ if edge < rate / 2]
        bands = np.add.reduceat(power, edges, axis=1)[:, :-1] + 1e-9
        smooth = 10 * np.log10(_around(bands, 3).mean(axis=-1))
        over_floor = (smooth - _around(smooth, NEIGHBOURHOOD).min(axis=-1)).max(axis=1)
        level = 10 * np.log10(bands.sum(axis=1))
        under_peak = _around(level, NEIGHBOURHOOD).max(axis=-1) - level
        self.is_sound = over_floor > SOUND_DB
        self.is_speech = (over_floor > SPEECH_DB) & (under_peak < SPEECH_RANGE_DB)
        self._quiet = np.minimum(under_peak, PAUSE_RANGE_DB) + 10 * ~self.is_sound

    def pause(self, first: int, end: int, width: int = PAUSE) -> int:
        """The middle of the best pause between these frames."""
        quiet = _around(self._quiet, width // 2) @ np.hanning(width // 2 * 2 + 1)
        return first + int(quiet[first:end].argmax())

    def missed(self, tokens: list[Token]) -> Iterator[tuple[int, int]]:
        """The stretches to hear again: those with speech between two words, or two halves if no word came."""
        length = len(self.is_speech)
        times = [round(time * SECOND) for time, text in tokens if _is_spoken(text)]
        if not times and self.is_speech.sum() >= MISSED_SPEECH and length >= 2 * SECOND:
            middle = self.pause(length // 4, length - length // 4)
            yield from ((0, middle), (middle, length))
        for before, after in zip([-TOKEN_LENGTH, *times], [*times, length], strict=True) if times else ():
            if self.is_speech[before + TOKEN_LENGTH : after].sum() >= MISSED_SPEECH:
                first = 0 if before < 0 else self.pause(before + 4, before + 2 * TOKEN_LENGTH, 10)
                yield first, length if after == length else self.pause(after - TOKEN_LENGTH, after + 1, 10)


def _merged(tokens: list[Token], found: list[Token]) -> list[Token]:
    """Both in the order of time. What was found goes between two words, after any punctuation that came late."""
    merged = []
    for token in tokens:
        while found and found[0][0] < token[0] and _is_spoken(token[1]):
            time, text = found.pop(0)
            merged.append((time, text))
        merged.append(token)
    return merged + found


def _is_spoken(text: str) -> bool:
    return any(map(str.isalnum, text))


def _around(values: NDArray[Any], reach: int) -> NDArray[Any]:
    """For each frame, the values within `reach` frames of it, along a new last axis."""
    padded = np.pad(values, [(reach, reach)] + [(0, 0)] * (values.ndim - 1), "edge")
    return sliding_window_view(padded, 2 * reach + 1, axis=0)
