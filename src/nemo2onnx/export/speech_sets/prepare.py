"""Divide the speech source into sets: for calibration, for the plan's trial, for the gates and for the report."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.languages import AUTO, language_code
from nemo2onnx.core.settings import Checkpoint, Speech
from nemo2onnx.export.checkpoint.fetch import fetch
from nemo2onnx.export.speech_sets.drawing import drawn_rows, shuffled
from nemo2onnx.export.speech_sets.fleurs import fleurs_rows
from nemo2onnx.export.speech_sets.librispeech import SAMPLE_TEXT, sample_rows
from nemo2onnx.speech.audio import SAMPLE_RATE, read_audio
from nemo2onnx.speech.clips import Clip, join_clips, write_clips
from nemo2onnx.speech.faults import AudioFault, Report, warn
from nemo2onnx.speech.nemo_manifest import Row, read_manifest
from nemo2onnx.speech.shipped import SHIPPED, non_english_rows
from nemo2onnx.speech.words import words

SAMPLE_URL = "https://dldata-public.s3.us-east-2.amazonaws.com/2086-149220-0033.wav"
SAMPLE_CHECKSUM = "sha256:5fceacff0315d49cb59fcc505bcecf1ed5f2f35c2897b1e65a59f30e5d922150"
CORPUS_URL = "https://www.openslr.org/resources/31/dev-clean-2.tar.gz"
CORPUS_CHECKSUM = "md5:6d7ab67ac6a1d2c993d050e16d61080d"
WITHOUT_NETWORK = (
    "To do without it, give a NeMo manifest of your own speech: "
    "pass it to `nemo2onnx export` as --speech, or set speech.source in conf/config.yaml."
)

SHORTEST_CLIP_SECONDS = 0.2
LONGEST_CLIP_SECONDS = 60  # full attention takes time that grows with the square of the length
LONG_CLIP_SECONDS = 60
LONG_CLIP_WORDS = 120  # every streaming tier's text gate covers at least 100, and the model may miss some
JOINED_SECONDS = 300  # for the gate on long recordings
EVERY_NTH_UNDER_AUTO = 4
QUIET_GAIN = 10 ** (-26 / 20)
GATE_CLIPS = 3
GATE_LANGUAGES = 5
ENGLISH = "en-US"


@dataclass(frozen=True)
class SpeechPaths:
    manifest: Path  # the user's manifest; unused if the source is `shipped` or `librispeech`
    downloads: Path
    scratch: Path


def prepare_speech(
    settings: Speech, checkpoint: Checkpoint, model: Architecture, paths: SpeechPaths, folder: Path
) -> None:
    shipped = {row.path.stem: replace(row, language=ENGLISH) for row in read_manifest(SHIPPED / "manifest.jsonl")}
    # The sample goes into the archives, so it is never one of the user's recordings.
    sample, one_word = (_load(shipped.pop(name), name, model) for name in ("sample", "one-word"))
    wanted_seconds = (settings.calibration_minutes + settings.trial_minutes) * 60
    if settings.source == "shipped":
        rows = list(shipped.values())
    elif settings.source == "librispeech":
        wav, corpus = (
            fetch(url, paths.downloads / Path(url).name, checksum=checksum, advice=WITHOUT_NETWORK)
            for url, checksum in ((SAMPLE_URL, SAMPLE_CHECKSUM), (CORPUS_URL, CORPUS_CHECKSUM))
        )
        sample = replace(sample, samples=read_audio(wav), text=SAMPLE_TEXT)
        rows = [replace(row, language=ENGLISH) for row in shuffled(sample_rows(corpus, paths.scratch, wanted_seconds))]
    else:
        rows = drawn_rows(paths.manifest)

    clips = list(_load_up_to(rows, wanted_seconds, model))
    if len(clips) < 2:
        raise UserError(
            f"{settings.source} needs at least two clips with a transcript and of at most {LONGEST_CLIP_SECONDS} s: "
            "one to calibrate on, and one to try the result on."
        )
    clips += _other_languages(settings, checkpoint, model, paths, {language_code(clip.language) for clip in clips})
    calibration, trial = _split(clips, settings.calibration_minutes * 60 / wanted_seconds)

    main, *others = _by_language(trial)
    foreign = [_nearest_five_seconds(group)[0] for group in others[:GATE_LANGUAGES]]
    usual = _nearest_five_seconds(main)[:GATE_CLIPS]
    # A slow tier transcribes only the first few clips, so one other language comes first and then the main one.
    typical = [*foreign[:1], *usual, *foreign[1:]]
    if checkpoint.kind == "real" and settings.source != "shipped":
        one_word = replace(min(main, key=lambda clip: clip.seconds), name="shortest")
    silence = Clip("silence", np.zeros(2 * SAMPLE_RATE, np.float32), "")
    hard = [one_word, _quiet_clip(_nearest_five_seconds(main)[0]), silence, _long_clip(main)]
    write_clips(folder / "calibration", [*_some_under_auto(calibration, model), _quiet_clip(calibration[0]), silence])
    write_clips(folder / "trial", [*_some_under_auto(trial, model), *hard])
    write_clips(folder / "evaluation", _take_evenly(trial, settings.evaluation_minutes * 60))
    write_clips(folder / "gates", [sample, *typical, *_other_prompts(typical, model), *hard])
    write_clips(folder / "gates" / "joined", _take_evenly(main, JOINED_SECONDS))


def _other_languages(
    settings: Speech, checkpoint: Checkpoint, model: Architecture, paths: SpeechPaths, present: set[str]
) -> list[Clip]:
    """Return speech in the checkpoint's languages that the source lacks. A real checkpoint gets real speech or none."""
    lacking = [language for language in checkpoint.languages if language_code(language) not in present]
    if checkpoint.kind != "real":
        return [_load(row, row.path.stem, model) for row in non_english_rows() if row.language in lacking]
    if settings.source != "librispeech":
        return []
    rows = fleurs_rows(lacking, paths.downloads, WITHOUT_NETWORK)
    return [_load(row, f"fleurs-{index}", model) for index, row in enumerate(rows)]


