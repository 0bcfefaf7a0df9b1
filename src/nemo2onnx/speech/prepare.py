"""Divide the speech source into sets: for calibration, for the plan's trial, for the gates and for the report."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nemo2onnx.checkpoint.architecture import AUTO, Architecture
from nemo2onnx.checkpoint.download import fetch
from nemo2onnx.config.settings import Speech
from nemo2onnx.errors import UserError
from nemo2onnx.speech.audio import SAMPLE_RATE, read_audio
from nemo2onnx.speech.clips import Clip, write_clips
from nemo2onnx.speech.librispeech import sample_rows
from nemo2onnx.speech.manifest import Row, read_manifest
from nemo2onnx.speech.sources import SAMPLE_TEXT, SHIPPED, foreign_rows, manifest_rows, shuffled

SAMPLE_URL = "https://dldata-public.s3.us-east-2.amazonaws.com/2086-149220-0033.wav"
SAMPLE_CHECKSUM = "sha256:5fceacff0315d49cb59fcc505bcecf1ed5f2f35c2897b1e65a59f30e5d922150"
CORPUS_URL = "https://www.openslr.org/resources/31/dev-clean-2.tar.gz"
CORPUS_CHECKSUM = "md5:6d7ab67ac6a1d2c993d050e16d61080d"
WITHOUT_NETWORK = "To do without it, set speech.source in conf/config.yaml to `shipped` or to a NeMo manifest of yours."

SHORTEST_CLIP_SECONDS = 0.2
LONGEST_CLIP_SECONDS = 60  # full attention takes time that grows with the square of the length
LONG_CLIP_SECONDS = 60
QUIET_GAIN = 10 ** (-26 / 20)
GATE_CLIPS = 3
GATE_LANGUAGES = 5
ENGLISH = "en-US"


@dataclass(frozen=True)
class Places:
    manifest: Path  # what the source names, unless it is built in
    downloads: Path
    scratch: Path


def prepare_speech(
    settings: Speech, languages: tuple[str, ...], model: Architecture, places: Places, folder: Path
) -> None:
    """For each of `languages` that the source lacks, the shipped clips in that language are added."""
    shipped = {row.path.stem: replace(row, language=ENGLISH) for row in read_manifest(SHIPPED / "manifest.jsonl")}
    # The sample goes into the archives, so it is never one of the user's recordings.
    sample, one_word = (_load(shipped.pop(name), name, model) for name in ("sample", "one-word"))
    wanted = (settings.calibration_minutes + settings.trial_minutes) * 60
    if settings.source == "shipped":
        rows = list(shipped.values())
    elif settings.source == "librispeech":
        wav, corpus = (
            fetch(url, places.downloads / Path(url).name, checksum=checksum, advice=WITHOUT_NETWORK)
            for url, checksum in ((SAMPLE_URL, SAMPLE_CHECKSUM), (CORPUS_URL, CORPUS_CHECKSUM))
        )
        sample = replace(sample, samples=read_audio(wav), text=SAMPLE_TEXT)
        rows = [replace(row, language=ENGLISH) for row in shuffled(sample_rows(corpus, places.scratch, wanted))]
    else:
        rows = manifest_rows(places.manifest)

    clips = list(_load_up_to(rows, wanted, model))
    if len(clips) < 2:
        raise UserError(
            f"{settings.source} needs at least two clips with a transcript and of at most {LONGEST_CLIP_SECONDS} s: "
            "one to calibrate on, and one to try the result on."
        )
    present = {clip.language[:2].lower() for clip in clips}
    added = [row for row in foreign_rows() if row.language in languages and row.language[:2] not in present]
    clips += [_load(row, row.path.stem, model) for row in added]
    calibration, trial = _split(clips, settings.calibration_minutes * 60 / wanted)

    main, *others = _by_language(trial)
    foreign, usual = [_typical(group)[0] for group in others[:GATE_LANGUAGES]], _typical(main)[:GATE_CLIPS]
    # A slow tier has time for the text of the first few only: one other language, then the source's own speech.
    typical = [*foreign[:1], *usual, *foreign[1:]]
    silence = Clip("silence", np.zeros(2 * SAMPLE_RATE, np.float32), "")
    hard = [one_word, _quiet(_typical(main)[0]), silence, _long(main)]
    write_clips(folder / "calibration", [*calibration, _quiet(calibration[0]), silence])
    write_clips(folder / "trial", [*trial, *hard])
    write_clips(folder / "evaluation", _evenly(trial, settings.evaluation_minutes * 60))
    write_clips(folder / "gates", [sample, *typical, *_other_prompts(typical, model), *hard])


def _load(row: Row, name: str, model: Architecture) -> Clip:
    language = row.language or AUTO
    if model.prompts:
        # The shipped English clips also serve a model that was not given that locale.
        language = AUTO if language == ENGLISH and ENGLISH not in model.prompts else model.locale(language)
    return Clip(name, read_audio(row.path, row.offset, row.duration), row.text, language, row.model_labelled)


def _load_up_to(rows: list[Row], seconds: float, model: Architecture) -> Iterator[Clip]:
    for index, row in enumerate(rows):
        if seconds <= 0:
            return
        if row.text.strip() and (row.duration or 0) <= LONGEST_CLIP_SECONDS:
            try:
                clip = _load(row, f"speech-{index}", model)
            except UserError as error:
                raise UserError(f"Line {row.line} of the speech manifest: {error}") from error
            if SHORTEST_CLIP_SECONDS <= clip.seconds <= LONGEST_CLIP_SECONDS:
                seconds -= clip.seconds
                yield clip


def _by_language(clips: list[Clip]) -> list[list[Clip]]:
    """The language with the most clips first."""
    return [
        [c for c in clips if c.language == language] for language, _ in Counter(c.language for c in clips).most_common()
    ]


def _split(clips: list[Clip], share: float) -> tuple[list[Clip], list[Clip]]:
    """Each language gives `share` of its speech to calibration and the rest, one clip at least, to the trial."""
    calibration: list[Clip] = []
    trial: list[Clip] = []
    for group in _by_language(clips):
        ends = np.cumsum([clip.seconds for clip in group])
        count = min(int(np.searchsorted(ends, ends[-1] * share)) + 1, len(group) - 1)
        calibration += group[:count]
        trial += group[count:]
    return (calibration, trial) if calibration else (trial[:1], trial[1:])


def _evenly(clips: list[Clip], seconds: float) -> Iterator[Clip]:
    """A clip of each language in turn."""
    for turn in itertools.zip_longest(*_by_language(clips)):
        for clip in filter(None, turn):
            seconds -= clip.seconds
            yield clip
        if seconds <= 0:
            return


def _typical(clips: list[Clip]) -> list[Clip]:
    return sorted(clips[: 4 * GATE_CLIPS], key=lambda clip: abs(clip.seconds - 5))


def _other_prompts(clips: list[Clip], model: Architecture) -> list[Clip]:
    """Make sure of `auto` and two locales besides English, whose prompt is 0 and so hides one that is ignored."""
    if not model.prompts:
        return []
    foreign = {index: key for key, index in model.prompts.items() if key != AUTO and not key.startswith("en")}
    heard = {model.prompts[clip.language] for clip in clips} & set(foreign)
    missing = [key for index, key in foreign.items() if index not in heard][: max(0, 2 - len(heard))]
    return [replace(clips[0], name=f"prompt-{key}", language=key) for key in (AUTO, *missing)]


def _quiet(clip: Clip) -> Clip:
    return replace(clip, name="quiet", samples=clip.samples * np.float32(QUIET_GAIN))


def _long(clips: list[Clip]) -> Clip:
    joined: list[Clip] = []
    for clip in itertools.cycle(clips):
        joined.append(replace(clip, samples=np.pad(clip.samples, (0, SAMPLE_RATE // 2))))
        if sum(part.seconds for part in joined) >= LONG_CLIP_SECONDS:
            break
    samples, text = np.concatenate([part.samples for part in joined]), " ".join(part.text for part in joined)
    return Clip("long", samples, text, clips[0].language, any(part.model_labelled for part in joined))
