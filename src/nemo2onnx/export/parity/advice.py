"""Tell the user what to do about a gate that failed."""

from collections.abc import Callable

from nemo2onnx.export.assemble.blueprint import Blueprint
from nemo2onnx.export.calibrate.checks import Check
from nemo2onnx.export.calibrate.choose import RECIPES
from nemo2onnx.export.parity import against_buffered
from nemo2onnx.export.parity.against_nemo import NO_TEXT
from nemo2onnx.export.parity.long_recordings import LONG_RECORDINGS

# No checkpoint, speech or plan should fail these.
EXACT_GATES = ("features", "fp32", "metadata", "token table", "graphs run", "example runs", "mixed set runs")
REAL_RELATIVE_LIMIT = 0.001  # as in the conf/ that ships. An older workspace has a stricter one.


def advice(check: Check, blueprint: Blueprint, command_with: Callable[[str], str]) -> str:
    """Return the advice for `check`. `command_with` gives the command that repeats the build with a Hydra override."""
    if check.note == NO_TEXT:
        return (
            "Give transcribed speech in the model's own language: pass a NeMo manifest to `nemo2onnx export` as "
            "--speech, or set `speech` in the model's file in conf/checkpoint/."
        )
    if check.name == "fp32 encoder, relative" and check.figure <= REAL_RELATIVE_LIMIT:
        return f"Right builds reach that. Set gates.fp32.relative to {REAL_RELATIVE_LIMIT} in conf/config.yaml."
    if check.name.startswith(EXACT_GATES) or check.name.endswith(" weights"):
        return (
            "The cause is in nemo2onnx or its install, not in your model. Run `pip check`, and install nemo2onnx anew "
            "if that finds a fault. Otherwise report this, with the diagnosis."
        )
    if check.name == against_buffered.CACHED_TEXT_CHECK:
        return "This model does not bear the approximation. Build its buffered tier: the same name without `-cached`."
    if check.name == "example text":
        return (
            "The stock runtime computes other features than NeMo, and this model hears other words with them. Try "
            "example.py on your own audio. If its text will do, allow more: "
            + command_with("gates.runtime_drift.share=0.3")
        )
    if check.name == LONG_RECORDINGS:
        return (
            "This model loses words in long recordings. If you give it only single utterances, accept that with: "
            + command_with("++gates.long_recordings={share: 1, floor: 3}")
        )
    if blueprint.plan and blueprint.plan.recipe != RECIPES[blueprint.precision][-1]:
        override = f"++checkpoints.{blueprint.variant.checkpoint}.safer_plan=true"
        return f"This tier needs the safer plan. Build it with: {command_with(override)}"
    return (
        f"Even the safer {blueprint.precision} plan is not accurate enough for this tier. Ask for a higher precision."
    )
