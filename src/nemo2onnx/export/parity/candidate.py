"""The build that the gates examine, and the outputs of its graphs on the test cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nemo2onnx.core.arrays import Array, Floats
from nemo2onnx.core.settings import Gates
from nemo2onnx.export.assemble.blueprint import Blueprint
from nemo2onnx.export.calibrate.measured import MeasuredRecognizer
from nemo2onnx.export.calibrate.replay import exercise, replayed
from nemo2onnx.export.calibrate.understood import unknown_languages
from nemo2onnx.export.parity.cases import MOST_COMPARED_FRAMES, Case
from nemo2onnx.export.speech_sets.librispeech import SAMPLE_TEXT
from nemo2onnx.runtime.search import Heads, text_of
from nemo2onnx.speech.clips import Clip


@dataclass(frozen=True)
class Candidate:
    blueprint: Blueprint
    bundle: Path
    reference: Path
    speech: Path
    all_cases: list[Case]  # the archive's sample first
    has_real_speech: bool  # other than the sample
    gates: Gates
    noise_deviations: float
    scratch: Path

    @property
    def has_text(self) -> bool:
        return self.blueprint.checkpoint.kind != "twin"

    @property
    def sample(self) -> Case:
        return self.all_cases[0]

    @property
    def long(self) -> Case:
        return next(case for case in self.all_cases if case.clip.name == "long")

    @cached_property
    def cases(self) -> list[Case]:
        """Return the cases that can fail a gate. A real model is spared synthetic speech and languages it lacks."""
        if self.blueprint.checkpoint.kind != "real":
            return self.all_cases
        texts = {case.clip.name: self.nemo_text(case) for case in self.all_cases if case.whole}
        clips = [case.clip for case in self.all_cases[1:] if case.whole]
        unknown = unknown_languages(clips, texts) - {self.long.clip.language}
        skips_sample = self.has_real_speech and self.sample.clip.text != SAMPLE_TEXT
        rest = [case for case in self.all_cases[1:] if not case.clip.text or case.clip.language not in unknown]
        return rest if skips_sample else [self.sample, *rest]

    @property
    def spoken(self) -> list[Case]:
        return [case for case in self.cases if case.clip.text]

    @property
    def whole_clips(self) -> list[Clip]:
        return [case.clip for case in self.cases if case.whole]

    def expected(self, case: Case, name: str) -> Array:
        """Load the array called `name` from NeMo's outputs for the case."""
        values: Array = np.load(self.reference / f"{case.clip.name}.{name}.npy")
        return values

    def nemo_text(self, case: Case) -> str:
        model = self.blueprint.model
        return text_of(replayed(self.expected(case, "decisions").tolist(), model), model)

    def load(self, paths: Mapping[str, Path]) -> MeasuredRecognizer:
        return MeasuredRecognizer(self.blueprint.model, self.blueprint.geometry, paths, self.scratch)


@dataclass(frozen=True)
class Outputs:
    """The outputs of one set of graphs. They outlast their encoder, so only one encoder is in memory at a time."""

    frames: dict[str, Floats]  # by clip: the valid frames of its windows
    states: dict[str, Floats]  # by clip: those frames at the end of the conformer
    new_frames: dict[str, Floats]  # by whole clip: the frames that a search reads
    texts: dict[str, str]  # by whole clip
    heads: Heads
    head_outputs: tuple[Floats, Floats] | None  # the predictor's states and the joint's logits; None for a CTC model


def run_cases(candidate: Candidate, recognizer: MeasuredRecognizer, label: str) -> Outputs:
    # The predictor and joint run on NeMo's frames, so that the encoder's error does not count against them.
    nemo_frames = candidate.expected(candidate.long, "frames")
    head_outputs = None if recognizer.model.is_ctc else exercise(recognizer.heads, nemo_frames)
    outputs = Outputs({}, {}, {}, {}, recognizer.heads, head_outputs)
    for case in tqdm(candidate.all_cases, label, leave=False, disable=None):
        name = case.clip.name
        (encoding,) = recognizer.encode(case.windows)
        outputs.frames[name] = encoding.frames[:MOST_COMPARED_FRAMES].copy()
        outputs.states[name] = encoding.states[:MOST_COMPARED_FRAMES].copy()
        if case.whole:
            outputs.new_frames[name] = encoding.new_frames
            outputs.texts[name] = recognizer.text_of_clip(case.clip, encoding.new_frames)
    return outputs
