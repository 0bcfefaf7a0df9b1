"""Step an encoder over windows."""

import numpy as np

from nemo2onnx.arrays import Floats
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.windows import Window


def encode(encoder: Session, windows: list[Window]) -> list[Floats]:
    """Each window's valid frames, [frames, width]."""
    return encode_batch(encoder, [windows])[0]


def encode_batch(encoder: Session, clips: list[list[Window]]) -> list[list[Floats]]:
    """Several clips side by side. One that ends early repeats its last window, unread.

    An encoder's inputs are features, their length, any state, which is threaded from zeros, and perhaps a prompt.
    """
    prompts = [] if clips[0][0].prompt is None else [[clip[0].prompt for clip in clips]]
    state = encoder.zeros(2, batch=len(clips))[: -1 if prompts else None]
    outputs: list[list[Floats]] = [[] for _ in clips]
    for step in range(max(map(len, clips))):
        windows = [clip[min(step, len(clip) - 1)] for clip in clips]
        size = max(window.features.shape[1] for window in windows)
        features = np.stack([np.pad(w.features, ((0, 0), (0, size - w.features.shape[1]))) for w in windows])
        frames, lengths, *state = encoder.run(features, [window.length for window in windows], *state, *prompts)
        for row, clip in enumerate(clips):
            if step < len(clip):
                outputs[row].append(frames[row, :, : lengths[row]].T)
    return outputs
