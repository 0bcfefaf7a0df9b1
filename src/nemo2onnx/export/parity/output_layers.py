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
    """Compare the packed layers with float ones. Both read the packed conformer's output, so its error is left out."""
    model = candidate.blueprint.model
    precision = candidate.blueprint.precision
    limits = candidate.gates.quantized(precision)
    layers = _float_layers(candidate)
    errors = {}
    # Prompt layers are tested on every case, since a clip tests them even under another language's prompt.
    for case in candidate.spoken if model.is_ctc else candidate.all_cases:
        name = case.clip.name
        states = quantized.states[case.clip.name].T[None]
        if model.is_ctc:
            errors[name] = logit_error(quantized.frames[name], layers.run(states)[0][0], model.logits)
        elif case.clip.text:
            errors[name] = relative_error(quantized.frames[name], layers.run(states, [case.windows[0].prompt])[0][0].T)
    if model.is_ctc:
        return Check.worst(f"{precision} CTC decoder", limits.heads, errors)
    return Check.worst(f"{precision} prompt layers", limits.encoder, errors)


def _float_layers(candidate: Candidate) -> Session:
    model = candidate.blueprint.model
    weights = candidate.blueprint.weights
    path = candidate.scratch / "output-layers.onnx"
    g = Builder(weights)
    states = g.input("states", np.float32, 1, model.width, "frames")
    if model.is_ctc:
        g.output(encoders.ctc_scores(g, states), "outputs", np.float32, 1, "frames", model.logits)
    else:
        prompted = encoders.prompted(g, states, g.input("prompt", np.int64, 1))
        g.output(prompted, "outputs", np.float32, 1, model.width, "frames")
    save_whole(g.model("output layers"), weights, path)
    return Session(path)
