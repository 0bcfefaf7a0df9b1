"""Refuse a geometry that the checkpoint was not trained for, or that no runtime can serve."""

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.geometry import Geometry


def check_geometry(architecture: Architecture, geometry: Geometry, allow_untrained: bool) -> None:
    same_mode = [context for context in architecture.contexts if len(context) == len(geometry.context)]
    if not same_mode:
        raise UserError(f"mode: the checkpoint was not trained for {geometry.mode} use (encoder.att_context_size).")
    if geometry.is_causal and not architecture.is_causal:
        raise UserError("mode: caches need encoder.causal_downsampling, and encoder.conv_context_size: causal.")
    if geometry.is_causal and architecture.normalize:
        raise UserError(f"mode: {geometry.mode} runtimes do not normalise features (preprocessor.normalize).")
    if architecture.durations and geometry.mode != "offline":
        raise UserError("mode: the runtimes decode a TDT model (decoding.durations) offline only.")
    if architecture.is_ctc and geometry.mode != "offline":
        raise UserError("mode: a CTC model is exported for offline use only.")
    if architecture.prompts and geometry.mode != "cache-aware":
        raise UserError("mode: only cache-aware runtimes pass a language prompt (model_defaults.prompt_dictionary).")
    if geometry.context not in same_mode and not allow_untrained:
        trained = " x ".join(str(sorted(set(sizes))) for sizes in zip(*same_mode, strict=True))
        raise UserError(
            f"context: the checkpoint was not trained on {list(geometry.context)}, only on {trained}. "
            "A variant's file can set `allow_untrained_context: true` to build it all the same."
        )
