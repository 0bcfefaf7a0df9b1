"""Step an encoder over windows."""

import numpy as np

from nemo2onnx.arrays import Floats
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.windows import Window


def encode(encoder: Session, windows: list[Window]) -> list[Floats]:
    """Each window's valid frames, [frames, width]. Inputs after the first two are state, threaded from zeros."""
    state, outputs = encoder.zeros(2), []
    for window in windows:
        frames, length, *state = encoder.run(window.features[None], [window.length], *state)
        outputs.append(frames[0, :, : length[0]].T)
    return outputs


def encode_batch(encoder: Session, clips: list[list[Window]]) -> list[Floats]:
    """Several clips side by side, each to its frames. A clip that ends early repeats its last window, unread."""
    state = encoder.zeros(2, batch=len(clips))
    outputs: list[list[Floats]] = [[] for _ in clips]
    for step in range(max(map(len, clips))):
        windows = [clip[min(step, len(clip) - 1)] for clip in clips]
        size = max(window.features.shape[1] for window in windows)
        features = np.stack([np.pad(w.features, ((0, 0), (0, size - w.features.shape[1]))) for w in windows])
        frames, lengths, *state = encoder.run(features, [window.length for window in windows], *state)
        for row, clip in enumerate(clips):
            if step < len(clip):
                outputs[row].append(frames[row, :, : lengths[row]].T)
    return [np.concatenate(frames) for frames in outputs]
