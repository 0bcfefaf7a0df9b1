"""The gate that a cached tier alone has: its words against those of the buffered model that it approximates."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from nemo2onnx.export.calibrate.checks import Check, compare_texts
from nemo2onnx.export.calibrate.measured import MeasuredRecognizer
from nemo2onnx.export.calibrate.trial import hear
from nemo2onnx.export.parity.candidate import Candidate

NAME = "text against the float buffered build"


def cached_text(candidate: Candidate, packed: Mapping[str, Path]) -> Check:
    """On every clip in full, however slow that is: the approximation shows only once a stream has some history."""
    if not candidate.has_text:
        return Check.needs_text(NAME)
    cached, clips = candidate.blueprint, [case.clip for case in candidate.cases]
    variant = cached.variant.model_copy(update={"mode": "buffered"})
    graphs = cached.target.graphs(cached.model, cached.weights, variant.geometry)
    paths = replace(cached, variant=variant, graphs=graphs).write_models("fp32", candidate.scratch / "buffered")
    expected = hear(
        MeasuredRecognizer(cached.model, variant.geometry, paths, candidate.scratch), clips, "buffered, float"
    ).texts
    return compare_texts(
        NAME, clips, expected, hear(candidate.load(packed), clips, "cached").texts, candidate.gates.cached
    )
