"""Translate a folder that Transformers saved into NeMo's config, tokenizer and tensor names, without Transformers."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import describe_damage
from nemo2onnx.export.checkpoint.support import CTC_CLASS, MODULES

CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "model.safetensors"
ADAPTER_CONFIG = "adapter_config.json"  # PEFT's
SHARD_INDEX = "model.safetensors.index.json"
# Transformers 5 writes the first, and earlier versions the second.
PROCESSORS = ("processor_config.json", "preprocessor_config.json")
MODEL_TYPES = ("parakeet_ctc", "parakeet_rnnt", "parakeet_tdt", "nemotron_asr_streaming", "nemotron3_5_asr")
MOST_JSON_BYTES = 64 << 20

# Settings that the graphs implement at one value only, which is also Transformers' default.
FIXED_IN_ENCODER = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_conv_kernel_size": 3,
    "subsampling_conv_stride": 2,
}
# Transformers' defaults, which apply where a file leaves a key out.
ENCODER_DEFAULTS = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "intermediate_size": 4096,
    "attention_bias": True,
    "convolution_bias": True,
    "conv_kernel_size": 9,
    "subsampling_factor": 8,
    "subsampling_conv_channels": 256,
    "num_mel_bins": 80,
    "scale_input": True,
    "sliding_window": 71,
    "default_num_lookahead_tokens": 13,
}
FEATURE_DEFAULTS = {"sampling_rate": 16000, "hop_length": 160, "win_length": 400, "n_fft": 512, "preemphasis": 0.97}

# Patterns for Transformers' tensor names, and what NeMo has in their place.
RENAMES = {
    r"subsampling\.conv_in": "pre_encode.conv.0",
    r"subsampling\.layers\.0\.depthwise_conv": "pre_encode.conv.2",
    r"subsampling\.layers\.0\.pointwise_conv": "pre_encode.conv.3",
    r"subsampling\.layers\.1\.depthwise_conv": "pre_encode.conv.5",
    r"subsampling\.layers\.1\.pointwise_conv": "pre_encode.conv.6",
    r"subsampling\.layers": "pre_encode.conv",
    r"subsampling\.linear": "pre_encode.out",
    r"\.conv\.norm\.": ".conv.batch_norm.",
    r"\.relative_k_proj": ".linear_pos",
    r"\.([qkv])_proj": r".linear_\1",
    r"\.o_proj": ".linear_out",
    r"\.bias_([uv])$": r".pos_bias_\1",
    r"^decoder\.decoder_projector": "joint.pred",
    r"^decoder\.embedding": "decoder.prediction.embed",
    r"^decoder\.lstm": "decoder.prediction.dec_rnn.lstm",
    r"^encoder_projector": "joint.enc",
    r"^joint\.head": "joint.joint_net.1",
    r"^prompt_projector\.linear_1": "prompt_kernel.0",
    r"^prompt_projector\.linear_2": "prompt_kernel.2",
    r"^ctc_head": "decoder.decoder_layers.0",
}
MAY_HAVE_BIAS = re.compile(r"(encoder\.layers\..*\.(linear[12]|linear_[qkv]|linear_out|\w+wise_conv\d?))\.weight")


def weight_files(folder: Path) -> list[Path]:
    """Return the one safetensors file, or the index of the shards followed by the shards."""
    if (folder / WEIGHTS).is_file():
        return [folder / WEIGHTS]
    if not (folder / SHARD_INDEX).is_file():
        raise UserError(f"{folder} has no {WEIGHTS}. Save the model there with Transformers' save_pretrained.")
    return [folder / SHARD_INDEX, *(folder / name for name in shard_names(folder))]


def shard_names(folder: Path) -> list[str]:
    shards = _read(folder / SHARD_INDEX).get("weight_map")
    if not isinstance(shards, dict):
        raise UserError(f"{folder / SHARD_INDEX} lists no shards.")
    return sorted({Path(str(name)).name for name in shards.values()})


def read_config_and_tokenizer(folder: Path) -> tuple[dict[str, Any], bytes]:
    """Return the NeMo config of the same network, and a SentencePiece model with the same pieces and ids."""
    config = _read(folder / CONFIG)
    if config.get("model_type") not in MODEL_TYPES:
        raise UserError(
            f"{folder / CONFIG}: model_type: {config.get('model_type')} is not supported "
            f"(only {', '.join(MODEL_TYPES)})."
        )
    processor: dict[str, Any] = {}
    for name in reversed(PROCESSORS):
        processor |= _read(folder / name) if (folder / name).is_file() else {}
    tokenizer = _read(folder / TOKENIZER)
    try:
        return _nemo_config(config, processor), _sentencepiece_model(tokenizer, config["vocab_size"] - 1)
    except UserError as error:
        raise UserError(f"{folder}: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        raise UserError(f"{folder}: a setting in {CONFIG} or {TOKENIZER} is missing or malformed: {error}") from error


def tensor_names(folder: Path) -> list[str]:
    """Return the tensors' names, and refuse a file whose length does not match its header."""
    from safetensors import SafetensorError, safe_open

    names: list[str] = []
    for path in weight_files(folder):
        if path.name != SHARD_INDEX:
            try:
                with safe_open(path, "numpy") as file:
                    names += file.keys()
            except SafetensorError as error:
                raise UserError(f"{path} is {describe_damage(path)}. Get it again.") from error
    return names


