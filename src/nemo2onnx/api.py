"""The Python API: run any bundle, with neither torch nor NeMo.

from nemo2onnx.api import Model

print(Model("some-bundle.tar.bz2").transcribe("talk.mp3").text)
"""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from numpy.typing import ArrayLike

from nemo2onnx.errors import UserError
from nemo2onnx.languages import AUTO
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.session import RUNTIME_ERRORS
from nemo2onnx.runtime.stream import Stream, Update
from nemo2onnx.runtime.transcript import Event, Token, Transcript, Word
from nemo2onnx.speech.audio import stream_audio

__all__ = ["Event", "Model", "Stream", "Token", "Transcript", "Update", "UserError", "Word"]


class Model:
    """A loaded bundle. Its streams are independent, and may run in different threads."""

    def __init__(self, bundle: str | os.PathLike[str], threads: int = 0, *, allow_unverified: bool = False) -> None:
        """`bundle` is an archive or its folder. `threads` 0 takes every core.

        A bundle whose gates failed or never ran is refused, unless `allow_unverified` is set.
        """
        self.bundle = Bundle.open(Path(bundle))
        if not allow_unverified and (reason := self.bundle.why_unverified()):
            raise UserError(
                f"{bundle} may mishear, because {reason}. Use the archive of a build that passed.\n"
                "To run it all the same, give `transcribe` --allow-unverified, or `Model` allow_unverified=True."
            )
        try:
            self._recognizer = Recognizer.load(self.bundle.model, self.bundle.geometry, self.bundle.graphs, threads)
        except RUNTIME_ERRORS as error:
            raise UserError(f"{bundle} does not load: {str(error).splitlines()[0]}") from error

    @property
    def languages(self) -> list[str]:
        """What `language` may be, in any spelling. A bundle that does not record its languages takes any."""
        return sorted(self.bundle.model.prompts) or [AUTO, *sorted(self.bundle.languages)]

    def stream(self, language: str = AUTO, on_step: Callable[[float], None] | None = None) -> Stream:
        self.bundle.check_language(language)
        return Stream(self._recognizer, language, on_step)

    def utterances(self, packets: Iterable[ArrayLike], language: str = AUTO) -> Iterator[Transcript]:
        stream = self.stream(language)
        for packet in packets:
            yield from stream.accept(packet).finished
        yield from stream.finish().finished

    def transcribe(self, audio: str | os.PathLike[str] | ArrayLike, language: str = AUTO) -> Transcript:
        """`audio` is a file of any length in any common format, or mono samples at 16 kHz."""
        packets = stream_audio(Path(audio)) if isinstance(audio, str | os.PathLike) else [audio]
        return Transcript.joined(self.utterances(packets, language))
