"""Compute NeMo's log-mel features with kaldi-native-fbank."""

import kaldi_native_fbank as knf
import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.speech.audio import SAMPLE_RATE

HOP = 160


def log_mel(samples: Floats, mels: int, normalize: bool) -> Floats:
    """Return the features of `samples`, with the shape [mels, len(samples) // HOP]."""
    extractor = knf.OnlineNemoFbank(knf.NemoFbankOptions(num_mel_bins=mels))
    extractor.accept_waveform(SAMPLE_RATE, samples.tolist())
    extractor.input_finished()
    features = extractor.get_frames(0, len(samples) // HOP, True)[0].T.astype(np.float64)
    if normalize:
        features -= features.mean(axis=1, keepdims=True)
        features /= np.sqrt(np.square(features).sum(axis=1, keepdims=True) / max(features.shape[1] - 1, 1)) + 1e-5
    return np.ascontiguousarray(features, np.float32)
