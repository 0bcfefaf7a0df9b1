"""Every setting of a NeMo config: the ones the graphs implement, and the ones that cannot affect inference."""

from dataclasses import dataclass
from typing import Any

from nemo2onnx.core.errors import UserError

MODULES = "nemo.collections.asr.modules."
CTC_CLASS = "EncDecCTCModelBPE"
MODEL_CLASSES = (
    CTC_CLASS,
    "EncDecRNNTBPEModel",
    "EncDecRNNTBPEEOUModel",
    "EncDecRNNTBPEModelWithPrompt",
    "EncDecHybridRNNTCTCBPEModel",
    "EncDecHybridRNNTCTCBPEEOUModel",
    "EncDecHybridRNNTCTCBPEModelWithPrompt",
)
PARTLY_READ = ("decoding", "model_defaults")
REQUIRED = object()
ADAPTERS = "the graphs do not implement adapters. Give a model without them, or with them merged into its weights."


@dataclass(frozen=True)
class Setting:
    default: Any  # NeMo's default, which applies when the key is absent
    allowed: tuple[Any, ...] | None = None  # None allows any value, which is then checked where it is read


def only(default: Any, *others: Any) -> Setting:
    return Setting(default, (default, *others))


def module(name: str, file: str) -> Setting:
    return Setting(REQUIRED, (MODULES + name, f"{MODULES}{file}.{name}"))


IMPLEMENTED: dict[str, dict[str, Setting]] = {
    "preprocessor": {
        "_target_": module("AudioToMelSpectrogramPreprocessor", "audio_preprocessing"),
        "features": Setting(64),
        "normalize": only("per_feature", "NA", "None", None),
        # The runtimes compute the features, and support only these values of the other settings.
        "sample_rate": only(16000),
        "window_size": Setting(0.02, (0.025,)),
        "window_stride": only(0.01),
        "n_window_size": only(None),
        "n_window_stride": only(None),
        "window": only("hann"),
        "n_fft": only(None, 512),
        "preemph": only(0.97),
        "lowfreq": only(0),
        "highfreq": only(None, 8000),
        "log": only(True),
        "log_zero_guard_type": only("add"),
        "log_zero_guard_value": only(2**-24),
        "frame_splicing": only(1),
        "exact_pad": only(False),
        "mag_power": only(2.0),
        "mel_norm": only("slaney"),
    },
    "encoder": {
        "_target_": module("ConformerEncoder", "conformer_encoder"),
        "feat_in": Setting(REQUIRED),
        "feat_out": only(-1),
        "n_layers": Setting(REQUIRED),
        "d_model": Setting(REQUIRED),
        "n_heads": Setting(4),
        "ff_expansion_factor": Setting(4),
        "subsampling": Setting("striding", ("dw_striding",)),
        "subsampling_factor": Setting(4, (8,)),
        "subsampling_conv_channels": Setting(-1),
        "causal_downsampling": only(False, True),
        "reduction": only(None),
        "self_attention_model": only("rel_pos"),
        "global_tokens": only(0),
        "att_context_style": only("regular", "chunked_limited", "chunked_limited_with_rc"),
        "att_context_size": Setting(None),
        "att_chunk_context_size": Setting(None),
        "xscaling": only(True, False),
        "use_bias": only(True, False),
        "conv_kernel_size": Setting(31),
        "conv_norm_type": only("batch_norm", "layer_norm"),
        "conv_context_size": Setting(None),
        "conv_context_style": only("regular", "dcc"),  # NeMo stores this and computes the same either way
    },
    "decoder": {
        "_target_": module("RNNTDecoder", "rnnt"),
        "prednet": Setting(REQUIRED),
        "vocab_size": Setting(REQUIRED),
        "normalization_mode": only(None),
        "blank_as_pad": only(True),
    },
    "decoder.prednet": {
        "pred_hidden": Setting(REQUIRED),
        "pred_rnn_layers": Setting(REQUIRED),
        "rnn_hidden_size": only(-1),
    },
    "joint": {
        "_target_": module("RNNTJoint", "rnnt"),
        "jointnet": Setting(REQUIRED),
        "num_extra_outputs": Setting(0),
    },
    "joint.jointnet": {"joint_hidden": Setting(REQUIRED), "activation": Setting(REQUIRED, ("relu",))},
    "tokenizer": {"type": Setting(REQUIRED, ("bpe",)), "model_path": Setting(REQUIRED), "special_tokens": only(None)},
}
# A CTC model has this decoder, and no joint.
IMPLEMENTED_FOR_CTC = {name: IMPLEMENTED[name] for name in ("preprocessor", "encoder", "tokenizer")} | {
    "decoder": {
        "_target_": module("ConvASRDecoder", "conv_asr"),
        "feat_in": Setting(REQUIRED),
        "num_classes": Setting(REQUIRED),
        "add_blank": only(True),
    }
}

