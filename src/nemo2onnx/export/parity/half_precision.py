"""The gate for float16 arithmetic. It runs the packed encoder as a GPU would."""

from collections.abc import Mapping
from pathlib import Path

from nemo2onnx.export.calibrate.checks import Check, compare_frames
from nemo2onnx.export.parity.candidate import Candidate, Outputs
from nemo2onnx.export.parity.cases import MOST_COMPARED_FRAMES
from nemo2onnx.export.quantize.true_rounding import with_true_rounding


def float16_arithmetic(candidate: Candidate, packed: Mapping[str, Path], exact: Outputs) -> list[Check]:
    recognizer = candidate.load(
        {**packed, "encoder": with_true_rounding(packed["encoder"], candidate.scratch / "rounded.onnx")}
    )
    frames = {}
    for case in candidate.spoken:
        # A buffered tier's windows are independent of each other, so a few are enough.
        windows = case.windows[:8] if candidate.blueprint.geometry.mode == "buffered" else case.windows
        frames[case.clip.name] = recognizer.encode(windows)[0].states[:MOST_COMPARED_FRAMES]
    expected = {name: exact.states[name][: len(values)] for name, values in frames.items()}
    return compare_frames("fp16 arithmetic", frames, expected, candidate.gates.fp16)
