"""Array types and helpers that the whole package shares."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]


def relative_error(actual: Array, expected: Array, axis: int | None = None) -> float:
    """Return the norm of the difference divided by the norm of `expected`.

    With `axis`, return the worst such ratio. NaN counts as infinite.
    """
    if actual.shape != expected.shape:
        return np.inf
    difference = np.linalg.norm(actual.astype(np.float64) - expected, axis=axis)
    ratio = np.max(difference / np.maximum(np.linalg.norm(expected.astype(np.float64), axis=axis), 1e-30))
    return float(np.nan_to_num(ratio, nan=np.inf, posinf=np.inf))


def in_blocks(packets: Iterable[Floats], size: int) -> Iterator[Floats]:
    """Regroup the samples into blocks of `size`. The last block may be shorter."""
    held = list[Floats]()
    count = 0
    for packet in packets:
        held.append(packet)
        count += len(packet)
        while count >= size:
            block, rest = np.split(np.concatenate(held), [size])
            held = [rest]
            count = len(rest)
            yield block
    if count:
        yield np.concatenate(held)
