"""Find a quantization plan for a checkpoint that passes its trial on speech."""

import math
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto
from tqdm import tqdm

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.core.settings import Calibration, Gates, Kind, Precision
from nemo2onnx.export.calibrate.checks import failures
from nemo2onnx.export.calibrate.choose import RECIPES, Layer, choose, observed_layers
from nemo2onnx.export.calibrate.measured import MeasuredRecognizer
from nemo2onnx.export.calibrate.observe import Observer
from nemo2onnx.export.calibrate.trial import Hearing, hear, plain_clips, try_plan
from nemo2onnx.export.calibrate.understood import refuse_unknown_speech, unknown_languages
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.quantize.apply import quantize_weights
from nemo2onnx.export.quantize.model_files import write_models
from nemo2onnx.export.quantize.plan import LayerPlan, Layers, Plan
from nemo2onnx.export.quantize.true_rounding import with_true_rounding
from nemo2onnx.export.targets import TARGETS
from nemo2onnx.export.targets.base import ModelFile
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.session import RUNTIME_ERRORS
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import words

TARGET = TARGETS["sherpa-onnx"]  # Plans are measured and tried on its graphs.
LEAST_STEP_FRAMES = 16
# A first plan may use only this share of the gates' limits, or a tier could fail where a safer plan would pass.
FIRST_PLAN_SHARE = 0.7
OBSERVED_SECONDS = 10  # longer clips are cut, because every layer's input is in memory at once
ERRORS_OF_A_PLAN_THAT_DOES_NOT_FIT: tuple[type[Exception], ...] = (LookupError, ValueError, *RUNTIME_ERRORS)


@dataclass(frozen=True)
class Job:
    model: Architecture
    weights: Path
    precision: Precision
    calibration: list[Clip]
    trial: list[Clip]
    settings: Calibration
    gates: Gates
    kind: Kind
    scratch: Path
    safer_plan: bool = False

    @property
    def has_text(self) -> bool:
        return self.kind != "twin"


