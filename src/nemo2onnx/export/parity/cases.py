"""Choose the windows that a variant is tested on. NeMo and the graphs get the same ones."""

from dataclasses import dataclass

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import Array, Floats
from nemo2onnx.core.geometry import FRAME_MS, Geometry
from nemo2onnx.runtime.windows import Window, cut
from nemo2onnx.speech.clips import Clip

# Short steps are slow in a full-size model. Once clips have cost this many frames, only the start of each is used.
FRAME_BUDGET = 6000
CALL_COST = 20  # reading the weights costs a call as much as this many frames do
SAMPLED_WINDOWS = 2
SAMPLED_STEPS = 12
SKETCH_WIDTH = 16
# Only this many frames of a clip are compared, as the long clip's overlapping windows would fill hundreds of MB.
MOST_COMPARED_FRAMES = 6000


@dataclass(frozen=True)
class Case:
    clip: Clip
    windows: list[Window]
    whole: bool  # true if `windows` covers the whole clip, so that its text can be compared


def cases(clips: list[Clip], model: Architecture, geometry: Geometry) -> list[Case]:
    """Cut each clip into windows. The archive's sample, which comes first, and the long clip are always whole."""
    chosen: list[Case] = []
    frames_left = float(FRAME_BUDGET)
    for clip in clips:
        cost = 0 if clip.name == "long" else _cost_in_frames(clip.seconds, geometry)
        whole = not chosen or clip.name == "long" or cost <= frames_left
        frames_left -= cost * whole
        at_most = None if whole else SAMPLED_STEPS if geometry.has_caches else SAMPLED_WINDOWS
        chosen.append(Case(clip, cut(clip.samples, model, geometry, clip.language, at_most), whole))
    return chosen


def _cost_in_frames(seconds: float, geometry: Geometry) -> float:
    if geometry.mode == "offline":
        return 0
    frames = (seconds * 1000 + geometry.tail_ms) / FRAME_MS
    buffered_window = min(sum(geometry.context), frames / 2 + geometry.chunk + geometry.right)
    window = geometry.step + geometry.right if geometry.has_caches else buffered_window
    return frames / geometry.step * max(window, CALL_COST)


def sketch(values: Array) -> Floats:
    """Return a few random projections of each frame. They show a layer diverging, and are small enough to store."""
    projection = np.random.default_rng(0).standard_normal((values.shape[-1], SKETCH_WIDTH))
    sketched: Floats = (values.reshape(-1, values.shape[-1]) @ projection).astype(np.float32)
    return sketched
