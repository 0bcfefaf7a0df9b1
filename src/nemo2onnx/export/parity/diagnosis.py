"""Find the first layer at which an encoder diverges from NeMo's."""

from pathlib import Path

import numpy as np

from nemo2onnx.core.arrays import Array, relative_error
from nemo2onnx.export.calibrate.probe import Probe
from nemo2onnx.export.graph.conformer import layer_outputs
from nemo2onnx.export.parity.candidate import Candidate
from nemo2onnx.export.parity.cases import MOST_COMPARED_FRAMES, Case, sketch
from nemo2onnx.runtime.encoder import encode

# A layer that multiplies the error by this much is the cause, even if the error passes the limit only later.
SUSPECT_GROWTH = 5


def diagnose(candidate: Candidate, encoder: Path, case: Case, limit: float, worst_frame: bool) -> dict[str, object]:
    """Return each layer's error against NeMo, and the first layer that looks like the cause."""
    names = layer_outputs(candidate.blueprint.model)
    calls: list[Array] = []
    probe = Probe(
        encoder, names, lambda values: calls.append(np.stack([sketch(values[n]) for n in names])), candidate.scratch
    )
    counts = list(map(len, encode(probe, case.windows)))
    ours = np.concatenate([call[:, :count] for call, count in zip(calls, counts, strict=True)], axis=1)
    ours = ours[:, :MOST_COMPARED_FRAMES]
    theirs = candidate.expected(case, "layers")[:, : ours.shape[1]]
    errors = [relative_error(a, b, axis=1 if worst_frame else None) for a, b in zip(ours, theirs, strict=True)]
    suspects = (
        name
        for name, error, previous in zip(names, errors, [np.inf, *errors[:-1]], strict=True)
        if error > limit or error > max(SUSPECT_GROWTH * previous, limit / SUSPECT_GROWTH)
    )
    return {
        "first_diverging_layer": next(suspects, None),
        "layer_errors": {name: f"{error:.2g}" for name, error in zip(names, errors, strict=True)},
    }
