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
WHOLE_CLIP = 20 * SECOND  # a recording up to this length is not cut
LONG_PAUSE = 60  # it ends a piece, if it comes before LONGEST_PIECE
LONGEST_PIECE = 18 * SECOND
SHORT_PAUSE = 35  # otherwise the cut goes to the quietest stretch of this length...
CUT_RANGE = (4 * SECOND, 12 * SECOND)  # ...between these places
KEPT_SILENCE = 25  # before speech. The rest of a silence is not heard.
LEAST_VOICE = 15  # a piece with less is not heard on its own if that can be helped: the model would invent a word
TOKEN_LENGTH = 20  # after a token's time, the speech may still be that token's
MISSED_VOICE = 25  # this much between two tokens is heard again
DIP = 10  # what is heard again starts and ends in the quietest stretch of this length
MOST_RETRIES = 3
SHORTEST_TO_HALVE = 4 * SECOND
# Pressed on a hum or a tune, a model gives "Oh" or "Yeah". So a retry that finds fewer letters has found nothing.
LEAST_LETTERS = 9

BANDS_HZ = (100, 400, 800, 1400, 2200, 3400)  # where each starts
HIGHEST_HZ = 5000
HARMONICS_HZ = (100, 2000)
PITCH_HZ = (65, 400)
NEIGHBOURHOOD = 60  # on each side of a frame: the frames that it is compared with
SOUND_DB = 8  # over a band's own floor, which steady noise does not reach
SPEECH_RANGE_DB = 30  # speech is no further than this below the loudest sound near it
PERIODICITY = 0.35  # from which a frame counts as voice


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
        """Call it once, after the last packet."""
        if not self._start and self._held >= self._frame:
            yield from self._hear(np.concatenate(self._packets), 0, MOST_RETRIES)
        while self._start and self._held >= self._frame:
            yield from self._next_piece()

    def _next_piece(self) -> list[Token]:
        """Take a piece off the start of what is held. A long silence before it is not heard."""
        held = self._packets[0] if len(self._packets) == 1 else np.concatenate(self._packets)
        is_rest = len(held) <= WHOLE_CLIP * self._frame
        sound = Sound(held[: WHOLE_CLIP * self._frame], self._rate)
        length = len(sound.is_sound)
        silence = int(np.append(sound.is_sound, True).argmax())
        first = silence - KEPT_SILENCE if silence > LONG_PAUSE else 0
        if is_rest and silence == length:
            first = end = length
        elif not (end := sound.long_pause(needs_voice_after=is_rest)):
            end = first or (length if is_rest else sound.quietest(*CUT_RANGE, SHORT_PAUSE))
        # Digital silence is left off the piece's ends, as it would skew the normalisation of the model's features.
        sounding = first * self._frame + np.flatnonzero(held[first * self._frame : end * self._frame])
        tokens = []
        if len(sounding) >= self._frame:
            first = int(sounding[0]) // self._frame
            tokens = self._hear(held[first * self._frame : sounding[-1] + 1], self._start + first, MOST_RETRIES)
        self._packets = [held[end * self._frame :]]
        self._held = len(self._packets[0])
        self._start += end
        return tokens

    def _hear(self, samples: Samples, start: int, retries: int) -> list[Token]:
        """The tokens of a piece that starts at the frame `start`, with those of the speech that it missed."""
        heard = self._recognize(samples)
        if retries < MOST_RETRIES and _letters(heard) < LEAST_LETTERS:
            heard = []
        tokens = [(self._seconds(start) + time, text) for time, text in heard]
        for first, end in Sound(samples, self._rate).missed(heard) if retries else ():
            found = self._hear(samples[first * self._frame : end * self._frame], start + first, retries - 1)
            place = _next_word(tokens, self._seconds(start + first))
            tokens[place:place] = found
        return tokens

    def _seconds(self, frames: int) -> float:
        return frames * self._frame / self._rate


