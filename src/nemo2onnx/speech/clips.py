"""A prepared set of clips: a folder of 16 kHz WAV files with a NeMo manifest."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.languages import AUTO
from nemo2onnx.speech.audio import SAMPLE_RATE, read_audio, write_wav
from nemo2onnx.speech.nemo_manifest import MODEL_LABELLED, manifest_line, read_manifest


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    samples: Floats
    text: str
    language: str = AUTO
    model_labelled: bool = False

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE


def join_clips(name: str, clips: list[Clip], pauses: Iterable[float]) -> Clip:
    """Join clips into one, with a silence after each. `pauses` gives the silences in seconds, and repeats."""
    parts = [np.pad(clip.samples, (0, round(pause * SAMPLE_RATE))) for clip, pause in zip(clips, cycle(pauses))]
    text = " ".join(clip.text for clip in clips)
    return Clip(name, np.concatenate(parts), text, clips[0].language, any(clip.model_labelled for clip in clips))


def write_clips(folder: Path, clips: Iterable[Clip]) -> None:
    folder.mkdir(parents=True)
    rows = []
    for clip in clips:
        write_wav(folder / f"{clip.name}.wav", clip.samples)
        row = {"audio_filepath": f"{clip.name}.wav", "duration": clip.seconds, "text": clip.text, "lang": clip.language}
        rows.append(row | ({MODEL_LABELLED: True} if clip.model_labelled else {}))
    (folder / "manifest.jsonl").write_bytes(b"".join(map(manifest_line, rows)))


def read_clips(folder: Path) -> list[Clip]:
    return [
        Clip(row.path.stem, read_audio(row.path), row.text, row.language, row.model_labelled)
        for row in read_manifest(folder / "manifest.jsonl")
    ]