# These settings cannot affect inference. They concern training, memory use or padding, or repeat another setting.
INERT: dict[str, str] = {
    "": """aux_ctc compute_eval_loss ctc_reduction freeze_updates interctc labels log_prediction loss nemo_version
        num_prompts optim rnnt_reduction sample_rate skip_nan_grad spec_augment subsampling_factor test_ds
        train_ds use_cer validation_ds variational_noise""",
    "preprocessor": """dither nb_augmentation_prob nb_max_freq pad_to pad_value rng stft_conv stft_exact_pad
        use_torchaudio""",
    "encoder": """att_context_probs dropout dropout_att dropout_emb dropout_pre_encoder global_attn_separate
        global_tokens_spacing pos_emb_max_len reduction_factor reduction_position stochastic_depth_drop_prob
        stochastic_depth_mode stochastic_depth_start_layer subsampling_conv_chunking_factor sync_max_audio_length
        untie_biases use_pytorch_sdpa use_pytorch_sdpa_backends""",
    "decoder": "random_state_sampling",
    "decoder.prednet": "dropout forget_gate_bias hidden_hidden_bias_scale t_max weights_init_scale",
    "joint": """experimental_fuse_loss_wer fuse_loss_wer fused_batch_size log_softmax masking_prob num_classes
        preserve_memory vocabulary""",
    "joint.jointnet": "dropout encoder_hidden pred_hidden",
    "tokenizer": "dir spe_tokenizer_vocab vocab_path",
}
INERT_FOR_CTC = INERT | {"decoder": "init_mode vocabulary"}


def supported_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return the implemented settings by dotted name, with NeMo's defaults filled in. Refuse any other by name."""
    model_class = str(config.get("target", "")).rpartition(".")[2]
    if model_class not in MODEL_CLASSES:
        raise UserError(f"target: {config.get('target')} is not supported (only {', '.join(MODEL_CLASSES)}).")
    if config.get("adapters"):
        raise UserError(f"adapters: {ADAPTERS}")
    implemented, inert = (IMPLEMENTED_FOR_CTC, INERT_FOR_CTC) if model_class == CTC_CLASS else (IMPLEMENTED, INERT)
    settings: dict[str, Any] = {name: config.get(name) for name in implemented if "." not in name}
    for section, known in implemented.items():
        values = settings[section]
        if not isinstance(values, dict):
            raise UserError(f"the config has no {section} section.")
        for key, setting in known.items():
            value = settings[f"{section}.{key}"] = values.get(key, setting.default)
            if value is REQUIRED:
                raise UserError(f"{section}.{key} is missing from the config.")
            if setting.allowed is not None and value not in setting.allowed:
                choices = ", ".join(map(str, setting.allowed))
                raise UserError(f"{section}.{key}: {value} is not supported (only {choices}).")
        for key, value in values.items():
            if key not in known and key not in inert[section].split():
                raise UserError(f"{section}.{key} is a setting that the graphs do not implement.")
            # NeMo instantiates a `_target_` at any depth, and expands `${...}`.
            nested = f"{section}.{key}" in implemented or key == "vocabulary"
            if not nested and ("_target_" in str(value) or "${" in str(value)):
                raise UserError(f"{section}.{key} names a class or an interpolation, which is not supported.")
    # These two sections are mostly search options and shorthands. Only the keys below change the network.
    decoding, defaults = (config.get(name) or {} for name in PARTLY_READ)
    if decoding.get("big_blank_durations"):
        raise UserError("decoding.big_blank_durations: multi-blank transducers are not supported.")
    settings["decoding.durations"] = decoding.get("durations") or []
    prompted = model_class.endswith("WithPrompt") and defaults.get("initialize_prompt_feature")
    settings["model_defaults.num_prompts"] = defaults.get("num_prompts", 128) if prompted else 0
    settings["model_defaults.prompt_dictionary"] = (prompted and defaults.get("prompt_dictionary")) or {}
    return settings


def unread_sections(config: dict[str, Any]) -> list[str]:
    """Return the unknown top-level keys. They are allowed, because NeMo does not build the network from them."""
    return [key for key in config if key not in (*IMPLEMENTED, *PARTLY_READ, *INERT[""].split(), "target")]
