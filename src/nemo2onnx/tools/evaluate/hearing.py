"""Stream one row of a manifest through a bundle, and score the transcript."""

from dataclasses import dataclass, field

import numpy as np

from nemo2onnx.api import Model, Transcript
from nemo2onnx.core.arrays import Floats, in_blocks
from nemo2onnx.core.errors import UserError, show_traceback
from nemo2onnx.core.geometry import FRAME_MS, Geometry
from nemo2onnx.core.languages import AUTO, language_code
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.runtime.features import HOP
from nemo2onnx.speech.audio import SAMPLE_RATE
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.faults import AudioFault
from nemo2onnx.speech.nemo_manifest import Row
from nemo2onnx.tools.evaluate.results import DAMAGED, UNKNOWN_LANGUAGE, ClipResult, printable

WAIT_FOR_EVENT_SECONDS = 2
PACKET_SAMPLES = 4 * SAMPLE_RATE  # A decoder's own packets are so small that feeding them singly would be slow.
SPEECH_FLOOR = 10 ** (-35 / 10)  # Sound below this share of a clip's loudest power is not speech.


@dataclass
class RowResult:
    row: Row
    problem: str = ""  # Why the row could not be used.
    fault: str = ""  # What is wrong with its audio, if it could be transcribed all the same.
    is_missing_audio: bool = False
    seconds: float = 0.0
    clips: list[ClipResult] = field(default_factory=list)
    delays: list[float | None] = field(default_factory=list)  # Each end of utterance's delay, or None if missed.


def transcribe_row(model: Model, row: Row) -> RowResult:
    try:
        return _transcribe_row(model, row)
    except UserError as error:
        show_traceback(error)
        return RowResult(row, problem=printable(f"line {row.line}: {error}"))


def _transcribe_row(model: Model, row: Row) -> RowResult:
    bundle = model.bundle
    faults: list[AudioFault] = []
    speech_end = SpeechEnd()
    language, prompts = _language_and_prompts(bundle, row.language or AUTO)
    streams = {prompt: model.stream(prompt or AUTO) for prompt in prompts}
    utterances: dict[str | None, list[Transcript]] = {prompt: [] for prompt in prompts}

    def feed(packet: Floats) -> None:
        for prompt, stream in streams.items():
            utterances[prompt] += stream.accept(packet).finished

    for packet in in_blocks(row.packets(faults.append), PACKET_SAMPLES):
        speech_end.accept(packet)
        feed(packet)
    if bundle.model.end_of_turn_ids:
        feed(np.zeros(WAIT_FOR_EVENT_SECONDS * SAMPLE_RATE, np.float32))

    heard = RowResult(row, seconds=speech_end.samples / SAMPLE_RATE)
    if faults:
        heard.fault = printable(f"line {row.line}: {' '.join(map(str, faults))}")
        heard.is_missing_audio = any(fault.is_missing_audio for fault in faults)
    apart = UNKNOWN_LANGUAGE if not bundle.knows(row.language or AUTO) else DAMAGED if heard.is_missing_audio else ""
    name = row.path.name + (f" at {row.offset:g} s" if row.offset else "")
    expected = Clip(name, np.zeros(0, np.float32), row.text, language, row.model_labelled)
    for prompt, stream in streams.items():
        transcript = Transcript.joined(utterances[prompt] + stream.finish().finished)
        heard.clips.append(clip := ClipResult.of(expected, transcript.text, prompt, apart))
        if bundle.model.end_of_turn_ids and clip.units and not apart:
            heard.delays.append(_event_delay(transcript, speech_end.seconds, bundle.geometry))
    return heard


def _language_and_prompts(bundle: Bundle, declared: str) -> tuple[str, list[str | None]]:
    """Return one name for all spellings of the language, and the prompts to transcribe the row with."""
    if not bundle.model.prompts:
        return language_code(declared), [None]
    if not bundle.knows(declared):
        return language_code(declared), [AUTO]
    locale = bundle.model.locale(declared)
    return locale, [*dict.fromkeys([locale, AUTO])]


class SpeechEnd:
    """Finds where the speech in a stream ends, from the power of its samples."""

    def __init__(self) -> None:
        self.samples = 0
        self.seconds = self._loudest = 0.0
        self._rest = np.zeros(0, np.float32)

    def accept(self, packet: Floats) -> None:
        first_hop = self.samples // HOP
        held = np.concatenate([self._rest, packet])
        self.samples += len(packet)
        self._rest = held[len(held) // HOP * HOP :]
        power = np.square(np.pad(held, (0, -len(held) % HOP)).reshape(-1, HOP)).sum(axis=1)
        # The loudest power so far is enough to go by, because the speech cannot end before its loudest place.
        self._loudest = power.max(initial=self._loudest)
        if len(loud := np.flatnonzero(power >= self._loudest * SPEECH_FLOOR)):
            self.seconds = float(first_hop + loud[-1] + 1) * HOP / SAMPLE_RATE


def _event_delay(transcript: Transcript, speech_end: float, geometry: Geometry) -> float | None:
    """Return the seconds from the end of the speech until the model had enough audio to signal that end."""
    last_word = max((word.start for word in transcript.words), default=0)
    for event in transcript.events:
        if event.time >= last_word:
            step = round(event.time * 1000 / FRAME_MS) // geometry.step
            return ((step + 1) * geometry.step + geometry.right) * FRAME_MS / 1000 - speech_end
    return None
