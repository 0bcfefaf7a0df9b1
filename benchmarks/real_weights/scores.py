"""How far a variant is from float: in words, and in the encoder's output."""

import numpy as np

from benchmarks.real_weights.adapters import Window
from nemo2onnx.arrays import Floats, relative_error
from nemo2onnx.speech.words import word_errors, words

RESAMPLES = 10_000


def word_scores(windows: list[Window], texts: list[str], exact: list[str]) -> dict[str, object]:
    """WER in percent, and a paired bootstrap over windows of its difference from float's."""
    counts = np.array([len(words(window.text)) for window in windows])
    errors, before = (
        np.array([word_errors(window.text, text) for window, text in zip(windows, heard, strict=True)])
        for heard in (texts, exact)
    )
    draws = np.random.default_rng(0).integers(len(windows), size=(RESAMPLES, len(windows)))
    low, high = np.percentile(100 * (errors - before)[draws].sum(axis=1) / counts[draws].sum(axis=1), [2.5, 97.5])
    return {
        "WER %": f"{100 * errors.sum() / counts.sum():.2f}",
        "minus float (95%)": f"{100 * (errors - before).sum() / counts.sum():+.2f} ({low:+.2f}, {high:+.2f})",
    }


def encoder_scores(windows: list[Window], frames: list[Floats], exact: list[Floats]) -> dict[str, object]:
    """Relative error over the frames that hold a clip: all together, and in the median and the worst clip."""
    pairs = [
        (actual[span], expected[span])
        for window, actual, expected in zip(windows, frames, exact, strict=True)
        for span in window.spans.values()
    ]
    by_clip = [relative_error(*pair) for pair in pairs]
    overall = relative_error(*(np.concatenate(side) for side in zip(*pairs, strict=True)))
    errors = {"encoder error": overall, "median clip": np.median(by_clip), "worst clip": max(by_clip)}
    return {name: f"{error:.4f}" for name, error in errors.items()}
