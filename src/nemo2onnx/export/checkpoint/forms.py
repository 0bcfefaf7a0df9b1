"""The forms that a checkpoint comes in: a `.nemo` file, that file unpacked, or a folder that Transformers saved.

The pipeline repacks each as one `.nemo` with one head, so that its later stages know no other form.
"""

import hashlib
import re
from pathlib import Path
from typing import Any

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import sha256_of
from nemo2onnx.export.checkpoint import nemo_file, transformers_format
from nemo2onnx.export.checkpoint.support import ADAPTERS, CTC_CLASS

ADAPTER_TENSOR = re.compile(r"(^|\.)(adapter_layer|lora_[AB])\.")  # NeMo's, and PEFT's
LIGHTNING_ADVICE = """\
{path} is a Lightning training checkpoint, which holds no tokenizer. Make a .nemo of it where you trained it:
  from nemo.collections.asr.models import EncDecRNNTBPEModel  # or the class that you trained
  EncDecRNNTBPEModel.load_from_checkpoint("{path.name}", map_location="cpu").save_to("model.nemo")"""


def locate(path: Path) -> Path:
    """Return the `.nemo` file or folder that `path` means. A path to a folder's weights or config means the folder."""
    if path.is_dir():
        if (path / transformers_format.ADAPTER_CONFIG).exists():
            raise UserError(f"{path} holds an {transformers_format.ADAPTER_CONFIG}: {ADAPTERS}")
        if not _is_checkpoint_folder(path):
            inside = sorted(path.glob("[!.]*.nemo"))
            hint = f" Did you mean {inside[0]}?" if inside else ""
            raise UserError(
                f"{path} is no checkpoint: it has neither NeMo's {nemo_file.CONFIG} "
                f"nor Transformers' {transformers_format.CONFIG}.{hint}"
            )
        return path
    is_part = path.name in (nemo_file.CONFIG, nemo_file.WEIGHTS) or path.suffix in (".safetensors", ".json")
    if is_part and (_is_checkpoint_folder(path.parent) or path.name.startswith("adapter_")):
        return locate(path.parent)
    if path.suffix == ".ckpt":
        raise UserError(LIGHTNING_ADVICE.format(path=path))
    if path.suffix == ".safetensors":
        raise UserError(
            f"{path} holds weights alone. Give the folder that Transformers' save_pretrained wrote, with its "
            f"{transformers_format.CONFIG} and {transformers_format.TOKENIZER}, or a .nemo file."
        )
    return path


def weight_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return transformers_format.weight_files(path) if _is_transformers(path) else [path / nemo_file.WEIGHTS]


def refuse_unsound_weights(path: Path) -> None:
    """Refuse weights that are cut short or have adapters. Only their index is read, so this is quick at any size."""
    names = transformers_format.tensor_names(path) if _is_transformers(path) else nemo_file.tensor_names(path)
    if adapter := next(filter(ADAPTER_TENSOR.search, names), None):
        raise UserError(f"{path} holds {adapter}: {ADAPTERS}")


def weights_sha256(path: Path) -> str:
    """Return the hash that pins a checkpoint: that of its weights file, or of the hashes of its shards."""
    for file in weight_files(path):
        if not file.is_file():
            raise UserError(f"{path} is not whole: it has no {file.name}. Get it again.")
    first, *shards = map(sha256_of, weight_files(path))
    return hashlib.sha256("".join(shards).encode()).hexdigest() if shards else first


def setting_files(path: Path) -> list[Path]:
    """Return the files beside the weights that may shape the model. Some may be absent."""
    if not path.is_dir():
        return []
    if not _is_transformers(path):
        return [path / nemo_file.CONFIG, *sorted(path.glob("[!.]*.model"))]
    names = transformers_format.CONFIG, transformers_format.TOKENIZER, *transformers_format.PROCESSORS
    return [path / name for name in names]


def companion_file(path: Path, name: str) -> Path:
    """Return the path of the file `name` that comes with the checkpoint, such as its model card."""
    return path / name if path.is_dir() else path.with_name(name)


def read_config(path: Path, ctc_branch: bool = False) -> dict[str, Any]:
    """Return the NeMo config. With `ctc_branch`, keep only a hybrid model's encoder and CTC decoder."""
    if _is_transformers(path):
        config, _ = transformers_format.read_config_and_tokenizer(path)
    else:
        config = nemo_file.read_config(path)
    if not ctc_branch:
        return config
    if not has_ctc_branch(config):
        raise UserError(f"{path} is not a hybrid without prompts, so it has no CTC branch to export.")
    shared = {section: config.get(section) for section in ("tokenizer", "preprocessor", "encoder")}
    return shared | {"target": CTC_CLASS, "decoder": config["aux_ctc"].get("decoder")}


def has_ctc_branch(config: dict[str, Any]) -> bool:
    target = str(config.get("target"))
    return "Hybrid" in target and not target.endswith("WithPrompt") and isinstance(config.get("aux_ctc"), dict)


def read_tokenizer(path: Path, model_path: object) -> bytes:
    if _is_transformers(path):
        return transformers_format.read_config_and_tokenizer(path)[1]
    return nemo_file.read_tokenizer(path, model_path)


def repack(path: Path, ctc_branch: bool, destination: Path, scratch: Path) -> None:
    """Write the checkpoint as a `.nemo` file. Its config must have passed `describe`."""
    from nemo2onnx.export.checkpoint.nemo_writer import pack_nemo  # torch is slow to import

    config = read_config(path, ctc_branch)
    tokenizer = read_tokenizer(path, config["tokenizer"]["model_path"])
    if _is_transformers(path):
        tensors = transformers_format.read_tensors(path, config)
    else:
        tensors = nemo_file.StateDict(path, scratch).tensors
    if ctc_branch:
        kept = (name for name in tensors if not name.startswith(("decoder.", "joint.")))
        tensors = {name.removeprefix("ctc_"): tensors[name] for name in kept}
    config["tokenizer"]["model_path"] = "nemo:tokenizer.model"
    pack_nemo(destination, config, {"tokenizer.model": tokenizer}, tensors)


def _is_checkpoint_folder(folder: Path) -> bool:
    return (folder / nemo_file.CONFIG).is_file() or (folder / transformers_format.CONFIG).is_file()


def _is_transformers(path: Path) -> bool:
    return path.is_dir() and not (path / nemo_file.CONFIG).is_file()
