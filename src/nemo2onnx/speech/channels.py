"""From several channels to one."""

import numpy as np

from nemo2onnx.core.arrays import Floats

MEMORY_SECONDS = 2
# The power of the channels' sum over the sum of their powers is 1 for unrelated channels, and 0 for opposite ones.
CANCELLING = 0.5


class Mixer:
    """Averages the channels. While they would cancel, those that oppose the loudest are turned over first."""

    def __init__(self, rate: int, count: int) -> None:
        self._rate, self._products = rate, np.zeros((count, count))

    def __call__(self, samples: Floats) -> Floats:
        """`samples` has a column for each channel."""
        if len(self._products) == 1:
            return samples[:, 0]
        products = self._products * np.exp(-len(samples) / self._rate / MEMORY_SECONDS) + samples.T @ samples
        self._products, signs = products, np.ones(len(products), np.float32)
        if products.sum() < CANCELLING * products.trace():
            signs[products[products.diagonal().argmax()] < 0] = -1
            signs *= signs[0]  # so that the mix keeps its sign when another channel becomes the loudest
        return samples @ (signs / np.float32(len(signs)))
