"""The gate for float16 arithmetic. It runs the packed encoder as a GPU would."""

from pathlib import Path

import numpy as np

from nemo2onnx.checks import Check, compare_frames
from nemo2onnx.parity.subject import Outputs, Subject
from nemo2onnx.quantize.true_rounding import with_true_rounding
from nemo2onnx.runtime.encoder import encode
from nemo2onnx.runtime.session import Session


def float16_arithmetic(subject: Subject, encoder: Path, exact: Outputs) -> list[Check]:
    session = Session(with_true_rounding(encoder, subject.scratch / "rounded.onnx"))
    frames = {}
    for case in subject.spoken:
        # A buffered tier's windows stand alone, so a few of them do.
        windows = case.windows[:8] if subject.blueprint.geometry.mode == "buffered" else case.windows
        frames[case.clip.name] = np.concatenate(encode(session, windows))
    expected = {name: exact.frames[name][: len(values)] for name, values in frames.items()}
    return compare_frames("fp16 arithmetic", frames, expected, subject.gates.fp16.encoder)
