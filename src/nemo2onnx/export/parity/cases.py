"""What a variant is tested on: the same windows for NeMo and for the graphs."""

from dataclasses import dataclass

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import Array, Floats
from nemo2onnx.core.geometry import FRAME_MS, Geometry
from nemo2onnx.runtime.windows import Window, cut
from nemo2onnx.speech.clips import Clip

# Short steps are slow at full size. Short clips are taken whole until this many frames are encoded, then sampled.
ALLOWANCE = 6000
CALL_COST = 20  # reading the weights costs a call as much as this many frames do
SAMPLED_WINDOWS = 2
SAMPLED_STEPS = 12
SKETCH_WIDTH = 16
# Of one clip. Buffered windows overlap so much that the long clip's would fill hundreds of MB. Its text is still whole.
MOST_COMPARED_FRAMES = 6000


@dataclass(frozen=True)
class Case:
    clip: Clip
    windows: list[Window]
    whole: bool  # every window of the clip, so it has a text


def cases(clips: list[Clip], model: Architecture, geometry: Geometry) -> list[Case]:
    """The archive's sample, which comes first, and the long clip are always whole."""
    chosen: list[Case] = []
    allowance = float(ALLOWANCE)
    for clip in clips:
        cost = 0 if clip.name == "long" else _cost(clip.seconds, geometry)
        whole = not chosen or clip.name == "long" or cost <= allowance
        allowance -= cost * whole
        at_most = None if whole else SAMPLED_STEPS if geometry.has_caches else SAMPLED_WINDOWS
        chosen.append(Case(clip, cut(clip.samples, model, geometry, clip.language, at_most), whole))
    return chosen


def _cost(seconds: float, geometry: Geometry) -> float:
    if geometry.mode == "offline":
        return 0
    frames = (seconds * 1000 + geometry.tail_ms) / FRAME_MS
    window = (
        geometry.step + geometry.right
        if geometry.has_caches
        else min(sum(geometry.context), frames / 2 + geometry.chunk + geometry.right)
    )
    return frames / geometry.step * max(window, CALL_COST)


def sketch(values: Array) -> Floats:
    """A few random projections of each frame: enough to see a layer diverge, and small enough to keep for all."""
    projection = np.random.default_rng(0).standard_normal((values.shape[-1], SKETCH_WIDTH))
    sketched: Floats = (values.reshape(-1, values.shape[-1]) @ projection).astype(np.float32)
    return sketched
