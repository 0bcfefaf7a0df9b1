"""Mix several channels into one."""

import numpy as np

from nemo2onnx.core.arrays import Floats

MEMORY_SECONDS = 2
# The power of the channels' sum over the sum of their powers is 1 for unrelated channels, and 0 for opposite ones.
CANCELLING = 0.5


class Mixer:
    """Averages the channels. If they would cancel out, those that oppose the loudest are inverted first."""

    def __init__(self, rate: int, count: int) -> None:
        self._rate = rate
        self._products = np.zeros((count, count))

    def __call__(self, samples: Floats) -> Floats:
        """Return the mix of `samples`, which has a column for each channel."""
        if len(self._products) == 1:
            return samples[:, 0]
        products = self._products * np.exp(-len(samples) / self._rate / MEMORY_SECONDS) + samples.T @ samples
        self._products = products
        signs = np.ones(len(products), np.float32)
        if products.sum() < CANCELLING * products.trace():
            signs[products[products.diagonal().argmax()] < 0] = -1
            signs *= signs[0]  # This keeps the mix's sign when another channel becomes the loudest.
        return samples @ (signs / np.float32(len(signs)))