class Sound:
    """Where a stretch of audio has speech and pauses. Each frame is judged against those around it, at any level."""

    def __init__(self, samples: Samples, rate: int) -> None:
        size = rate // SECOND
        windows = sliding_window_view(np.pad(samples, size), 3 * size)[::size] * np.hanning(3 * size).astype(np.float32)
        power = np.square(np.abs(np.fft.rfft(windows, 4 * size)[:, : _bin(HIGHEST_HZ)]))
        bands = np.add.reduceat(power, [_bin(hz) for hz in BANDS_HZ if hz < rate / 2], axis=1) + 1e-9
        levels = 10 * np.log10(_around(bands, 2).mean(axis=-1))
        # The least level nearby, and then the greatest of those: a change in the background is floor, not sound.
        floors = _around(_around(levels, NEIGHBOURHOOD).min(axis=-1), NEIGHBOURHOOD).max(axis=-1)
        self.is_sound = (levels - floors).max(axis=1) > SOUND_DB
        level = 10 * np.log10(bands.sum(axis=1))
        under_peak = _around(level, NEIGHBOURHOOD).max(axis=-1) - level
        self._quiet = np.where(self.is_sound, np.minimum(under_peak, SPEECH_RANGE_DB), SPEECH_RANGE_DB + 10)
        self.is_voice = self.is_sound & (under_peak < SPEECH_RANGE_DB) & (_periodicity(power) > PERIODICITY)

    def long_pause(self, needs_voice_after: bool) -> int:
        """A place in the first long pause that follows speech, or 0."""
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
        """The middle of the quietest stretch of that width, between these frames."""
        quiet = _around(self._quiet, width // 2) @ np.hanning(width // 2 * 2 + 1)
        return first + int(quiet[first:end].argmax())

    def missed(self, tokens: list[Token]) -> Iterator[tuple[int, int]]:
        """The stretches to hear again: those with speech between two words, or two halves if no word came."""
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
    """How well each frame repeats at the pitch of a voice, from 0 to 1. Breaths and knocks do not."""
    low, high = map(_bin, HARMONICS_HZ)
    power = power[:, :high]
    # Hum and other steady noise are taken out. The root levels strong harmonics with weak ones.
    steady = np.minimum(np.median(power, axis=0), 300 * power.min(axis=0))
    spectrum = np.sqrt(np.maximum(power - 2 * steady, 0))
    spectrum[:, :low] = 0
    rate = 4 * HARMONICS_HZ[1]
    correlation = np.fft.irfft(spectrum, _bin(rate))
    at_pitch = correlation[:, rate // PITCH_HZ[1] : rate // PITCH_HZ[0]]
    ratio: NDArray[Any] = at_pitch.max(axis=1) / (correlation[:, 0] + 1e-12)
    return ratio


def _bin(hz: int) -> int:
    """Of a spectrum that spans four frames."""
    return 4 * hz // SECOND


def _next_word(tokens: list[Token], time: float) -> int:
    """The index of the first token from `time` on that is no punctuation, which may come long after its word."""
    words = (index for index, (start, text) in enumerate(tokens) if start >= time and _is_spoken(text))
    return next(words, len(tokens))


def _letters(tokens: list[Token]) -> int:
    """In its different words. They are counted in UTF-8 bytes, so that a Chinese character weighs as a syllable."""
    text = "".join(char for _, text in tokens for char in text.lower() if _is_spoken(char))
    return sum(len(word.encode()) for word in set(text.replace("▁", " ").split()))


def _is_spoken(text: str) -> bool:
    """A space counts, because some words start with a token that is nothing else."""
    return any(char.isalnum() or char in " ▁" for char in text)


def _around(values: NDArray[Any], reach: int) -> NDArray[Any]:
    """For each frame, the values within `reach` frames of it, along a new last axis."""
    padded = np.pad(values, [(reach, reach)] + [(0, 0)] * (values.ndim - 1), "edge")
    return sliding_window_view(padded, 2 * reach + 1, axis=0)
