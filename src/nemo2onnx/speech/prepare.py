"""Divide the speech source into three sets: for calibration, for the plan's trial, and for every build's gates."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nemo2onnx.checkpoint.download import fetch
from nemo2onnx.config.settings import Speech
from nemo2onnx.errors import UserError
from nemo2onnx.speech.audio import SAMPLE_RATE, read_audio
from nemo2onnx.speech.clips import Clip, write_clips
from nemo2onnx.speech.librispeech import sample_rows
from nemo2onnx.speech.manifest import Row, read_manifest
from nemo2onnx.speech.sources import SAMPLE_TEXT, SHIPPED, manifest_rows, shuffled

SAMPLE_URL = "https://dldata-public.s3.us-east-2.amazonaws.com/2086-149220-0033.wav"
SAMPLE_CHECKSUM = "sha256:5fceacff0315d49cb59fcc505bcecf1ed5f2f35c2897b1e65a59f30e5d922150"
CORPUS_URL = "https://www.openslr.org/resources/31/dev-clean-2.tar.gz"
CORPUS_CHECKSUM = "md5:6d7ab67ac6a1d2c993d050e16d61080d"
WITHOUT_NETWORK = "To do without it, set speech.source in conf/config.yaml to `shipped` or to a NeMo manifest of yours."

LONGEST_CLIP_SECONDS = 60  # full attention needs memory that grows with the square of the length
LONG_CLIP_SECONDS = 60
QUIET_GAIN = 10 ** (-26 / 20)
GATE_CLIPS = 3


def prepare_speech(settings: Speech, root: Path, downloads: Path, scratch: Path, folder: Path) -> None:
    shipped = {row.path.stem: row for row in read_manifest(SHIPPED / "manifest.jsonl")}
    sample, one_word = (_load(shipped.pop(name), name) for name in ("sample", "one-word"))
    fixed = [sample]  # it goes into the archives, so it is never one of the user's recordings
    wanted = (settings.calibration_minutes + settings.trial_minutes) * 60
    if settings.source == "shipped":
        rows = list(shipped.values())
    elif settings.source == "librispeech":
        wav = fetch(SAMPLE_URL, downloads / Path(SAMPLE_URL).name, checksum=SAMPLE_CHECKSUM, advice=WITHOUT_NETWORK)
        corpus = fetch(CORPUS_URL, downloads / Path(CORPUS_URL).name, checksum=CORPUS_CHECKSUM, advice=WITHOUT_NETWORK)
        fixed = [Clip("sample", read_audio(wav), SAMPLE_TEXT), replace(sample, name="synthetic")]
        rows = shuffled(sample_rows(corpus, scratch, wanted))
    else:
        rows = manifest_rows(settings.source, root)

    clips = list(_load_up_to(rows, wanted))
    if len(clips) < 2:
        raise UserError(
            f"speech.source: {settings.source} needs at least two clips with a transcript and of at most "
            f"{LONGEST_CLIP_SECONDS} s, one to calibrate on and one to try the result on."
        )
    ends = np.cumsum([clip.seconds for clip in clips])
    split = min(int(np.searchsorted(ends, ends[-1] * settings.calibration_minutes * 60 / wanted)) + 1, len(clips) - 1)
    calibration, trial = clips[:split], clips[split:]

    typical = sorted(trial[: 4 * GATE_CLIPS], key=lambda clip: abs(clip.seconds - 5))[:GATE_CLIPS]
    silence = Clip("silence", np.zeros(2 * SAMPLE_RATE, np.float32), "")
    hard = [one_word, _quiet(typical[0]), silence, _long(trial)]
    write_clips(folder / "calibration", [*calibration, _quiet(calibration[0]), silence])
    write_clips(folder / "trial", [*trial, *hard])
    write_clips(folder / "gates", [*fixed, *typical, *hard])


def _load(row: Row, name: str) -> Clip:
    return Clip(name, read_audio(row.path, row.offset, row.duration), row.text)


def _load_up_to(rows: list[Row], seconds: float) -> Iterator[Clip]:
    for index, row in enumerate(rows):
        if seconds <= 0:
            return
        if row.text.strip() and (row.duration or 0) <= LONGEST_CLIP_SECONDS:
            clip = _load(row, f"speech-{index}")
            if clip.seconds <= LONGEST_CLIP_SECONDS:
                seconds -= clip.seconds
                yield clip


def _quiet(clip: Clip) -> Clip:
    return Clip("quiet", clip.samples * np.float32(QUIET_GAIN), clip.text)


def _long(clips: list[Clip]) -> Clip:
    joined: list[Clip] = []
    for clip in itertools.cycle(clips):
        joined.append(replace(clip, samples=np.pad(clip.samples, (0, SAMPLE_RATE // 2))))
        if sum(part.seconds for part in joined) >= LONG_CLIP_SECONDS:
            break
    return Clip("long", np.concatenate([part.samples for part in joined]), " ".join(part.text for part in joined))
