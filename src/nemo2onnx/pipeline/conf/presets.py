"""The variants that a checkpoint's family is usually published in."""

from typing import Any

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.geometry import SIX_PORT_STEP, Geometry
from nemo2onnx.export.checkpoint.contexts import check_geometry

BUFFERED_TIERS = ((70, 7, 7), (70, 2, 5), (70, 1, 2))
# These tiers are published, but checkpoints' configs omit them. Each maps to a listed context that marks its family.
UNLISTED_TIERS: dict[tuple[int, ...], tuple[int, ...]] = {(70, 2, 5): (70, 2, 4), (56, 1): (56, 3)}


def preset_variants(model: Architecture) -> dict[str, dict[str, Any]]:
    """Return the settings of each usual variant of `model`, by the name of its tier."""
    contexts = [*model.contexts, *(tier for tier, sign in UNLISTED_TIERS.items() if sign in model.contexts)]
    buffered = [context for context in contexts if len(context) == 3]
    geometries = [Geometry("offline")] if () in contexts else []
    chosen = [tier for tier in BUFFERED_TIERS if tier in buffered] or buffered[-1:]
    geometries += [Geometry.from_context("buffered", context) for context in chosen]
    causal = [context for context in contexts if len(context) == 2]
    geometries += [Geometry.from_context("cache-aware", context) for context in causal]
    if model.end_of_turn_ids:
        geometries += [Geometry.from_context("six-port", c) for c in causal[:1] if SIX_PORT_STEP % (c[1] + 1) == 0]

    variants: dict[str, dict[str, Any]] = {}
    refusals = []
    for geometry in geometries:
        try:
            check_geometry(model, geometry, allow_untrained=True)
        except UserError as error:
            refusals.append(error)
            continue
        six_port = geometry.mode == "six-port"
        settings: dict[str, Any] = {"target": "onnxruntime" if six_port else "sherpa-onnx", "mode": geometry.mode}
        settings |= {"context": list(geometry.context)} if geometry.context else {}
        settings |= {} if geometry.context in model.contexts else {"allow_untrained_context": True}
        settings["precisions"] = ["fp16" if six_port else "int8"]
        tier = f"{geometry.latency_ms}ms" if geometry.context else "offline"
        variants.setdefault(f"{tier}-six-port" if six_port else tier, settings)
        if geometry.mode == "buffered":
            variants[f"{tier}-cached"] = variants[tier] | {"mode": "cached", "precisions": []}
    if not variants:
        raise UserError(f"No runtime can serve this checkpoint. {refusals[0] if refusals else ''}")
    return variants
