"""The stand-ins' languages: random sequences of a few words, each spoken on its own by espeak-ng."""

import io
import random
import shutil
import subprocess
import zlib
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from nemo2onnx.core.errors import UserError

Samples = NDArray[np.float32]

RATE = 16000
VOICES = ("en-us", "en-gb", "en-us+m3", "en-us+f3", "en-gb-x-rp")
WORDS = (
    *("apple", "basket", "bridge", "button", "candle", "coffee", "dolphin", "engine", "flower", "forest", "garden"),
    *("hammer", "island", "jacket", "kitchen", "lemon", "machine", "mountain", "music", "needle", "ocean", "orange"),
    *("pencil", "planet", "rabbit", "river", "silver", "station", "table", "thunder", "tiger", "umbrella", "valley"),
    *("window", "yellow", "zebra"),
)


class Language(NamedTuple):
    voices: tuple[str, ...]
    words: tuple[str, ...]


def _language(voice: str, words: str) -> Language:
    return Language((voice, f"{voice}+m3", f"{voice}+f3"), tuple(words.split()))


ENGLISH = "en-US"
LANGUAGES = {
    ENGLISH: Language(VOICES, WORDS),
    "de-DE": _language("de", "brücke fenster flugzeug himmel kartoffel löffel schlüssel spiegel wolke zeitung"),
    "es-ES": _language("es", "abuelo caballo camisa ciudad corazón escuela mañana pájaro queso zapato"),
    "hi-IN": _language("hi", "आकाश कमरा किताब चावल दुकान पानी बादल मछली सूरज हाथी"),
    "ru-RU": _language("ru", "берёза город дорога звезда книга молоко подушка собака улица яблоко"),
}


def speak_words(locale: str, voice: str, speed: int, pitch: int, stretch: float = 1.0) -> dict[str, Samples]:
    """Speak every word in one voice, trimmed of silence. `stretch` slows it and lowers its formants."""
    if shutil.which("espeak-ng") is None:
        raise UserError("espeak-ng is not installed, and the stand-ins' speech is made with it. Install it first.")
    words = LANGUAGES[locale].words
    text = "".join(f'{word}.<break time="900ms"/> ' for word in words)
    command = ["espeak-ng", "-m", "-v", voice, "-s", str(speed), "-p", str(pitch), "--stdout", text]
    wave = subprocess.run(command, check=True, capture_output=True).stdout
    recorded, rate = soundfile.read(io.BytesIO(wave), dtype="float32")
    samples = soxr.resample(recorded, rate, RATE * stretch)
    samples *= 0.7 / np.abs(samples).max()
    loud = np.flatnonzero(np.abs(samples) > 0.003)
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > 0.35 * RATE) + 1)
    return {word: samples[run[0] : run[-1] + 1] for word, run in zip(words, runs, strict=True)}


def draw_words(rng: random.Random, count: int, *, held_out: bool, after: str = "", locale: str = ENGLISH) -> list[str]:
    """Draw an utterance in which no word follows itself.

    A hash reserves one sequence in eight for `held_out`, and training never draws those. Single words are shared.
    """
    while True:
        words = [after]
        for _ in range(count):
            words.append(rng.choice([word for word in LANGUAGES[locale].words if word != words[-1]]))
        if count == 1 or (zlib.crc32(" ".join(words[1:]).encode()) % 8 == 0) == held_out:
            return words[1:]


def silence(seconds: float) -> Samples:
    return np.zeros(round(seconds * RATE), dtype=np.float32)
