"""Try a plan on speech that it was not calibrated on: float and quantized, paired, against its transcripts."""

import math
from dataclasses import dataclass

from tqdm import tqdm

from nemo2onnx.arrays import Floats
from nemo2onnx.checks import Check, compare_frames, compare_heads, compare_texts
from nemo2onnx.config.settings import Calibration, QuantizedGates
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.replay import decisions_of, disagreement, exercise
from nemo2onnx.runtime.search import Heads
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import word_errors, words

# Few words each, so a total would not notice if one of them broke. They are also judged alone.
HARD_CLIPS = ("long", "quiet", "one-word", "silence")
BATCH = 4


@dataclass(frozen=True)
class Hearing:
    frames: dict[str, Floats]
    texts: dict[str, str]
    heads: Heads


def hear(recognizer: Recognizer, clips: list[Clip], label: str) -> Hearing:
    frames = {clip.name: recognizer.frames(clip)[0] for clip in tqdm(clips, label, leave=False, disable=None)}
    return Hearing(frames, {name: recognizer.text(values) for name, values in frames.items()}, recognizer.heads)


def try_plan(
    quantized: Recognizer, clips: list[Clip], exact: Hearing, gates: QuantizedGates, settings: Calibration, text: bool
) -> list[Check]:
    heard = hear(quantized, clips, "trial, quantized")
    languages = {clip.language: clip for clip in reversed(clips) if clip.text}
    short = [clip for clip in clips if clip.name in HARD_CLIPS and clip.name != "long"]
    mixed = list(dict.fromkeys([*short, *list(languages.values())[:BATCH], *clips[:2]]))
    batched = {clip.name: frames for clip, frames in zip(mixed, quantized.frames(*mixed), strict=True)}
    spoken, spoken_batched = ({n: f for n, f in frames.items() if n != "silence"} for frames in (heard.frames, batched))
    checks = compare_frames("encoder", spoken, exact.frames, gates.encoder)
    checks.append(compare_frames("encoder in a batch", spoken_batched, heard.frames, gates.encoder)[1])
    frames = exact.frames[clips[0].name]
    checks += compare_heads("int8", exercise(heard.heads, frames), exercise(exact.heads, frames), gates.heads)
    if not text:
        return [*checks, *map(Check.needs_text, ("extra word errors", *HARD_CLIPS, "batch against alone"))]
    if not any(map(words, exact.texts.values())):
        return [*checks, Check("extra word errors", 0, math.inf, note="the float model gives no text on this speech")]
    # The long and the quiet clip repeat others, so they would count the same words twice.
    plain = [clip for clip in clips if clip.name not in HARD_CLIPS]
    checks.append(extra_errors("extra word errors", plain, exact.texts, heard.texts, settings))
    for language in sorted(languages) if len(languages) > 1 else ():
        if group := [clip for clip in plain if clip.language == language]:
            checks.append(extra_errors(f"extra word errors, {language}", group, exact.texts, heard.texts, settings))
    checks += [_hard_clip(clip, exact, heard, gates) for clip in clips if clip.name in HARD_CLIPS]
    together = {name: quantized.text(frames) for name, frames in batched.items()}
    if any(words(heard.texts[name]) for name in together):
        checks.append(compare_texts("batch against alone", mixed, heard.texts, together, gates.words))
    return checks


def extra_errors(
    name: str, clips: list[Clip], exact: dict[str, str], heard: dict[str, str], settings: Calibration
) -> Check:
    before, after = (sum(word_errors(c.text, texts[c.name], c.language) for c in clips) for texts in (exact, heard))
    count = sum(len(words(clip.text, clip.language)) for clip in clips)
    # A word that changes in a near-tie is as likely to be mended as broken, so n changes move the count by about √n.
    changed = sum(word_errors(exact[clip.name], heard[clip.name], clip.language) for clip in clips)
    # With poor transcripts, a share of very many errors would forgive anything.
    budget = min(settings.extra_errors.allowed(before), settings.extra_error_rate * count)
    limit = max(budget, settings.extra_errors.floor, round(settings.noise_deviations * math.sqrt(changed), 1))
    unit = "model-labelled words: agreement, not accuracy" if any(clip.model_labelled for clip in clips) else "words"
    return Check(name, limit, after - before, note=f"float {before}, quantized {after}, of {count} {unit}")


def _hard_clip(clip: Clip, exact: Hearing, heard: Hearing, gates: QuantizedGates) -> Check:
    count = len(words(clip.text, clip.language))
    before, after = (word_errors(clip.text, side.texts[clip.name], clip.language) for side in (exact, heard))
    limit = gates.words.allowed(count) if count else 0
    if after > before:
        decisions = decisions_of(exact.heads, exact.frames[clip.name])
        if disagreement(heard.heads, heard.frames[clip.name], decisions) <= gates.near_tie:
            return Check(clip.name, limit, 0, clip.name, "differs only at near-ties")
    if before < count / 2 and not words(heard.texts[clip.name]):
        return Check(clip.name, limit, math.inf, clip.name, "no text, where the float model heard the speech")
    return Check(clip.name, limit, after - before, clip.name)
