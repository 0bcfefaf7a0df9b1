"""Gates that compare a quantized build with the float graphs, on the same features."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from nemo2onnx.core.arrays import relative_error
from nemo2onnx.export.calibrate.checks import Check, compare_frames, compare_heads, compare_texts, logit_error
from nemo2onnx.export.calibrate.replay import decisions_of, disagreement
from nemo2onnx.export.graph import encoders
from nemo2onnx.export.graph.builder import Builder
from nemo2onnx.export.graph.save import save_whole
from nemo2onnx.export.parity.candidate import Candidate, Outputs
from nemo2onnx.export.parity.cases import MOST_COMPARED_FRAMES
from nemo2onnx.export.quantize.apply import part_names
from nemo2onnx.export.quantize.formats import FORMATS
from nemo2onnx.export.quantize.true_rounding import with_true_rounding
from nemo2onnx.runtime.search import Heads, search, text_of
from nemo2onnx.runtime.session import Session

FLOAT16_SMALLEST = 2.0**-24


def stored_weights(candidate: Candidate, paths: Mapping[str, Path]) -> Check:
    """Check each packed weight against the checkpoint's. This finds damage too small for the limits on outputs."""
    blueprint = candidate.blueprint
    worst = (0.0, "")  # the largest error, as a share of what rounding allows, and the name of its weight
    assert blueprint.plan is not None
    for graph, file in blueprint.model_files(blueprint.precision).items():
        packed = {tensor.name: tensor for tensor in onnx.load(paths[graph]).graph.initializer}
        layers = blueprint.plan.layers[file.precision]
        for tensor in blueprint.graphs[graph].graph.initializer:
            name, layer = tensor.name, layers.get(tensor.name)
            exact = blueprint.weights[name] if tensor.external_data else numpy_helper.to_array(tensor)
            if layer is None or layer.format == "float32":
                same = name in packed and np.array_equal(numpy_helper.to_array(packed[name]), exact)
                worst = max(worst, (0.0 if same else math.inf, name))
                continue
            form = FORMATS[layer.format]
            names = part_names(name, layer, file.precision)
            exact = exact * layer.channel_gains(len(exact))[:, None]
            decoded = form.decode({part: numpy_helper.to_array(packed[stored]) for part, stored in names.items()})
            allowed = form.tolerance * np.abs(exact).max() + FLOAT16_SMALLEST
            share = np.abs(decoded[: len(exact)] - exact).max() / allowed
            worst = max(worst, (float(np.nan_to_num(share, nan=np.inf)), name))
    note = f"{worst[1]} differs from the checkpoint's by more than rounding" if worst[0] > 1 else ""
    return Check(f"{blueprint.precision} weights", 1, worst[0], note=note)


def quantized_graphs(candidate: Candidate, exact: Outputs, quantized: Outputs) -> Iterator[Check]:
    blueprint = candidate.blueprint
    precision = blueprint.precision
    limits = candidate.gates.quantized(blueprint.precision)
    # A relative error means little on silence, so silence counts only if it gives NaN or infinity.
    states = {
        case.clip.name: quantized.states[case.clip.name]
        for case in candidate.cases
        if case.clip.text or not np.isfinite(quantized.states[case.clip.name]).all()
    }
    yield from compare_frames(f"{precision} encoder", states, exact.states, limits)
    if blueprint.model.has_output_layers:
        yield output_layers(candidate, quantized)

    head_precision = [*blueprint.model_files(precision).values()][-1].precision
    head_limits = candidate.gates.quantized(head_precision)
    if quantized.head_outputs and exact.head_outputs:
        tokens = blueprint.model.blank + 1
        yield from compare_heads(head_precision, quantized.head_outputs, exact.head_outputs, tokens, head_limits.heads)

    fixes_decoder = precision == "fp16" and not blueprint.model.is_ctc
    fixed_decoder_checks = ["fp16 text, decoder held fixed"] if fixes_decoder else []
    if not candidate.has_text:
        yield from map(Check.needs_text, [f"{precision} text", *fixed_decoder_checks])
        return
    names = [clip.name for clip in candidate.whole_clips]

    def gap(heads: Heads, name: str) -> float:
        return disagreement(heads, quantized.new_frames[name], decisions_of(exact.heads, exact.new_frames[name]))

    coarser = max(limits, head_limits, key=lambda gates: gates.near_tie)
    heard = dict(quantized.texts)
    for name in names:  # a clip that differs only at near-ties is excused, but never one that was emptied
        if heard[name] and heard[name] != exact.texts[name] and gap(quantized.heads, name) <= coarser.near_tie:
            heard[name] = exact.texts[name]
    yield compare_texts(f"{precision} text", candidate.whole_clips, exact.texts, heard, coarser.words)
    for check in fixed_decoder_checks:
        texts = {name: [_text(exact.heads, side, name) for side in (exact, quantized)] for name in names}
        gaps = {name: 0.0 if ours == theirs else gap(exact.heads, name) for name, (theirs, ours) in texts.items()}
        yield Check.worst(check, limits.near_tie, gaps)


def _text(heads: Heads, outputs: Outputs, name: str) -> str:
    return text_of(search(heads, outputs.new_frames[name]), heads.model)


def output_layers(candidate: Candidate, quantized: Outputs) -> Check:
    """Compare the packed prompt layers or CTC decoder with float ones. Both read the packed conformer's output."""
    model = candidate.blueprint.model
    precision = candidate.blueprint.precision
    limits = candidate.gates.quantized(precision)
    layers = _float_layers(candidate)
    errors = {}
    # Prompt layers are tested on every case, since a clip tests them even under another language's prompt.
    for case in candidate.spoken if model.is_ctc else candidate.all_cases:
        name = case.clip.name
        states = quantized.states[name].T[None]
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


def float16_arithmetic(candidate: Candidate, packed: Mapping[str, Path], exact: Outputs) -> list[Check]:
    """Run the packed encoder in float16, as a GPU would, and compare it with the float one."""
    encoder = with_true_rounding(packed["encoder"], candidate.scratch / "rounded.onnx")
    recognizer = candidate.load({**packed, "encoder": encoder})
    frames = {}
    for case in candidate.spoken:
        # A buffered tier's windows are independent of each other, so a few are enough.
        windows = case.windows[:8] if candidate.blueprint.geometry.mode == "buffered" else case.windows
        frames[case.clip.name] = recognizer.encode(windows)[0].states[:MOST_COMPARED_FRAMES]
    expected = {name: exact.states[name][: len(values)] for name, values in frames.items()}
    return compare_frames("fp16 arithmetic", frames, expected, candidate.gates.fp16)
