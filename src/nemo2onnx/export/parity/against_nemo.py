"""Gates that compare with NeMo: the features, the float graphs, and what the runtime is told."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import Array, relative_error
from nemo2onnx.core.files import read_json
from nemo2onnx.export.calibrate.checks import Check, near_best
from nemo2onnx.export.calibrate.replay import disagreement
from nemo2onnx.export.parity.candidate import Candidate, Outputs
from nemo2onnx.runtime.features import log_mel

# The absolute limit grows with values above this. Some logits pass 1,000, where float32 is coarser than that limit.
LARGE_VALUE = 100
NO_TEXT = "NeMo itself gives no text on any clip"


def features(candidate: Candidate) -> Check:
    model = candidate.blueprint.model
    differences = {}
    for case in candidate.spoken:
        ours = log_mel(case.clip.samples, model.mels, model.normalize)
        theirs = candidate.expected(case, "features")
        # A mel bin that a quiet recording never reaches is all but constant. Normalising divides its rounding error
        # by a tiny deviation, so that division is undone here.
        spread = np.minimum(log_mel(case.clip.samples, model.mels, False).std(axis=1, keepdims=True), 1)
        scale = spread if model.normalize else 1
        differences[case.clip.name] = _largest_difference(ours * scale, theirs * scale)
    return Check.worst("features", candidate.gates.fp32.features, differences)


def float_graphs(candidate: Candidate, outputs: Outputs) -> Iterator[Check]:
    limits = candidate.gates.fp32
    long = candidate.long
    frames = {c.clip.name: (outputs.frames[c.clip.name], candidate.expected(c, "frames")) for c in candidate.cases}
    pairs: dict[str, dict[str, tuple[Array, Array]]] = {"encoder": frames}
    if outputs.head_outputs:
        states, logits = outputs.head_outputs
        nemo_logits = candidate.expected(long, "joiner")
        if logits.shape == nemo_logits.shape:
            chosen = near_best(logits, nemo_logits, candidate.blueprint.model.blank + 1)
            logits, nemo_logits = logits * chosen, nemo_logits * chosen
        pairs["decoder"] = {long.clip.name: (states, candidate.expected(long, "decoder"))}
        pairs["joiner"] = {long.clip.name: (logits, nemo_logits)}
    # A CTC model's frames are log-probabilities, in which the encoder's rounding has grown with their size.
    large = 1 if candidate.blueprint.model.is_ctc else LARGE_VALUE
    for part, by_clip in pairs.items():
        absolute = {
            clip: _largest_difference(ours, theirs) / max(1, float(np.abs(theirs).max()) / large)
            for clip, (ours, theirs) in by_clip.items()
        }
        relative = {clip: relative_error(*pair, axis=1) for clip, pair in by_clip.items()}
        yield Check.worst(f"fp32 {part}, absolute", limits.absolute, absolute)
        yield Check.worst(f"fp32 {part}, relative", limits.relative, relative)
    if not candidate.has_text:
        yield Check.needs_text("fp32 tokens")
        return
    paths = {case.clip.name: candidate.expected(case, "decisions").tolist() for case in candidate.cases if case.whole}
    if not any(candidate.nemo_text(case) for case in candidate.cases if case.whole):
        yield Check("fp32 tokens", limits.near_tie, math.inf, note=NO_TEXT)
        return
    gaps = {clip: disagreement(outputs.heads, outputs.new_frames[clip], path) for clip, path in paths.items()}
    yield Check.worst("fp32 tokens", limits.near_tie, gaps)


def description(candidate: Candidate, metadata: Mapping[str, Mapping[str, str]]) -> Iterator[Check]:
    """Check the bundle's metadata and token files against the facts of NeMo's loaded model."""
    blueprint = candidate.blueprint
    model = Architecture.model_validate(blueprint.model.model_dump() | read_json(candidate.reference / "facts.json"))
    expected = blueprint.target.describe(model, blueprint.origin, blueprint.geometry)
    wrong = [
        f"{key} of the {graph} is {metadata[graph].get(key)!r}, not {value!r}"
        for graph, values in expected.metadata.items()
        for key, value in values.items()
        if metadata[graph].get(key) != value
    ]
    wrong += _differing_files(candidate, expected.files)
    yield Check("metadata", 0, len(wrong), note="; ".join(wrong[:3]))
    wrong = _differing_files(candidate, blueprint.target.token_files(model, blueprint.scores))
    yield Check("token table", 0, len(wrong), note="; ".join(wrong))


def _differing_files(candidate: Candidate, expected: Mapping[str, str]) -> list[str]:
    paths = {candidate.bundle / name: text.encode() for name, text in expected.items()}
    return [f"{path.name} differs" for path, data in paths.items() if not path.is_file() or path.read_bytes() != data]


def _largest_difference(actual: Array, expected: Array) -> float:
    return float(np.abs(actual - expected).max()) if actual.shape == expected.shape else math.inf
