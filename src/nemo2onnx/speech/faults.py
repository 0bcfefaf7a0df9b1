"""What was wrong with a recording that could still be heard."""

import warnings
from collections.abc import Callable


class AudioFault(UserWarning):
    """`is_missing_audio`: so much is gone that a transcript of the whole no longer fits what was heard."""

    def __init__(self, message: str, is_missing_audio: bool = False) -> None:
        super().__init__(message)
        self.is_missing_audio = is_missing_audio


type Report = Callable[[AudioFault], object]


def warn(fault: AudioFault) -> None:
    warnings.warn(fault, stacklevel=2)
