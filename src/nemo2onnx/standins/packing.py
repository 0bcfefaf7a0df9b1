"""Pack a stand-in or a twin as the real checkpoint of its family is packed."""

import copy
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from nemo2onnx.export.checkpoint.nemo_writer import pack_nemo
from nemo2onnx.standins.tokenizer import tokenizer_files


def write_nemo(path: Path, config: dict[str, Any], tokenizer: bytes, weights: Mapping[str, torch.Tensor]) -> None:
    config = copy.deepcopy(config)
    files = {}
    for key, (name, content) in tokenizer_files(tokenizer).items():
        member = f"{hashlib.sha256(content).hexdigest()[:32]}_{name}"  # NeMo's own prefix is a random UUID
        config["tokenizer"][key] = f"nemo:{member}"
        files[member] = content
    # NVIDIA's checkpoint with prompts is gzipped, and the others are not.
    pack_nemo(path, config, files, weights, gzipped=config["target"].endswith("WithPrompt"))
