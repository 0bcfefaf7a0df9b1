"""Work out a checkpoint's architecture from its config and tokenizer."""

import itertools
import math
from pathlib import Path
from typing import Any

import sentencepiece

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.languages import AUTO
from nemo2onnx.export.checkpoint.forms import read_config, read_tokenizer
from nemo2onnx.export.checkpoint.hotword_scores import hotword_scores
from nemo2onnx.export.checkpoint.support import supported_settings, unread_sections

MOST_CONTEXTS = 10_000


def describe(path: Path, ctc_branch: bool = False) -> tuple[Architecture, list[float]]:
    """Return the architecture, and each piece's score for splitting hotwords."""
    config = read_config(path, ctc_branch)
    try:
        settings = supported_settings(config)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    if unread := unread_sections(config):
        print(f"{path}: not part of the network, so not exported: {', '.join(unread)}")
    proto = read_tokenizer(path, settings["tokenizer.model_path"])
    try:
        tokenizer = sentencepiece.SentencePieceProcessor(model_proto=proto)
    except RuntimeError as error:
        raise UserError(f"{path}: its tokenizer is not a SentencePiece model.") from error
    ids = range(tokenizer.get_piece_size())
    try:
        architecture = _architecture(settings, tuple(map(tokenizer.id_to_piece, ids)))
    except (ValueError, TypeError, AttributeError, UserError) as error:
        raise UserError(f"{path}: {' '.join(str(error).splitlines()[:3])}") from error
    return architecture, hotword_scores(proto)


def _architecture(settings: dict[str, Any], pieces: tuple[str, ...]) -> Architecture:
    size_key = "decoder.num_classes" if "decoder.num_classes" in settings else "decoder.vocab_size"
    if settings[size_key] not in (len(pieces), -1):  # NeMo reads -1 as the tokenizer's size
        raise UserError(f"{size_key} is {settings[size_key]}, the tokenizer's is {len(pieces)}.")
    if settings["encoder.feat_in"] != settings["preprocessor.features"]:
        raise UserError("encoder.feat_in differs from preprocessor.features.")
    durations = settings["decoding.durations"]
    extra = settings.get("joint.num_extra_outputs", 0)
    # The runtimes use a duration's index as the duration, so the list must be 0, 1, 2 and so on.
    if len(durations) != extra or durations != list(range(extra)):
        raise UserError(f"decoding.durations: {durations} is not supported with joint.num_extra_outputs: {extra}.")
    slots = settings["model_defaults.num_prompts"]
    prompts = settings["model_defaults.prompt_dictionary"]
    if slots and (AUTO not in prompts or not all(0 <= index < slots for index in prompts.values())):
        raise UserError(f"model_defaults.prompt_dictionary needs an `{AUTO}` entry, and every id below {slots}.")
    width = settings["encoder.d_model"]
    channels = settings["encoder.subsampling_conv_channels"]
    total_padding = settings["encoder.conv_kernel_size"] - 1
    padding = settings["encoder.conv_context_size"]
    return Architecture(
        mels=settings["preprocessor.features"],
        normalize=settings["preprocessor.normalize"] == "per_feature",
        subsampling_channels=width if channels == -1 else channels,
        causal_subsampling=settings["encoder.causal_downsampling"],
        scale_input=settings["encoder.xscaling"],
        layers=settings["encoder.n_layers"],
        width=width,
        heads=settings["encoder.n_heads"],
        feed_forward_width=width * settings["encoder.ff_expansion_factor"],
        bias=settings["encoder.use_bias"],
        convolution_padding=(total_padding, 0) if padding == "causal" else padding or (total_padding // 2,) * 2,
        convolution_norm=settings["encoder.conv_norm_type"],
        contexts=_trained_contexts(settings),
        predictor_layers=settings.get("decoder.prednet.pred_rnn_layers", 0),
        predictor_width=settings.get("decoder.prednet.pred_hidden", 0),
        joint_width=settings.get("joint.jointnet.joint_hidden", 0),
        pieces=pieces,
        durations=extra,
        prompt_slots=slots,
        prompts=prompts,
    )


def _trained_contexts(settings: dict[str, Any]) -> tuple[tuple[int, ...], ...]:
    style = settings["encoder.att_context_style"]
    sizes = settings["encoder.att_context_size"] or [-1, -1]
    if style == "chunked_limited_with_rc":
        choices = settings["encoder.att_chunk_context_size"] or [[]]
        if math.prod(map(len, choices)) > MOST_CONTEXTS:
            raise UserError(f"encoder.att_chunk_context_size gives more than {MOST_CONTEXTS:,} contexts.")
        return ((), *itertools.product(*choices))
    contexts = [tuple(size) for size in (sizes if isinstance(sizes[0], list) else [sizes])]
    for context in contexts:
        if context != (-1, -1) and (style == "regular" or context[0] <= 0 or context[1] < 0):
            raise UserError(f"encoder.att_context_size: {list(context)} is not supported with the {style} style.")
    return tuple(() if context == (-1, -1) else context for context in contexts)