def read_tensors(folder: Path, config: dict[str, Any]) -> dict[str, Any]:
    """Return the weights under NeMo's names. `config` is the NeMo config."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    tensors: dict[str, Any] = {}
    for path in weight_files(folder):
        if path.name != SHARD_INDEX:
            try:
                tensors |= {_nemo_name(name): tensor for name, tensor in load_file(path).items()}
            except SafetensorError as error:
                raise UserError(f"{path} is {describe_damage(path)}. Get it again.") from error
    if config["encoder"]["use_bias"]:  # NeMo has one switch for all biases, so fill in the absent ones with zeros
        for layer in filter(None, map(MAY_HAVE_BIAS.fullmatch, list(tensors))):
            tensors.setdefault(f"{layer[1]}.bias", tensors[layer[0]].new_zeros(len(tensors[layer[0]])))
    _start_from_zero(tensors)
    return dict(sorted(tensors.items()))


def _nemo_name(name: str) -> str:
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _start_from_zero(tensors: dict[str, Any]) -> None:
    """Move the blank's embedding into the LSTM's bias, which leaves the predictor's outputs as they are.

    Transformers starts a search from that embedding, and fine-tuning trains it. NeMo starts from a zero vector.
    """
    import torch

    lstm = "decoder.prediction.dec_rnn.lstm"
    names = "decoder.prediction.embed.weight", f"{lstm}.weight_ih_l0", f"{lstm}.bias_ih_l0"
    if all(name in tensors for name in names) and tensors[names[0]][-1].any():
        embedding, weight, bias = (tensors[name].double().numpy() for name in names)
        tensors[names[0]] = torch.from_numpy((embedding - embedding[-1]).astype(np.float32))
        tensors[names[2]] = torch.from_numpy((bias + (weight * embedding[-1]).sum(axis=1)).astype(np.float32))


def _nemo_config(config: dict[str, Any], processor: dict[str, Any]) -> dict[str, Any]:
    encoder = ENCODER_DEFAULTS | config["encoder_config"]
    is_ctc = config["model_type"] == "parakeet_ctc"
    is_streaming = config["model_type"].startswith("nemotron")
    pieces = config["vocab_size"] - 1
    blank_key = "pad_token_id" if is_ctc else "blank_token_id"
    if config[blank_key] != pieces:
        raise UserError(f"{blank_key}: {config[blank_key]} is not supported. The blank must be the last id, {pieces}.")
    features = FEATURE_DEFAULTS | processor.get("feature_extractor", processor)
    common = {
        "tokenizer": {"type": "bpe", "model_path": "nemo:tokenizer.model"},
        "preprocessor": {
            "_target_": f"{MODULES}AudioToMelSpectrogramPreprocessor",
            "features": features.get("feature_size", encoder["num_mel_bins"]),
            "normalize": "NA" if is_streaming else "per_feature",
            "sample_rate": features["sampling_rate"],
            "window_size": features["win_length"] / features["sampling_rate"],
            "window_stride": features["hop_length"] / features["sampling_rate"],
            "n_fft": features["n_fft"],
            "preemph": features["preemphasis"],
            "pad_to": 0,
        },
        "encoder": _encoder(encoder) | (_streaming(encoder, processor) if is_streaming else {}),
    }
    if not is_ctc:
        return common | _transducer(config, processor, encoder["hidden_size"])
    decoder = {"_target_": f"{MODULES}ConvASRDecoder", "feat_in": encoder["hidden_size"], "num_classes": pieces}
    return common | {"target": CTC_CLASS, "decoder": decoder}


def _encoder(encoder: dict[str, Any]) -> dict[str, Any]:
    width = encoder["hidden_size"]
    heads = encoder["num_attention_heads"]
    for key, value in (FIXED_IN_ENCODER | {"num_key_value_heads": heads, "head_dim": width // heads}).items():
        if encoder.get(key, value) != value:
            raise UserError(f"encoder_config.{key}: {encoder[key]} is not supported (only {value}).")
    if encoder["intermediate_size"] % width:
        raise UserError("encoder_config.intermediate_size is not a multiple of hidden_size, which NeMo needs.")
    return {
        "_target_": f"{MODULES}ConformerEncoder",
        "feat_in": encoder["num_mel_bins"],
        "n_layers": encoder["num_hidden_layers"],
        "d_model": width,
        "n_heads": heads,
        "ff_expansion_factor": encoder["intermediate_size"] // width,
        "subsampling": "dw_striding",
        "subsampling_factor": encoder["subsampling_factor"],
        "subsampling_conv_channels": encoder["subsampling_conv_channels"],
        "xscaling": encoder["scale_input"],
        "use_bias": encoder["attention_bias"] or encoder["convolution_bias"],
        "conv_kernel_size": encoder["conv_kernel_size"],
    }


def _streaming(encoder: dict[str, Any], processor: dict[str, Any]) -> dict[str, Any]:
    key = "supported_num_lookahead_tokens"
    supported = encoder.get(key) or processor.get(key, [])
    look_aheads = dict.fromkeys([encoder["default_num_lookahead_tokens"], *supported])
    return {
        "causal_downsampling": True,
        "conv_context_size": "causal",
        "conv_norm_type": "layer_norm",
        "att_context_style": "chunked_limited",
        "att_context_size": [[encoder["sliding_window"] - 1, look_ahead] for look_ahead in look_aheads],
    }


def _transducer(config: dict[str, Any], processor: dict[str, Any], width: int) -> dict[str, Any]:
    pieces = config["vocab_size"] - 1
    hidden = config["decoder_hidden_size"]
    durations = list(config["durations"]) if config["model_type"] == "parakeet_tdt" else []
    joint = {"joint_hidden": hidden, "activation": config["hidden_act"], "encoder_hidden": width, "pred_hidden": hidden}
    sections = {
        "target": "EncDecRNNTBPEModel",
        "decoder": {
            "_target_": f"{MODULES}RNNTDecoder",
            "prednet": {"pred_hidden": hidden, "pred_rnn_layers": config["num_decoder_layers"]},
            "vocab_size": pieces,
        },
        "joint": {
            "_target_": f"{MODULES}RNNTJoint",
            "jointnet": joint,
            "num_classes": pieces,
            "num_extra_outputs": len(durations),
        },
        "decoding": {"durations": durations},
    }
    if config["model_type"] != "nemotron3_5_asr":
        return sections
    if config["prompt_intermediate_size"] != 2 * width:
        raise UserError("prompt_intermediate_size is not twice the encoder's hidden_size, which NeMo needs.")
    if "prompt_dictionary" not in processor:
        raise UserError(f"no {PROCESSORS[0]} lists its languages. Save the processor there with save_pretrained.")
    prompts = {"num_prompts": config["num_prompts"], "prompt_dictionary": processor["prompt_dictionary"]}
    return sections | {
        "target": "EncDecRNNTBPEModelWithPrompt",
        "model_defaults": {"initialize_prompt_feature": True, **prompts},
    }


def _sentencepiece_model(tokenizer: dict[str, Any], size: int) -> bytes:
    """Convert the tokenizer to SentencePiece. Transformers keeps no BPE scores, so the order of the ids gives them."""
    model = tokenizer["model"]
    is_bpe = model["type"] == "BPE"
    scores = {} if is_bpe else dict(model["vocab"])
    ids = model["vocab"] if is_bpe else {piece: index for index, piece in enumerate(scores)}
    added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens", [])}
    pieces = {index: piece for piece, index in (ids | added).items() if index < size}
    if len(pieces) != size:
        raise UserError(f"{TOKENIZER} has {len(pieces)} pieces before the blank, and {CONFIG} calls for {size}.")
    proto = ModelProto()
    proto.trainer_spec.model_type = TrainerSpec.BPE if is_bpe else TrainerSpec.UNIGRAM
    for index in range(size):
        piece = pieces[index]
        if piece == "<unk>" or piece in added:
            proto.pieces.add(piece=piece, score=0, type="UNKNOWN" if piece == "<unk>" else "USER_DEFINED")
        else:
            proto.pieces.add(piece=piece, score=-index if is_bpe else scores[piece])
    return bytes(proto.SerializeToString(deterministic=True))


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(
            f"{path.parent} has no {path.name}. Save the model and its processor there, with save_pretrained."
        )
    if path.stat().st_size > MOST_JSON_BYTES:
        raise UserError(f"{path} passes the limit of {MOST_JSON_BYTES:,} bytes.")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is {describe_damage(path)}. Get it again.") from error
