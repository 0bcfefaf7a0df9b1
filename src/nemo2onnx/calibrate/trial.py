"""Try a plan on speech that it was not calibrated on: float and quantized, paired, against the true transcripts."""

import math
from dataclasses import dataclass

from tqdm import tqdm

from nemo2onnx.arrays import Floats, relative_error
from nemo2onnx.checks import Check, compare_texts
from nemo2onnx.config.settings import Calibration, QuantizedGates
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import word_errors, words

# Few words each, so a total would not notice if one of them broke. They are also judged alone.
HARD_CLIPS = ("long", "quiet", "one-word", "silence")
BATCH = 4


@dataclass(frozen=True)
class Hearing:
    frames: dict[str, Floats]
    texts: dict[str, str]


def hear(recognizer: Recognizer, clips: list[Clip], label: str) -> Hearing:
    frames = {clip.name: recognizer.frames(clip.samples) for clip in tqdm(clips, label, leave=False, disable=None)}
    return Hearing(frames, {name: recognizer.text(values) for name, values in frames.items()})


def try_plan(
    quantized: Recognizer, clips: list[Clip], exact: Hearing, gates: QuantizedGates, settings: Calibration, text: bool
) -> list[Check]:
    heard = hear(quantized, clips, "trial, quantized")
    mixed = [clip for clip in clips if clip.name in HARD_CLIPS and clip.name != "long"] + clips[:BATCH]
    mixed = list(dict.fromkeys(mixed))
    batched = dict(zip((c.name for c in mixed), quantized.batch_frames([c.samples for c in mixed]), strict=True))
    checks = [
        Check.worst(
            name, gates.encoder, {n: relative_error(f, exact.frames[n]) for n, f in frames.items() if n != "silence"}
        )
        for name, frames in (("encoder", heard.frames), ("encoder in a batch", batched))
    ]
    if not text:
        return [*checks, *map(Check.needs_text, ("extra word errors", *HARD_CLIPS, "batch against alone"))]
    checks.append(extra_errors({clip.name: clip.text for clip in clips}, exact.texts, heard.texts, settings))
    checks += [_hard_clip(clip, exact, heard, gates) for clip in clips if clip.name in HARD_CLIPS]
    alone = {name: heard.texts[name] for name in batched}
    together = {name: quantized.text(frames) for name, frames in batched.items()}
    return [*checks, compare_texts("batch against alone", alone, together, gates.words)]


def extra_errors(truth: dict[str, str], exact: dict[str, str], heard: dict[str, str], settings: Calibration) -> Check:
    before, after = (sum(word_errors(truth[name], texts[name]) for name in truth) for texts in (exact, heard))
    count = sum(len(words(text)) for text in truth.values())
    # The second bound matters when transcripts are poor: a share of very many errors would forgive anything.
    limit = min(
        settings.extra_errors.allowed(before), max(settings.extra_errors.floor, settings.extra_error_rate * count)
    )
    if not any(map(words, exact.values())):
        return Check("extra word errors", limit, math.inf, note="the float model gives no text on this speech")
    return Check(
        "extra word errors", limit, after - before, note=f"float {before}, quantized {after}, of {count} words"
    )


def _hard_clip(clip: Clip, exact: Hearing, heard: Hearing, gates: QuantizedGates) -> Check:
    before, after = exact.texts[clip.name], heard.texts[clip.name]
    limit = gates.words.allowed(len(words(clip.text))) if clip.text else 0
    if words(after) == [] and words(before) and not word_errors(clip.text, before) >= len(words(clip.text)):
        return Check(clip.name, limit, math.inf, clip.name, "no text, where the float model heard the speech")
    return Check(clip.name, limit, word_errors(clip.text, after) - word_errors(clip.text, before), clip.name)