def _some_under_auto(clips: list[Clip], model: Architecture) -> list[Clip]:
    """Give some clips of each language the `auto` prompt, because most users name no language."""
    chosen = {clip for group in _by_language(clips) for clip in group[1::EVERY_NTH_UNDER_AUTO]}
    return [replace(clip, language=AUTO) if model.prompts and clip in chosen else clip for clip in clips]


def _load(row: Row, name: str, model: Architecture, report: Report = warn) -> Clip:
    language = row.language or AUTO
    if model.prompts:
        # The shipped English clips also serve a model that was not given that locale.
        language = AUTO if language == ENGLISH and ENGLISH not in model.prompts else model.locale(language)
    return Clip(name, row.samples(report), row.text, language, row.model_labelled)


def _load_up_to(rows: list[Row], seconds: float, model: Architecture) -> Iterator[Clip]:
    for index, row in enumerate(rows):
        if seconds <= 0:
            return
        if row.text.strip() and (row.duration or 0) <= LONGEST_CLIP_SECONDS:
            faults: list[AudioFault] = []
            try:
                clip = _load(row, f"speech-{index}", model, faults.append)
            except UserError as error:
                raise UserError(f"Line {row.line} of the speech manifest: {error}") from error
            for fault in faults:
                print(f"warning: Line {row.line} of the speech manifest: {fault}", file=sys.stderr)
            if any(fault.is_missing_audio for fault in faults):  # the gates would blame the model for those words
                print("It is left out.", file=sys.stderr)
            elif SHORTEST_CLIP_SECONDS <= clip.seconds <= LONGEST_CLIP_SECONDS:
                seconds -= clip.seconds
                yield clip


def _by_language(clips: list[Clip]) -> list[list[Clip]]:
    """Group the clips by language, with the largest group first."""
    counts = Counter(clip.language for clip in clips)
    return [[clip for clip in clips if clip.language == language] for language, _ in counts.most_common()]


def _split(clips: list[Clip], share: float) -> tuple[list[Clip], list[Clip]]:
    """Give `share` of each language's speech to calibration, and the rest, at least one clip, to the trial."""
    calibration: list[Clip] = []
    trial: list[Clip] = []
    for group in _by_language(clips):
        ends = np.cumsum([clip.seconds for clip in group])
        count = min(int(np.searchsorted(ends, ends[-1] * share)) + 1, len(group) - 1)
        calibration += group[:count]
        trial += group[count:]
    return (calibration, trial) if calibration else (trial[:1], trial[1:])


def _take_evenly(clips: list[Clip], seconds: float) -> Iterator[Clip]:
    """Yield a clip of each language in turn, until they add up to `seconds`."""
    for turn in itertools.zip_longest(*_by_language(clips)):
        for clip in filter(None, turn):
            seconds -= clip.seconds
            yield clip
        if seconds <= 0:
            return


def _nearest_five_seconds(clips: list[Clip]) -> list[Clip]:
    return sorted(clips[: 4 * GATE_CLIPS], key=lambda clip: abs(clip.seconds - 5))


def _other_prompts(clips: list[Clip], model: Architecture) -> list[Clip]:
    """Return clips that cover `auto` and two locales besides English, whose id of 0 would hide an ignored prompt."""
    if not model.prompts:
        return []
    foreign = {index: key for key, index in model.prompts.items() if key != AUTO and not key.startswith("en")}
    heard = {model.prompts[clip.language] for clip in clips} & set(foreign)
    missing = [key for index, key in foreign.items() if index not in heard][: max(0, 2 - len(heard))]
    return [replace(clips[0], name=f"prompt-{key}", language=key) for key in (AUTO, *missing)]


def _quiet_clip(clip: Clip) -> Clip:
    return replace(clip, name="quiet", samples=clip.samples * np.float32(QUIET_GAIN))


def _long_clip(clips: list[Clip]) -> Clip:
    parts: list[Clip] = []
    seconds = word_count = 0.0
    for clip in itertools.cycle(clips):
        parts.append(clip)
        seconds += clip.seconds
        word_count += len(words(clip.text, clip.language))
        if seconds >= LONG_CLIP_SECONDS and (word_count >= LONG_CLIP_WORDS or seconds >= 2 * LONG_CLIP_SECONDS):
            break
    return join_clips("long", parts, pauses=[0.5])
