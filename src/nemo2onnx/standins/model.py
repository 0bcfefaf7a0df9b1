"""Build the real checkpoints' configs and NeMo modules, at any size, with seeded random weights."""

import copy
import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from nemo.core.classes.common import Serialization
from omegaconf import OmegaConf

from nemo2onnx.standins.tokenizer import SPECIAL_PIECES, invented_words, scored_pieces, train_tokenizer

FAMILIES = tuple(SPECIAL_PIECES)

# The config states each width more than once. Overriding one key of a group sets them all.
_SAME_WIDTH = (
    ("encoder.d_model", "model_defaults.enc_hidden", "joint.jointnet.encoder_hidden"),
    ("decoder.prednet.pred_hidden", "model_defaults.pred_hidden", "joint.jointnet.pred_hidden"),
    ("joint.jointnet.joint_hidden", "model_defaults.joint_hidden"),
    ("preprocessor.features", "encoder.feat_in"),
    ("model_defaults.num_prompts", "num_prompts"),
)


class Network(torch.nn.Module):
    """The parts of NeMo's model that hold weights, under the same names."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.preprocessor, self.encoder, self.decoder, self.joint = (
            Serialization.from_config_dict(OmegaConf.create(config[part]))
            for part in ("preprocessor", "encoder", "decoder", "joint")
        )
        self.prompts: dict[str, int] = {}
        if (defaults := config["model_defaults"]).get("initialize_prompt_feature"):
            self.prompts = defaults["prompt_dictionary"]
            self.prompt_count = defaults["num_prompts"]
            width = defaults["enc_hidden"]
            self.prompt_kernel = torch.nn.Sequential(
                torch.nn.Linear(width + self.prompt_count, 2 * width),
                torch.nn.ReLU(),
                torch.nn.Linear(2 * width, width),
            )
        self.eval()

    def prompted(self, frames: torch.Tensor, prompts: Sequence[str]) -> torch.Tensor:
        """Apply one prompt to each row of `frames`, [batch, time, width], if the model takes prompts."""
        if not self.prompts:
            return frames
        one_hot = torch.eye(self.prompt_count)[[self.prompts[prompt] for prompt in prompts]]
        joined = torch.cat([frames, one_hot[:, None].expand(-1, frames.shape[1], -1)], -1)
        conditioned: torch.Tensor = self.prompt_kernel(joined)
        return conditioned


def load_config(family: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the family's full-size config, with the values at the dotted keys of `overrides` replaced or added."""
    if family not in FAMILIES:
        raise ValueError(f"unknown family {family!r}: choose one of {', '.join(FAMILIES)}")
    text = (Path(__file__).parent / "data" / f"{family}.yaml").read_text(encoding="utf-8")
    config: dict[str, Any] = yaml.safe_load(text)
    given = dict(overrides or {})
    implied = {other: given[key] for group in _SAME_WIDTH for key in group if key in given for other in group}
    for key, value in (implied | given).items():
        *parents, leaf = key.split(".")
        section = config
        for parent in parents:
            section = section.setdefault(parent, {})
        section[leaf] = copy.deepcopy(value)
    return config


def set_vocabulary(config: dict[str, Any], tokenizer: bytes) -> None:
    """Write the tokenizer's pieces and their number wherever the config repeats them."""
    pieces = scored_pieces(tokenizer)
    config["labels"], config["joint"]["vocabulary"] = list(pieces), list(pieces)
    config["decoder"]["vocab_size"] = config["joint"]["num_classes"] = len(pieces)


def random_model(
    family: str, *, seed: int = 0, overrides: Mapping[str, Any] | None = None, vocabulary_size: int | None = None
) -> tuple[dict[str, Any], bytes, Network]:
    """Return the config, tokenizer and network of a checkpoint with seeded random weights.

    `vocabulary_size` counts the special pieces but not the blank, and is 32 at least.
    """
    config = load_config(family, overrides)
    size = vocabulary_size or config["decoder"]["vocab_size"]
    tokenizer = train_tokenizer(family, invented_words(size), size)
    set_vocabulary(config, tokenizer)
    with torch.random.fork_rng():  # the constructors draw from the caller's generator
        network = Network(config)
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point() and not name.startswith("preprocessor."):
            _randomise(name, tensor, seed)
    network.decoder.prediction["embed"].weight.data[-1] = 0.0  # the blank is the padding row
    return config, tokenizer, network


def _randomise(name: str, tensor: torch.Tensor, seed: int) -> None:
    """Fill the tensor with random values. None stays neutral, which would hide a mistake in folding it."""
    if name.endswith("running_var"):
        centre, spread = 1.0, 0.5
    elif "bias" in name or name.endswith("running_mean"):
        centre, spread = 0.0, 0.1
    elif tensor.ndim == 1:  # a norm's gain
        centre, spread = 1.0, 0.25
    elif "embed" in name:
        centre, spread = 0.0, math.sqrt(3)
    else:
        # Subsampling and the predictor keep their input's variance. The conformer's branches are weaker, or deep
        # stacks would map every frame to the same vector.
        gain = 1.0 if name.startswith("encoder.layers.") else math.sqrt(3)
        centre, spread = 0.0, gain / math.sqrt(tensor[0].numel())
    # Uniform draws and separate roundings involve no maths library, so they are the same on every processor.
    values = np.random.default_rng([seed, zlib.crc32(name.encode())]).random(tuple(tensor.shape), dtype=np.float32)
    values *= np.float32(2 * spread)
    values += np.float32(centre - spread)
    tensor.copy_(torch.from_numpy(values))
