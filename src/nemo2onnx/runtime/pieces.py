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
Token: TypeAlias = tuple[float, str]  # A token is its time in seconds and its text.

# Places and lengths are counted in frames of 20 ms.
SECOND = 50
WHOLE_CLIP = 20 * SECOND  # A recording up to this length is not cut.
LONG_PAUSE = 60  # A pause this long ends a piece, if it comes before LONGEST_PIECE.
LONGEST_PIECE = 18 * SECOND
SHORT_PAUSE = 35  # Without a long pause, the cut goes in the quietest stretch of this length.
CUT_RANGE = (4 * SECOND, 12 * SECOND)  # That stretch is looked for between these places.
KEPT_SILENCE = 25  # This much silence is kept before speech. The rest of it is skipped.
LEAST_VOICE = 15  # A piece with less voice is joined to its neighbour, or the model would invent a word.
TOKEN_LENGTH = 20  # Speech for this long after a token's time may still belong to that token.
MISSED_VOICE = 25  # This much voice between two tokens is heard again.
DIP = 10  # A retry starts and ends in the quietest stretch of this length.
MOST_RETRIES = 3
SHORTEST_TO_HALVE = 4 * SECOND
# Given only a hum or a tune, a model writes "Oh" or "Yeah". So a retry that finds fewer letters is discarded.
LEAST_LETTERS = 9

BANDS_HZ = (100, 400, 800, 1400, 2200, 3400)  # Each band starts at one of these frequencies.
HIGHEST_HZ = 5000
HARMONICS_HZ = (100, 2000)
PITCH_HZ = (65, 400)
NEIGHBOURHOOD = 60  # A frame is compared with this many frames on each side of it.
SOUND_DB = 8  # Sound is this far above a band's floor. Steady noise is not.
SPEECH_RANGE_DB = 30  # Speech is at most this far below the loudest sound near it.
PERIODICITY = 0.35  # A frame that is more periodic than this counts as voice.


class PieceListener:
    """Transcribes a recording that arrives in packets of any size. It keeps only the samples not yet heard."""

    def __init__(self, recognize: Callable[[Samples], list[Token]], rate: int = 16000) -> None:
        """`recognize` transcribes one clip from a fresh state, and times its tokens from the clip's start."""
        self._recognize = recognize
        self._rate = rate
        self._frame_size = rate // SECOND  # It is counted in samples.
        self._packets = [np.zeros(0, np.float32)]
        self._held_samples = 0
        self._start = 0  # The held samples start at this frame of the recording.

    def push(self, samples: Samples) -> Iterator[Token]:
        self._packets.append(samples)
        self._held_samples += len(samples)
        while self._held_samples > WHOLE_CLIP * self._frame_size:
            yield from self._next_piece()

    def finish(self) -> Iterator[Token]:
        """Yield the remaining tokens. Call it once, after the last packet."""
        if not self._start and self._held_samples >= self._frame_size:
            yield from self._hear(np.concatenate(self._packets), 0, MOST_RETRIES)
        while self._start and self._held_samples >= self._frame_size:
            yield from self._next_piece()

    def _next_piece(self) -> list[Token]:
        """Cut a piece off the start of the held samples, and return its tokens. A long silence before it is skipped."""
        held = self._packets[0] if len(self._packets) == 1 else np.concatenate(self._packets)
        is_last = len(held) <= WHOLE_CLIP * self._frame_size
        sound = Sound(held[: WHOLE_CLIP * self._frame_size], self._rate)
        length = len(sound.is_sound)
        silence = int(np.append(sound.is_sound, True).argmax())
        first = silence - KEPT_SILENCE if silence > LONG_PAUSE else 0
        if is_last and silence == length:
            first = end = length
        elif not (end := sound.long_pause(needs_voice_after=is_last)):
            end = first or (length if is_last else sound.quietest(*CUT_RANGE, SHORT_PAUSE))
        # Digital silence is left off the piece's ends, as it would skew the normalisation of the model's features.
        sounding = first * self._frame_size + np.flatnonzero(held[first * self._frame_size : end * self._frame_size])
        tokens = []
        if len(sounding) >= self._frame_size:
            first = int(sounding[0]) // self._frame_size
            tokens = self._hear(held[first * self._frame_size : sounding[-1] + 1], self._start + first, MOST_RETRIES)
        self._packets = [held[end * self._frame_size :]]
        self._held_samples = len(self._packets[0])
        self._start += end
        return tokens

    def _hear(self, samples: Samples, start: int, retries: int) -> list[Token]:
        """Return the tokens of a piece that starts at the frame `start`, and retry any speech that got none."""
        heard = self._recognize(samples)
        if retries < MOST_RETRIES and _letters(heard) < LEAST_LETTERS:
            heard = []
        tokens = [(self._seconds(start) + time, text) for time, text in heard]
        for first, end in Sound(samples, self._rate).missed(heard) if retries else ():
            found = self._hear(samples[first * self._frame_size : end * self._frame_size], start + first, retries - 1)
            place = _next_word(tokens, self._seconds(start + first))
            tokens[place:place] = found
        return tokens

    def _seconds(self, frames: int) -> float:
        return frames * self._frame_size / self._rate


