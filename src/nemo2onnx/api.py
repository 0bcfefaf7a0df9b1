"""The Python API: run any bundle, with neither torch nor NeMo.

from nemo2onnx.api import Model

print(Model("some-bundle.tar.bz2").transcribe("talk.mp3").text)
"""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import UnionType
from typing import IO, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.languages import AUTO
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.session import RUNTIME_ERRORS
from nemo2onnx.runtime.stream import Stream, Update
from nemo2onnx.runtime.transcript import Event, Token, Transcript, Word
from nemo2onnx.speech.audio import SAMPLE_RATE, Source, each_channel, stream_audio
from nemo2onnx.speech.faults import AudioFault

AudioFile: TypeAlias = str | os.PathLike[str] | bytes | bytearray | IO[bytes]
__all__ = ["AudioFault", "Event", "Model", "Stream", "Token", "Transcript", "Update", "UserError", "Word"]


class Model:
    """A loaded bundle. Its streams are independent, and may run in different threads."""

    def __init__(self, bundle: str | os.PathLike[str], threads: int = 0, *, allow_unverified: bool = False) -> None:
        """Load `bundle`, which is an archive or its folder. If `threads` is 0, every core is used.

        A bundle whose gates failed or never ran is refused, unless `allow_unverified` is set.
        """
        _check_type(bundle, str | os.PathLike, "bundle", "the path of an archive or its folder")
        if not isinstance(threads, int | np.integer) or threads < 0:
            raise UserError(f"threads must be a whole number, or 0 for every core, not {threads!r}.")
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
        """The languages that may be asked for, in any spelling. A bundle that records none accepts any."""
        return sorted(self.bundle.model.prompts) or [AUTO, *sorted(self.bundle.languages)]

    def stream(
        self,
        language: str | None = AUTO,
        on_step: Callable[[float], None] | None = None,
        *,
        sample_rate: float = SAMPLE_RATE,
    ) -> Stream:
        """Start a stream that takes samples as they arrive. `on_step` is called with each step's time in seconds."""
        language = AUTO if language is None else language
        _check_type(language, str, "language", "a code or a name, such as de or German")
        self.bundle.check_language(language)
        return Stream(self._recognizer, language, on_step, sample_rate)

    def utterances(
        self, packets: Iterable[ArrayLike], language: str | None = AUTO, *, sample_rate: float = SAMPLE_RATE
    ) -> Iterator[Transcript]:
        """Transcribe packets of mono samples, and yield each utterance as it ends."""
        _check_type(packets, Iterable, "packets", "an iterable of arrays of samples")
        stream = self.stream(language, sample_rate=sample_rate)
        for packet in packets:
            yield from stream.accept(packet).finished
        yield from stream.finish().finished

    def transcribe(
        self,
        audio: AudioFile | ArrayLike,
        language: str | None = AUTO,
        *,
        sample_rate: float | None = None,
        channel: int | None = None,
        track: int | None = None,
    ) -> Transcript:
        """Transcribe a file of any length in any common format, or mono samples at `sample_rate` (16 kHz by default).

        A file may be a path, its bytes, or an open file. Its channels are mixed and its default track is used, unless
        `channel` or `track` chooses one, counted from 0. Damage that leaves it audible gives an `AudioFault` warning.
        """
        if (source := _as_file(audio)) is None:
            if channel is not None or track is not None:
                raise UserError("`channel` and `track` choose within a file. Samples must be one row already.")
            rate = SAMPLE_RATE if sample_rate is None else sample_rate
            return Transcript.joined(self.utterances([cast(ArrayLike, audio)], language, sample_rate=rate))
        if sample_rate is not None:
            raise UserError("`sample_rate` is for samples: a file states its own. Raw bytes need numpy.frombuffer.")
        packets = stream_audio(source, 0, _as_index(channel), _as_index(track))
        return Transcript.joined(self.utterances(packets, language))

    def transcribe_channels(
        self, audio: AudioFile, language: str | None = AUTO, *, track: int | None = None
    ) -> list[Transcript]:
        """Transcribe each channel of a file separately, such as the two parties of a call. They share one clock."""
        if (source := _as_file(audio)) is None:
            raise UserError("`transcribe_channels` takes a file. Give each row of samples to `transcribe`.")
        return [Transcript.joined(self.utterances(each, language)) for each in each_channel(source, _as_index(track))]


def _as_file(audio: object) -> Source | None:
    """Return `audio` as a path or an open binary file, or None if it is samples."""
    if isinstance(audio, str | os.PathLike):
        return Path(os.fsdecode(audio))
    if isinstance(audio, bytes | bytearray):
        return io.BytesIO(audio)
    if not hasattr(audio, "read"):
        return None
    try:
        _check_type(audio.read(0), bytes, "What an open file gives", "bytes: open it in mode 'rb'")
    except (OSError, ValueError) as error:
        raise UserError(f"The file is closed, or not open for reading ({error}). Open it in mode 'rb'.") from error
    return cast(IO[bytes], audio)


def _as_index(number: int | None) -> int | None:
    meaning = "a whole number. For every channel, use transcribe_channels"
    _check_type(number, int | np.integer | None, "A channel or track", meaning)
    return None if number is None else int(number)


def _check_type(value: object, kind: type | UnionType, name: str, meaning: str) -> None:
    if not isinstance(value, kind):
        raise UserError(f"{name} is of type {type(value).__name__}, but must be {meaning}.")
