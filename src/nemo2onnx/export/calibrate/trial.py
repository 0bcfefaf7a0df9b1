"""Try a plan on speech that it was not calibrated on, and compare the quantized model with the float one."""

import math
from dataclasses import dataclass

from tqdm import tqdm

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.settings import Calibration, QuantizedGates
from nemo2onnx.export.calibrate.checks import Check, added_errors, compare_frames, compare_heads, compare_texts
from nemo2onnx.export.calibrate.measured import MeasuredRecognizer
from nemo2onnx.export.calibrate.replay import decisions_of, disagreement, exercise
from nemo2onnx.runtime.search import Heads
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import word_errors, words

# Each of these clips is judged alone, because a total over all clips would not show that one of them broke.
HARD_CLIPS = ("long", "quiet", "one-word", "shortest", "silence")
LANGUAGES_IN_BATCH = 4


@dataclass(frozen=True)
class Hearing:
    """What a model made of some clips. Each dictionary is keyed by clip name."""

    frames: dict[str, Floats]
    states: dict[str, Floats]
    texts: dict[str, str]
    heads: Heads


def hear(recognizer: MeasuredRecognizer, clips: list[Clip], label: str) -> Hearing:
    hearing = Hearing({}, {}, {}, recognizer.heads)
    for clip in tqdm(clips, label, leave=False, disable=None):
        (encoding,) = recognizer.encode(recognizer.windows(clip))
        hearing.frames[clip.name] = encoding.new_frames
        hearing.states[clip.name] = encoding.states if recognizer.model.has_output_layers else encoding.new_frames
        hearing.texts[clip.name] = recognizer.text_of_clip(clip, encoding.new_frames)
    return hearing


def plain_clips(clips: list[Clip]) -> list[Clip]:
    """Leave out the hard clips. They repeat other clips, so the same words would count twice."""
    return [clip for clip in clips if clip.name not in HARD_CLIPS]


def try_plan(
    quantized: MeasuredRecognizer,
    clips: list[Clip],
    exact: Hearing,
    gates: QuantizedGates,
    settings: Calibration,
    text: bool,
) -> list[Check]:
    heard = hear(quantized, clips, "trial, quantized")
    plain = plain_clips(clips)
    model = quantized.model
    languages = {clip.language: clip for clip in reversed(clips) if clip.text}
    short = [clip for clip in clips if clip.name in HARD_CLIPS and clip.name != "long"]
    mixed = list(dict.fromkeys([*short, *list(languages.values())[:LANGUAGES_IN_BATCH], *clips[:2]]))
    batch = dict(zip((clip.name for clip in mixed), quantized.encode(*map(quantized.windows, mixed)), strict=True))
    spoken = {name: states for name, states in heard.states.items() if name != "silence"}
    spoken_in_batch = {name: encoding.states for name, encoding in batch.items() if name != "silence"}
    checks = compare_frames("encoder", spoken, exact.states, gates)
    checks.append(compare_frames("encoder in a batch", spoken_in_batch, heard.states, gates)[1])
    if not model.is_ctc:
        ours, theirs = (exercise(side.heads, exact.frames["long"]) for side in (heard, exact))
        checks += compare_heads("int8", ours, theirs, model.blank + 1, gates.heads)
    if not text:
        hard = [clip.name for clip in clips if clip.name in HARD_CLIPS]
        return [*checks, *map(Check.needs_text, ("extra word errors", *hard, "batch against alone"))]
    if not any(map(words, exact.texts.values())):
        return [*checks, Check("extra word errors", 0, math.inf, note="the float model gives no text on this speech")]
    checks.append(extra_errors("extra word errors", plain, exact.texts, heard.texts, settings))
    for language in sorted(languages) if len(languages) > 1 else ():
        if group := [clip for clip in plain if clip.language == language]:
            checks.append(extra_errors(f"extra word errors, {language}", group, exact.texts, heard.texts, settings))
    checks += [_check_hard_clip(clip, exact, heard, gates) for clip in clips if clip.name in HARD_CLIPS]
    together = {clip.name: quantized.text_of_clip(clip, batch[clip.name].new_frames) for clip in mixed}
    if any(words(heard.texts[name]) for name in together):
        checks.append(compare_texts("batch against alone", mixed, heard.texts, together, gates.words))
    return checks


def extra_errors(
    name: str, clips: list[Clip], exact: dict[str, str], heard: dict[str, str], settings: Calibration
) -> Check:
    before, after, by_chance = added_errors(clips, exact, heard, settings.noise_deviations)
    count = sum(len(words(clip.text, clip.language)) for clip in clips)
    # Poor transcripts give the float model very many errors, so the budget is also capped by the number of words.
    budget = min(settings.extra_errors.allowed(before), settings.extra_error_rate * count)
    limit = max(budget, settings.extra_errors.floor, by_chance)
    unit = "model-labelled words: agreement, not accuracy" if any(clip.model_labelled for clip in clips) else "words"
    return Check(name, limit, after - before, note=f"float {before}, quantized {after}, of {count} {unit}")


def _check_hard_clip(clip: Clip, exact: Hearing, heard: Hearing, gates: QuantizedGates) -> Check:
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
