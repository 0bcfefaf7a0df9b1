"""The gate for the layers that an encoder graph has after its conformer: prompt layers, or a CTC decoder."""

import numpy as np

from nemo2onnx.core.arrays import relative_error
from nemo2onnx.export.calibrate.checks import Check, logit_error
from nemo2onnx.export.graph import encoders
from nemo2onnx.export.graph.builder import Builder
from nemo2onnx.export.graph.save import save_whole
from nemo2onnx.export.parity.candidate import Candidate, Outputs
from nemo2onnx.runtime.session import Session


def output_layers(candidate: Candidate, quantized: Outputs) -> Check:
    """The packed layers against the float ones on the packed conformer's own output, which leaves its error out."""
    model, precision = candidate.blueprint.model, candidate.blueprint.precision
    limits, layers, errors = candidate.gates.quantized(precision), _float_layers(candidate), {}
    # The clips under a prompt that is not their language serve here, so every case does.
    for case in candidate.spoken if model.is_ctc else candidate.all_cases:
        name, states = case.clip.name, quantized.states[case.clip.name].T[None]
        if model.is_ctc:
            errors[name] = logit_error(quantized.frames[name], layers.run(states)[0][0], model.logits)
        elif case.clip.text:
            errors[name] = relative_error(quantized.frames[name], layers.run(states, [case.windows[0].prompt])[0][0].T)
    if model.is_ctc:
        return Check.worst(f"{precision} CTC decoder", limits.heads, errors)
    return Check.worst(f"{precision} prompt layers", limits.encoder, errors)


def _float_layers(candidate: Candidate) -> Session:
    model, weights, path = (
        candidate.blueprint.model,
        candidate.blueprint.weights,
        candidate.scratch / "output-layers.onnx",
    )
    g = Builder(weights)
    states = g.input("states", np.float32, 1, model.width, "frames")
    if model.is_ctc:
        g.output(encoders.ctc_scores(g, states), "outputs", np.float32, 1, "frames", model.logits)
    else:
        prompted = encoders.prompted(g, states, g.input("prompt", np.int64, 1))
        g.output(prompted, "outputs", np.float32, 1, model.width, "frames")
    save_whole(g.model("output layers"), weights, path)
    return Session(path)
