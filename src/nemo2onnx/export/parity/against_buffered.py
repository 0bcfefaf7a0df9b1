"""The gate that compares a cached tier's words with those of the buffered model that it approximates."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from nemo2onnx.export.calibrate.checks import Check, compare_texts
from nemo2onnx.export.calibrate.measured import MeasuredRecognizer
from nemo2onnx.export.calibrate.trial import hear
from nemo2onnx.export.parity.candidate import Candidate

CACHED_TEXT_CHECK = "text against the float buffered build"


def cached_text(candidate: Candidate, packed: Mapping[str, Path]) -> Check:
    """Compare the texts of whole clips. That is slow, but the approximation shows only once a stream has history."""
    if not candidate.has_text:
        return Check.needs_text(CACHED_TEXT_CHECK)
    cached = candidate.blueprint
    clips = [case.clip for case in candidate.cases]
    variant = cached.variant.model_copy(update={"mode": "buffered"})
    graphs = cached.target.graphs(cached.model, cached.weights, variant.geometry)
    paths = replace(cached, variant=variant, graphs=graphs).write_models("fp32", candidate.scratch / "buffered")
    exact = hear(MeasuredRecognizer(cached.model, variant.geometry, paths, candidate.scratch), clips, "buffered, float")
    heard = hear(candidate.load(packed), clips, "cached")
    return compare_texts(CACHED_TEXT_CHECK, clips, exact.texts, heard.texts, candidate.gates.cached)