def cheapest_geometry(model: Architecture) -> Geometry:
    """Return the geometry that is quickest to run. It does not depend on the tiers, so editing one keeps the plan."""
    if () in model.contexts:
        return Geometry("offline")
    geometry = Geometry.from_context("cache-aware", next(c for c in model.contexts if len(c) == 2))
    return replace(geometry, step=geometry.chunk * -(-LEAST_STEP_FRAMES // geometry.chunk))


def calibrate(job: Job) -> tuple[Plan | None, dict[str, object]]:
    """Return the first plan that passes its trial, or None, and everything that was measured."""
    geometry = cheapest_geometry(job.model)
    weights = Weights(job.weights)
    graphs = TARGET.graphs(job.model, weights, geometry)
    paths = write_models(graphs, TARGET.model_files(job.model, "fp32"), weights, None, {}, job.scratch / "float")
    job, exact = _hear_in_float(job, geometry, paths)
    encoder, heads, lookups = _observe_layers(job, geometry, paths, weights)

    trials: dict[str, object] = {}
    passed = None
    first, safer = RECIPES[job.precision]
    # Large logits magnify any rounding, so float heads are tried before a safer encoder is.
    attempts = [(safer, True)] if job.safer_plan else [(first, False), (first, True), (safer, True)]
    chosen: dict[str, Layers] = {}
    while attempts:
        recipe, float_heads = attempts.pop(0)
        name = f"{recipe}, float heads" if float_heads and recipe == first else recipe
        if trials:
            print(f"Moving to the safer plan: {name}.")
        chosen[recipe] = chosen.get(recipe) or choose(encoder, recipe, job.settings)
        plan = Plan(
            recipe=name,
            calibration_seconds=round(sum(clip.seconds for clip in job.calibration)),
            trial_seconds=round(sum(clip.seconds for clip in job.trial)),
            trial_words=sum(len(words(clip.text, clip.language)) for clip in job.trial) if job.has_text else 0,
            trial_languages=tuple(sorted({clip.language for clip in job.trial if clip.text})),
            layers=_with_heads(job, chosen[recipe], heads, lookups, float_heads),
        )
        gates = job.gates.quantized(job.precision)
        limits = {
            "encoder": gates.encoder * (FIRST_PLAN_SHARE if recipe == first else 1),
            "heads": job.gates.int8.heads * (1 if float_heads else FIRST_PLAN_SHARE),
        }
        gates = gates.model_copy(update=limits)
        checks = try_plan(
            _load_quantized(job, geometry, graphs, plan), job.trial, exact, gates, job.settings, job.has_text
        )
        trials[name] = {check.name: check.record() for check in checks}
        if not (failed := failures(checks)):
            print(f"The {name} plan passed on {plan.trial_seconds} s of speech: {_count_formats(chosen[recipe])}.")
            passed = plan
            break
        print(f"The {name} plan failed its trial. {failed[0]}.")
        if failed[0].name.startswith("encoder"):
            attempts = [attempt for attempt in attempts if attempt[0] != recipe]
    measured = {
        name: {"range": float(f"{layer.range:.3g}"), **{form: round(e, 4) for form, e in layer.errors.items()}}
        for name, layer in (encoder | heads).items()
    }
    return passed, {"trials": trials, "layers": measured}


def try_published_plan(job: Job, plan: Plan) -> tuple[Plan | None, dict[str, object]]:
    """Try a published plan, and return what `calibrate` does. It gets the full limits, as no safer plan follows it."""
    geometry = cheapest_geometry(job.model)
    weights = Weights(job.weights)
    graphs = TARGET.graphs(job.model, weights, geometry)
    try:
        quantized = _load_quantized(job, geometry, graphs, plan)
    except ERRORS_OF_A_PLAN_THAT_DOES_NOT_FIT as error:
        raise UserError(
            f"its plan does not fit the layers that this nemo2onnx writes: {str(error).splitlines()[0]}"
        ) from error
    paths = write_models(graphs, TARGET.model_files(job.model, "fp32"), weights, None, {}, job.scratch / "float")
    job, exact = _hear_in_float(job, geometry, paths)
    gates = job.gates.quantized(job.precision).model_copy(update={"heads": job.gates.int8.heads})
    checks = try_plan(quantized, job.trial, exact, gates, job.settings, job.has_text)
    failed = failures(checks)
    print(f"The published plan failed its trial. {failed[0]}." if failed else "The published plan passed its trial.")
    return None if failed else plan, {"trials": {"published": {check.name: check.record() for check in checks}}}


def _hear_in_float(job: Job, geometry: Geometry, paths: dict[str, Path]) -> tuple[Job, Hearing]:
    """Run the float model on the trial. Return the job, less any languages that the model fails, and the outputs."""
    exact = hear(MeasuredRecognizer(job.model, geometry, paths, job.scratch), job.trial, "trial, float")
    if job.kind != "real":
        return job, exact
    plain = plain_clips(job.trial)
    refuse_unknown_speech(plain, exact.texts)
    if unknown := unknown_languages(plain, exact.texts):
        print(f"Not tested, as the float model gets most of their words wrong: {', '.join(sorted(unknown))}")
    left_out = {clip for clip in plain if clip.language in unknown}
    return replace(job, trial=[clip for clip in job.trial if clip not in left_out]), exact


def _observe_layers(
    job: Job, geometry: Geometry, paths: dict[str, Path], weights: Weights
) -> tuple[dict[str, Layer], dict[str, Layer], list[str]]:
    """Run the calibration speech. Return the encoder's layers, the heads' layers, and the embeddings' names."""
    observers = {graph: Observer(path, job.scratch) for graph, path in paths.items()}
    recognizer = Recognizer(job.model, geometry, {graph: observer.session for graph, observer in observers.items()})
    for clip in tqdm(job.calibration, "measuring layers", leave=False, disable=None):
        for piece in np.array_split(clip.samples, math.ceil(clip.seconds / OBSERVED_SECONDS)):
            recognizer.text(*recognizer.frames(replace(clip, samples=piece)))
    for observer in observers.values():
        del observer.session  # It holds a packed copy of every weight.
    encoder, *others = (observed_layers(observer, weights) for observer in observers.values())
    if job.model.is_ctc:
        return encoder, {"ctc.weight": encoder.pop("ctc.weight")}, []
    return encoder, others[0] | others[1], observers["decoder"].lookups


def _with_heads(
    job: Job, encoder: Layers, heads: dict[str, Layer], lookups: list[str], in_float: bool
) -> dict[str, Layers]:
    layers: dict[str, Layers] = {job.precision: encoder}
    # The heads are in a target's last graph, which for a CTC model is its only one.
    targets = [target for target in TARGETS.values() if "offline" in target.modes or not job.model.is_ctc]
    head_precisions = {[*target.model_files(job.model, job.precision).values()][-1].precision for target in targets}
    for precision in sorted(head_precisions):
        lookup = LayerPlan(format="float16-rows" if precision == "fp16" else "int8-rows")
        # The heads never compute in float16, which is too coarse for logits.
        recipe = RECIPES["fp16"][-1] if in_float or precision == "fp16" else RECIPES["int8"][0]
        planned = choose(heads, recipe, job.settings) | dict.fromkeys(lookups, lookup)
        layers[precision] = layers.get(precision, {}) | planned
    return layers


def _load_quantized(job: Job, geometry: Geometry, graphs: dict[str, ModelProto], plan: Plan) -> MeasuredRecognizer:
    """Apply the plan and load the result. The heads are int8, the coarsest that any target pairs with this encoder."""
    folder = job.scratch / "quantized"
    folder.mkdir()
    quantize_weights(Weights(job.weights), plan, folder)
    files = {graph: ModelFile.at(graph, job.precision if graph == "encoder" else "int8") for graph in graphs}
    paths = write_models(graphs, files, Weights(job.weights, folder), plan, {}, folder)
    if job.precision == "fp16":
        paths["encoder"] = with_true_rounding(paths["encoder"], folder / "rounded.onnx")
    recognizer = MeasuredRecognizer(job.model, geometry, paths, job.scratch)
    shutil.rmtree(folder)
    return recognizer


def _count_formats(layers: Layers) -> str:
    counts = Counter(layer.format for layer in layers.values())
    return ", ".join(f"{count} layers {form}" for form, count in counts.most_common())
