"""The build that the gates examine, and what one of its model sets makes of the cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nemo2onnx.arrays import Array, Floats
from nemo2onnx.config.settings import Gates
from nemo2onnx.parity.cases import Case
from nemo2onnx.release.bundle import Blueprint
from nemo2onnx.runtime.encoder import encode
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.replay import exercise
from nemo2onnx.runtime.search import Heads
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.windows import new_frames
from nemo2onnx.speech.clips import Clip


@dataclass(frozen=True)
class Subject:
    blueprint: Blueprint
    bundle: Path
    reference: Path
    speech: Path
    cases: list[Case]
    gates: Gates
    scratch: Path

    @property
    def has_text(self) -> bool:
        return self.blueprint.checkpoint.kind != "twin"

    @property
    def spoken(self) -> list[Case]:
        return [case for case in self.cases if case.clip.text]

    @property
    def whole_clips(self) -> list[Clip]:
        return [case.clip for case in self.cases if case.whole]

    def expected(self, case: Case, name: str) -> Array:
        """One of NeMo's arrays."""
        values: Array = np.load(self.reference / f"{case.clip.name}.{name}.npy")
        return values

    def load(self, paths: Mapping[str, Path]) -> Recognizer:
        return Recognizer.load(self.blueprint.model, self.blueprint.geometry, paths)


@dataclass(frozen=True)
class Outputs:
    """Small enough to keep once the encoder is unloaded, so that only one encoder is in memory at a time."""

    frames: dict[str, Floats]  # by clip: every valid frame of every window
    new_frames: dict[str, Floats]  # by whole clip: the frames that a search reads
    heads: Heads
    decoder: Floats
    joiner: Floats


def run_cases(subject: Subject, recognizer: Recognizer, label: str) -> Outputs:
    frames, new = {}, {}
    for case in tqdm(subject.cases, label, leave=False, disable=None):
        outputs = encode(recognizer.encoder, case.windows)
        frames[case.clip.name] = np.concatenate(outputs)
        if case.whole:
            new[case.clip.name] = new_frames(case.windows, outputs)
    # On NeMo's frames, so that these two are judged without the encoder.
    states, logits = exercise(recognizer.heads, subject.expected(subject.cases[0], "frames"))
    return Outputs(frames, new, recognizer.heads, states, logits)


def metadata_of(sessions: Mapping[str, Session]) -> dict[str, dict[str, str]]:
    return {graph: session.metadata for graph, session in sessions.items()}