class Sound:
    """Finds the speech and the pauses in audio. Each frame is compared with those around it, so volume is no matter."""

    def __init__(self, samples: Samples, rate: int) -> None:
        size = rate // SECOND
        windows = sliding_window_view(np.pad(samples, size), 3 * size)[::size] * np.hanning(3 * size).astype(np.float32)
        power = np.square(np.abs(np.fft.rfft(windows, 4 * size)[:, : _bin(HIGHEST_HZ)]))
        bands = np.add.reduceat(power, [_bin(hz) for hz in BANDS_HZ if hz < rate / 2], axis=1) + 1e-9
        levels = 10 * np.log10(_around(bands, 2).mean(axis=-1))
        # The floor is the greatest of the nearby minima, so that a change in the background does not count as sound.
        floors = _around(_around(levels, NEIGHBOURHOOD).min(axis=-1), NEIGHBOURHOOD).max(axis=-1)
        self.is_sound = (levels - floors).max(axis=1) > SOUND_DB
        level = 10 * np.log10(bands.sum(axis=1))
        under_peak = _around(level, NEIGHBOURHOOD).max(axis=-1) - level
        self._quiet = np.where(self.is_sound, np.minimum(under_peak, SPEECH_RANGE_DB), SPEECH_RANGE_DB + 10)
        self.is_voice = self.is_sound & (under_peak < SPEECH_RANGE_DB) & (_periodicity(power) > PERIODICITY)

    def long_pause(self, needs_voice_after: bool) -> int:
        """Return a place in the first long pause that follows speech, or 0 if there is none."""
        voice = np.cumsum(self.is_voice)
        is_pause = _around(self.is_voice, LONG_PAUSE // 2).sum(axis=-1) == 0
        is_pause &= (voice >= LEAST_VOICE) & (self._quiet >= SPEECH_RANGE_DB)
        if needs_voice_after:
            is_pause &= voice[-1] - voice >= LEAST_VOICE
        place = int(is_pause[: LONGEST_PIECE + 1].argmax())
        # A breath may come before the silence. It stays with this piece, or the next would have to hear the silence.
        is_silent = ~_around(self.is_sound, KEPT_SILENCE).any(axis=-1) & (voice == voice[place])
        return place + int(is_silent[place : place + 2 * LONG_PAUSE].argmax()) if place else 0

    def quietest(self, first: int, end: int, width: int) -> int:
        """Return the middle of the quietest stretch of `width` frames between `first` and `end`."""
        quiet = _around(self._quiet, width // 2) @ np.hanning(width // 2 * 2 + 1)
        return first + int(quiet[first:end].argmax())

    def missed(self, tokens: list[Token]) -> Iterator[tuple[int, int]]:
        """Yield the stretches to hear again: those with speech between two words, or both halves if no word came."""
        length = len(self.is_voice)
        times = [round(time * SECOND) for time, text in tokens if _is_spoken(text)]
        if not times:
            if self.is_voice.sum() >= 2 * MISSED_VOICE and length >= SHORTEST_TO_HALVE:
                middle = self.quietest(length // 4, length - length // 4, SHORT_PAUSE)
                yield from ((0, middle), (middle, length))
            return
        for before, after in zip([-TOKEN_LENGTH, *times], [*times, length], strict=True):
            if self.is_voice[before + TOKEN_LENGTH : after].sum() >= MISSED_VOICE:
                first = 0 if before < 0 else self.quietest(before + 4, before + 2 * TOKEN_LENGTH, DIP)
                end = length if after == length else self.quietest(after - TOKEN_LENGTH, after + 1, DIP)
                if end - first >= MISSED_VOICE:
                    yield first, end


def _periodicity(power: NDArray[Any]) -> NDArray[Any]:
    """Return how well each frame repeats at the pitch of a voice, from 0 to 1. Breaths and knocks score low."""
    low, high = map(_bin, HARMONICS_HZ)
    power = power[:, :high]
    # Hum and other steady noise are subtracted. The square root evens out strong and weak harmonics.
    steady = np.minimum(np.median(power, axis=0), 300 * power.min(axis=0))
    spectrum = np.sqrt(np.maximum(power - 2 * steady, 0))
    spectrum[:, :low] = 0
    rate = 4 * HARMONICS_HZ[1]
    correlation = np.fft.irfft(spectrum, _bin(rate))
    at_pitch = correlation[:, rate // PITCH_HZ[1] : rate // PITCH_HZ[0]]
    ratio: NDArray[Any] = at_pitch.max(axis=1) / (correlation[:, 0] + 1e-12)
    return ratio


def _bin(hz: int) -> int:
    """Return the index of a frequency in a spectrum that spans four frames."""
    return 4 * hz // SECOND


def _next_word(tokens: list[Token], time: float) -> int:
    """Return the index of the first spoken token from `time` on. Punctuation may come long after its word."""
    words = (index for index, (start, text) in enumerate(tokens) if start >= time and _is_spoken(text))
    return next(words, len(tokens))


def _letters(tokens: list[Token]) -> int:
    """Count the distinct words' letters in UTF-8 bytes, so that a Chinese character weighs as a syllable."""
    text = "".join(char for _, text in tokens for char in text.lower() if _is_spoken(char))
    return sum(len(word.encode()) for word in set(text.replace("▁", " ").split()))


def _is_spoken(text: str) -> bool:
    """Return whether `text` is more than punctuation. A space counts, because some words start with a lone space."""
    return any(char.isalnum() or char in " ▁" for char in text)


def _around(values: NDArray[Any], radius: int) -> NDArray[Any]:
    """Return the values within `radius` frames of each frame, along a new last axis."""
    padded = np.pad(values, [(radius, radius)] + [(0, 0)] * (values.ndim - 1), "edge")
    return sliding_window_view(padded, 2 * radius + 1, axis=0)
