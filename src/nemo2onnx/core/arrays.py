"""Array types shared by the whole package."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float32]


def relative_error(actual: Array, expected: Array, axis: int | None = None) -> float:
    """Norm of the difference over norm of `expected`; with `axis`, the worst such ratio. NaN counts as infinite."""
    if actual.shape != expected.shape:
        return np.inf
    difference = np.linalg.norm(actual.astype(np.float64) - expected, axis=axis)
    ratio = np.max(difference / np.maximum(np.linalg.norm(expected.astype(np.float64), axis=axis), 1e-30))
    return float(np.nan_to_num(ratio, nan=np.inf, posinf=np.inf))


def in_blocks(packets: Iterable[Floats], size: int) -> Iterator[Floats]:
    """The same samples, `size` at a time, and then the rest."""
    held, count = list[Floats](), 0
    for packet in packets:
        held.append(packet)
        count += len(packet)
        while count >= size:
            block, rest = np.split(np.concatenate(held), [size])
            held, count = [rest], len(rest)
            yield block
    if count:
        yield np.concatenate(held)
