"""One row of a manifest, and the audio that it names."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.audio import ROUNDING_SECONDS, first_seconds, stream_audio
from nemo2onnx.speech.faults import AudioFault, Report, warn
from nemo2onnx.speech.samples import SAMPLE_RATE
from nemo2onnx.speech.track import NOTICEABLE_SECONDS

WHOLE_FILE_SLACK_SECONDS = 1  # A whole file's duration may have been rounded down to whole seconds.


@dataclass(frozen=True)
class Row:
    path: Path
    text: str
    offset: float
    duration: float | None  # None means up to the end of the file.
    line: int
    language: str = ""
    model_labelled: bool = False  # If set, a model wrote `text`, so it may be wrong.
    channel: int | None = None  # None means a mix of all channels.
    track: int | None = None  # None means the default track.
    is_excerpt: bool = field(default=False, compare=False)  # The row gives an offset, so the file may go on.

    def samples(self, report: Report = warn) -> Floats:
        return np.concatenate(list(self.packets(report)))

    def packets(self, report: Report = warn) -> Iterator[Floats]:
        """Yield the row's audio. `report` is called for damage, and for a duration that does not match the file."""
        is_whole = not self.is_excerpt and not self.offset
        heard = decoded = 0

        def counted(packets: Iterator[Floats]) -> Iterator[Floats]:
            nonlocal decoded
            for packet in packets:
                decoded += len(packet)
                yield packet

        with closing(stream_audio(self.path, self.offset, self.channel, self.track, report)) as packets:
            slack = WHOLE_FILE_SLACK_SECONDS if is_whole else ROUNDING_SECONDS
            for packet in first_seconds(counted(packets), self.duration, slack):
                heard += len(packet)
                yield packet
        if self.duration is None:
            return
        if self.duration * SAMPLE_RATE < 1:
            raise UserError(f"A duration of {self.duration:g} s holds no sample of {self.path}.")
        end = self.offset + heard / SAMPLE_RATE
        stated = self.offset + self.duration
        if stated - end > NOTICEABLE_SECONDS:
            report(AudioFault(f"{self.path} ends at {end:.1f} s, but its row goes on to {stated:.1f} s.", True))
        elif is_whole and decoded > heard:
            advice = 'Correct "duration", or give "offset": 0 if the row is meant as an excerpt.'
            message = f"{self.path} goes on after the {stated:.1f} s that its row gives and that were heard. {advice}"
            report(AudioFault(message, True))
