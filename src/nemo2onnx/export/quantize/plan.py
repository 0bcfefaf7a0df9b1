"""The plan: everything that quantization needs besides the weights. It holds choices, never measurements."""

import json
import re
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from nemo2onnx.core.arrays import Floats

type FormatName = Literal[
    "float32", "float16", "float16-stored", "int8-frame", "int8-block", "int4-block", "int8-rows", "float16-rows"
]


class LayerPlan(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: FormatName
    # The 8-bit code for an input of zero: low where inputs are mostly positive, as after swish.
    zero_point: int = 128
    # Outlier input channels, listed by the power of two that moves from them into their weights. That is exact.
    outliers: dict[int, str] = {}

    def channel_gains(self, channels: int) -> Floats:
        gains = np.ones(channels, np.float32)
        for factor, listed in self.outliers.items():
            gains[list(map(int, listed.split()))] = factor
        return gains


type Layers = dict[str, LayerPlan]  # by the name of the weight


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    recipe: str
    calibration_seconds: int = 0
    trial_seconds: int = 0
    trial_words: int = 0
    trial_languages: tuple[str, ...] = ()
    # By the precision in a file's name: an archive's small graphs may have another than its encoder.
    layers: dict[str, Layers]

    def readable(self) -> str:
        """Return the plan as JSON with one line for each layer."""
        text = json.dumps(self.model_dump(exclude_defaults=True), indent=2)
        return re.sub(r"\n {8,}|\n {6}(?=\})", " ", text) + "\n"
