"""Load a checkpoint in NeMo itself."""

from pathlib import Path
from typing import Any

import torch
from omegaconf import OmegaConf

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.heavy_imports import import_nemo
from nemo2onnx.export.checkpoint.nemo_file import StateDict, read_config, read_tokenizer
from nemo2onnx.export.checkpoint.support import supported_settings


def restore(path: Path, scratch: Path) -> Any:
    """Return the checkpoint as a NeMo model. NeMo's `restore_from` would instantiate any class in its config."""
    config = read_config(path)
    settings = supported_settings(config)
    (scratch / "tokenizer.model").write_bytes(read_tokenizer(path, settings["tokenizer.model_path"]))
    (scratch / "vocab.txt").touch()  # NeMo wants the file, and reads the pieces from the model
    known = {section: config[section] for section in ("preprocessor", "encoder", "decoder")} | {
        "sample_rate": settings["preprocessor.sample_rate"],
        "tokenizer": {"dir": str(scratch), "type": "bpe"},
    }
    import_nemo()
    from nemo.collections.asr.models import EncDecCTCModelBPE

    model = _transducer(known, settings) if "joint" in settings else EncDecCTCModelBPE(OmegaConf.create(known))
    _load_weights(model, path, scratch)
    model.freeze()
    return model


def _transducer(known: dict[str, Any], settings: dict[str, Any]) -> Any:
    slots = settings["model_defaults.num_prompts"]
    known = known | {
        "joint": settings["joint"] | {"vocabulary": []},
        "model_defaults": {
            "enc_hidden": settings["encoder.d_model"],
            "pred_hidden": settings["decoder.prednet.pred_hidden"],
            "initialize_prompt_feature": bool(slots),
            "num_prompts": slots,
            "prompt_dictionary": settings["model_defaults.prompt_dictionary"],
        },
        "decoding": {"strategy": "greedy", "greedy": {}, "beam": {}, "durations": settings["decoding.durations"]},
    }
    from nemo.collections.asr.models import EncDecRNNTBPEModel
    from nemo.collections.asr.models.rnnt_bpe_models_prompt import EncDecRNNTBPEModelWithPrompt

    return (EncDecRNNTBPEModelWithPrompt if slots else EncDecRNNTBPEModel)(OmegaConf.create(known))


def _load_weights(model: Any, path: Path, scratch: Path) -> None:
    stored = StateDict(path, scratch)
    for name, tensor in model.state_dict().items():
        # Transformers stores no window and no mel filters. NeMo has just made them from the config.
        if name not in stored and (name.startswith("preprocessor.") or name.endswith("num_batches_tracked")):
            continue
        if name not in stored or stored[name].shape != tensor.shape:
            raise UserError(f"{path}: NeMo needs {name} of shape {tuple(tensor.shape)}, which the weights lack.")
        values = torch.from_numpy(stored[name])
        # Saving in 16 bits also rounds the window and the mel filters, which the model was not trained with.
        rounded = (tensor.to(half).float() for half in (torch.float16, torch.bfloat16))
        if not (name.startswith("preprocessor.") and any(map(values.equal, rounded))):
            tensor.copy_(values)
