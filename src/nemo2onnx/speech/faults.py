"""Warn about a recording that is damaged but can still be transcribed."""

import warnings
from collections.abc import Callable
from typing import TypeAlias


class AudioFault(UserWarning):
    """A warning about a recording. With `is_missing_audio`, so much is lost that its transcript no longer fits."""

    def __init__(self, message: str, is_missing_audio: bool = False) -> None:
        super().__init__(message)
        self.is_missing_audio = is_missing_audio


Report: TypeAlias = Callable[[AudioFault], object]


def warn(fault: AudioFault) -> None:
    warnings.warn(fault, stacklevel=2)
