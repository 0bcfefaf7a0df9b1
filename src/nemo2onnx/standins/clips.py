"""Write the synthetic clips that ship with the package: `python -m nemo2onnx.standins.clips`."""

import argparse
import json
import random
from pathlib import Path

import numpy as np
import soundfile

from nemo2onnx.standins.voices import RATE, VOICES, Samples, draw_words, silence, speak_words

SHIPPED = Path(__file__).parents[1] / "speech" / "data"
MARGIN_SECONDS = 0.3


def write_clips(folder: Path, count: int = 60, seed: int = 1) -> None:
    """Write `sample.flac`, `one-word.flac`, `count` numbered clips and their NeMo manifest."""
    rng = random.Random(seed)
    plans = [("sample", range(9, 13), 7.0, 8.0), ("one-word", range(1, 2), 0.0, 2.0)]
    plans += [(f"{index:02d}", range(3, 9), 2.0, 6.0) for index in range(count)]
    folder.mkdir(parents=True, exist_ok=True)
    lines, last_word = [], ""
    for index, (name, word_counts, shortest, longest) in enumerate(plans):
        spoken = speak_words(VOICES[index % len(VOICES)], speed=rng.randint(145, 170), pitch=rng.randint(40, 60))
        while True:
            words = draw_words(rng, rng.choice(word_counts), held_out=True, after=last_word)
            samples = _join(rng, [spoken[word] for word in words])
            if shortest <= len(samples) / RATE <= longest:
                break
        last_word = words[-1]
        soundfile.write(folder / f"{name}.flac", samples, RATE, subtype="PCM_16", compression_level=1.0)
        entry = {"audio_filepath": f"{name}.flac", "duration": round(len(samples) / RATE, 3), "text": " ".join(words)}
        lines.append(json.dumps(entry) + "\n")
    (folder / "manifest.jsonl").write_text("".join(lines), encoding="utf-8")


def _join(rng: random.Random, words: list[Samples]) -> Samples:
    parts = [part for word in words for part in (word, silence(rng.uniform(0.08, 0.18)))]
    return np.concatenate([silence(MARGIN_SECONDS), *parts[:-1], silence(MARGIN_SECONDS)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=SHIPPED)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    write_clips(arguments.folder, arguments.count, arguments.seed)
