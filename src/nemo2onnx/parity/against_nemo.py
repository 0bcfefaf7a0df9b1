"""Gates that compare with NeMo: the features, the float graphs, and what the runtime is told."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from nemo2onnx.arrays import Array, relative_error
from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.checks import Check
from nemo2onnx.files import read_json
from nemo2onnx.parity.cases import Case
from nemo2onnx.parity.subject import Outputs, Subject
from nemo2onnx.runtime.features import log_mel
from nemo2onnx.runtime.replay import disagreement
from nemo2onnx.runtime.search import Emission, text_of

# Some models' logits pass 1,000, where float32 itself is coarser than the absolute limit. Past this size it scales.
LARGE_VALUE = 100


def features(subject: Subject) -> Check:
    model, differences = subject.blueprint.model, {}
    # Not on silence: normalising a constant divides rounding error by next to nothing.
    for case in subject.spoken:
        ours = log_mel(case.clip.samples, model.mels, model.normalize)
        differences[case.clip.name] = _largest_difference(ours, subject.expected(case, "features"))
    return Check.worst("features", subject.gates.fp32.features, differences)


def float_graphs(subject: Subject, outputs: Outputs) -> Iterator[Check]:
    limits, first = subject.gates.fp32, subject.cases[0]
    pairs: dict[str, dict[str, tuple[Array, Array]]] = {
        "encoder": {c.clip.name: (outputs.frames[c.clip.name], subject.expected(c, "frames")) for c in subject.cases},
        "decoder": {first.clip.name: (outputs.decoder, subject.expected(first, "decoder"))},
        "joiner": {first.clip.name: (outputs.joiner, subject.expected(first, "joiner"))},
    }
    for part, by_clip in pairs.items():
        absolute = {
            clip: _largest_difference(ours, theirs) / max(1, float(np.abs(theirs).max()) / LARGE_VALUE)
            for clip, (ours, theirs) in by_clip.items()
        }
        relative = {clip: relative_error(*pair, axis=1) for clip, pair in by_clip.items()}
        yield Check.worst(f"fp32 {part}, absolute", limits.absolute, absolute)
        yield Check.worst(f"fp32 {part}, relative", limits.relative, relative)
    if not subject.has_text:
        yield Check.needs_text("fp32 tokens")
        return
    paths = {case.clip.name: subject.expected(case, "decisions").tolist() for case in subject.cases if case.whole}
    if not any(nemo_text(subject, case) for case in subject.cases if case.whole):
        yield Check("fp32 tokens", limits.near_tie, math.inf, note="NeMo itself gives no text on any clip")
        return
    gaps = {clip: disagreement(outputs.heads, outputs.new_frames[clip], path) for clip, path in paths.items()}
    yield Check.worst("fp32 tokens", limits.near_tie, gaps)


def nemo_text(subject: Subject, case: Case) -> str:
    model, path = subject.blueprint.model, subject.expected(case, "decisions").tolist()
    return text_of([Emission(frame, token) for frame, token, _ in path if token != model.blank], model)


def description(subject: Subject, metadata: Mapping[str, Mapping[str, str]]) -> Iterator[Check]:
    """The bundle's metadata and token files, against what NeMo's loaded model says that they should be."""
    blueprint = subject.blueprint
    model = Architecture.model_validate(blueprint.model.model_dump() | read_json(subject.reference / "facts.json"))
    expected = blueprint.target.describe(model, blueprint.checkpoint, blueprint.geometry)
    wrong = [
        f"{key} of the {graph} is {metadata[graph].get(key)!r}, not {value!r}"
        for graph, values in expected.metadata.items()
        for key, value in values.items()
        if metadata[graph].get(key) != value
    ]
    wrong += _differing_files(subject, expected.files)
    yield Check("metadata", 0, len(wrong), note="; ".join(wrong[:3]))
    wrong = _differing_files(subject, blueprint.target.token_files(model, blueprint.scores))
    yield Check("token table", 0, len(wrong), note="; ".join(wrong))


def _differing_files(subject: Subject, expected: Mapping[str, str]) -> list[str]:
    paths = {subject.bundle / name: text.encode() for name, text in expected.items()}
    return [f"{path.name} differs" for path, data in paths.items() if not path.is_file() or path.read_bytes() != data]


def _largest_difference(actual: Array, expected: Array) -> float:
    return float(np.abs(actual - expected).max()) if actual.shape == expected.shape else math.inf
