"""Read as much of a recording as can be read, and note what was wrong with it."""

from collections.abc import Iterator

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError, show_traceback
from nemo2onnx.speech.faults import AudioFault
from nemo2onnx.speech.progress import with_progress
from nemo2onnx.tools.curate.recordings import Recording


class Reading:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.problem = ""  # Why the rest could not be read.
        self.faults: list[str] = []
        self.is_whole = True

    def packets(self) -> Iterator[Floats]:
        """Yield the recording's audio. An error only ends it early, because the speech before is worth keeping."""
        row = self._recording.row
        try:
            yield from with_progress(row.packets(self._note), row.path.name)
        except UserError as error:
            show_traceback(error)
            self.problem = self._shareable(error)
            self.is_whole = False

    def _note(self, fault: AudioFault) -> None:
        self.faults.append(self._shareable(fault))
        self.is_whole &= not fault.is_missing_audio

    def _shareable(self, message: Exception) -> str:
        return str(message).replace(str(self._recording.row.path), self._recording.listed_as)
