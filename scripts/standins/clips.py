"""Write the synthetic clips that ship with the package: `python -m scripts.standins.clips`."""

import argparse
import json
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from nemo2onnx.speech.shipped import SHIPPED
from scripts.standins.voices import ENGLISH, LANGUAGES, RATE, Samples, draw_words, silence, speak_words

MARGIN_SECONDS = 0.3
TAG_SECONDS = 0.7  # enough silence for the Nemotron stand-in's language tag to come within the clip


class Plan(NamedTuple):
    name: str
    word_counts: range
    shortest: float
    longest: float
    locale: str = ENGLISH


def write_clips(folder: Path, count: int = 60, seed: int = 1) -> None:
    """Write `sample.flac`, `one-word.flac`, `count` numbered clips and a fifth as many in each other language."""
    english = [Plan("sample", range(9, 13), 7.0, 8.0), Plan("one-word", range(1, 2), 0.0, 2.0)]
    english += [Plan(f"{index:02d}", range(3, 9), 2.0, 6.0) for index in range(count)]
    others = [
        Plan(f"{locale[:2]}-{index:02d}", range(2, 6), 2.0, 4.0, locale)
        for locale in LANGUAGES
        if locale != ENGLISH
        for index in range(count // 5)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    _write_set(folder / "manifest.jsonl", english, random.Random(seed))
    _write_set(folder / "multilingual.jsonl", others, random.Random(seed))


def _write_set(manifest: Path, plans: list[Plan], rng: random.Random) -> None:
    lines = []
    last_word = ""
    for index, (name, word_counts, shortest, longest, locale) in enumerate(plans):
        voices = LANGUAGES[locale].voices
        spoken = speak_words(locale, voices[index % len(voices)], rng.randint(145, 170), pitch=rng.randint(40, 60))
        while True:
            words = draw_words(rng, rng.choice(word_counts), held_out=True, after=last_word, locale=locale)
            samples = _join(rng, [spoken[word] for word in words], MARGIN_SECONDS if locale == ENGLISH else TAG_SECONDS)
            if shortest <= len(samples) / RATE <= longest:
                break
        last_word = words[-1]
        soundfile.write(manifest.with_name(f"{name}.flac"), samples, RATE, subtype="PCM_16", compression_level=1.0)
        entry = {"audio_filepath": f"{name}.flac", "duration": round(len(samples) / RATE, 3), "text": " ".join(words)}
        if locale != ENGLISH:
            entry["lang"] = locale
        lines.append(json.dumps(entry, ensure_ascii=False) + "\n")
    manifest.write_text("".join(lines), encoding="utf-8")


def _join(rng: random.Random, words: list[Samples], tail: float) -> Samples:
    parts = [part for word in words for part in (word, silence(rng.uniform(0.08, 0.18)))]
    return np.concatenate([silence(MARGIN_SECONDS), *parts[:-1], silence(tail)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=SHIPPED)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    write_clips(arguments.folder, arguments.count, arguments.seed)
