"""Training batches: windows cut from streams of utterances, with the right decision at each step of greedy search.

The streams are assembled from single words, so the alignment is known and no transducer lattice is needed. A token
is due for several frames, and the predictor's memory stops it from being emitted twice. That is what keeps the text
stable when quantization or another front end moves a decision by a frame.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scripts.standins.voices import ENGLISH, LANGUAGES, RATE, Samples, draw_words, speak_words

FRAME = 1280  # samples for each encoder frame
BATCH_SECONDS = 40.0
SPEAKERS_PER_VOICE = 24  # each with its own speed, pitch and formants
LOCALES = {"unified": (ENGLISH,), "eou": (ENGLISH,), "nemotron": tuple(LANGUAGES)}
# Under a locale's prompt some utterances are foreign and labelled as silence, so that a wrong prompt shows.
FOREIGN_SHARE = 0.15


class Timing(NamedTuple):
    """When a token may be emitted, when it must be, and when that ends, in frames after the end of a word."""

    allowed: int
    due: int
    over: int


# Unified decides without needing the future. The others wait until the word is over, so that they depend on caches.
WORD_TIMING = {"unified": Timing(-2, 0, 3), "eou": Timing(0, 2, 5), "nemotron": Timing(0, 2, 5)}
TAG_TIMING = Timing(6, 7, 10)  # the timing of <EOU> and the language tags


class Decision(NamedTuple):
    """Either of two tokens is right at this frame, after `emitted` tokens of a history."""

    row: int
    frame: int
    history: int
    emitted: int
    token: int
    alternative: int


@dataclass
class Batch:
    audio: Samples
    prompts: list[str] = field(default_factory=list)
    histories: list[list[int]] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)


class Batches:
    """An endless source of batches. `spellings` gives the token ids of each word and of each tag."""

    def __init__(self, family: str, spellings: Mapping[str, Sequence[int]], blank: int, seed: int) -> None:
        self.timing = WORD_TIMING[family]
        self.spellings = spellings
        self.blank = blank
        self.rng = rng = random.Random(seed)
        self.noise = np.random.default_rng(seed).standard_normal(120 * RATE, dtype=np.float32)
        self.speakers = {
            locale: [
                speak_words(locale, voice, rng.randint(135, 190), rng.randint(30, 70), rng.uniform(0.95, 1.05))
                for voice in LANGUAGES[locale].voices * SPEAKERS_PER_VOICE
            ]
            for locale in LOCALES[family]
        }
        self.multilingual = len(self.speakers) > 1

    def draw(self) -> Batch:
        # Short windows are a buffered stream's first steps; long ones keep attention sound over a whole minute.
        spans = [(0.25, 1.5), (1.5, 4.0), (4.0, 8.0), (8.0, 20.0), (35.0, 60.0)]
        seconds = self.rng.uniform(*self.rng.choices(spans, weights=[12, 30, 43, 11, 4])[0])
        frames = round(seconds * RATE / FRAME)
        batch = Batch(np.zeros((min(48, round(BATCH_SECONDS / seconds)), frames * FRAME), dtype=np.float32))
        for row, samples in enumerate(batch.audio):
            batch.prompts.append("auto" if self.multilingual and self.rng.random() < 0.45 else self._draw_locale())
            self._label(batch, row, self._speak(samples, batch.prompts[row]), frames)
            if self.rng.random() < 0.35:
                start = self.rng.randrange(len(self.noise) - len(samples))
                level = (float(np.abs(samples).max()) or 0.1) * 10 ** self.rng.uniform(-4.0, -1.8)
                samples += level * self.noise[start : start + len(samples)]
            if self.rng.random() < 0.3:
                samples[:] = np.round(samples * 32768) / 32768
        return batch

    def _draw_locale(self) -> str:
        """Draw a locale, weighted so that every word of every language comes up equally often."""
        if not self.multilingual:
            return ENGLISH
        return self.rng.choices(list(self.speakers), [len(LANGUAGES[locale].words) for locale in self.speakers])[0]

    def _speak(self, samples: Samples, prompt: str) -> list[tuple[str, int]]:
        """Fill `samples` with utterances. Return the words and tags due, each with the frame where speech ended."""
        rng = self.rng
        said: list[tuple[str, int]] = []
        last_word = ""
        gain = 10 ** (rng.uniform(-34, 3) / 20)
        start = int(RATE * (rng.uniform(0, 0.5) if rng.random() < 0.85 else rng.uniform(0.5, 7)))
        while start < len(samples):
            any_language = prompt == "auto" or (self.multilingual and rng.random() < FOREIGN_SHARE)
            locale = self._draw_locale() if any_language else prompt
            speaker = rng.choice(self.speakers[locale])
            end = start
            utterance = []
            level = gain * rng.uniform(0.6, 1.0)
            words = draw_words(
                rng, rng.choice([1, 2, 3, 4, 5, 6, 8, 12]), held_out=False, after=last_word, locale=locale
            )
            for word in words:
                end = start + len(speaker[word])
                span = samples[start:end]
                span += level * speaker[word][: len(span)]
                utterance.append((word, end // FRAME))
                start = end + int(RATE * rng.uniform(0.02, 0.25))
            if (tag := f"<{locale}>" if prompt == "auto" else "<EOU>") in self.spellings:
                utterance.append((tag, end // FRAME))
            if prompt in ("auto", locale):
                said += utterance
                last_word = words[-1]
            start = end + int(RATE * (rng.uniform(0.58, 1.3) if rng.random() < 0.8 else rng.uniform(1.3, 7)))
        return said

    def _label(self, batch: Batch, row: int, said: list[tuple[str, int]], frames: int) -> None:
        history: list[int] = []
        batch.histories.append(history)

        def expect(start: int, stop: int, token: int, alternative: int) -> None:
            for frame in range(start, min(stop, frames)):
                batch.decisions.append(Decision(row, frame, len(batch.histories) - 1, len(history), token, alternative))

        quiet_from = 0
        for word, end in said:
            is_tag = word.startswith("<")
            allowed, due, over = (end + offset for offset in (TAG_TIMING if is_tag else self.timing))
            if allowed >= frames:
                break
            first, *rest = self.spellings[word]
            expect(quiet_from, allowed, self.blank, self.blank)
            expect(allowed, due, first, self.blank)
            expect(due, over, first, first)
            history.append(first)
            for token in rest:
                expect(allowed, over, token, token)
                history.append(token)
            if is_tag and self.rng.random() < 0.5:  # some runtimes reset the predictor here, some do not
                history = []
                batch.histories.append(history)
            quiet_from = allowed
        expect(quiet_from, frames, self.blank, self.blank)
