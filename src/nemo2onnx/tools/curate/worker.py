"""Take one recording through every step, in the main process or on a Ray worker."""

import gc
import time
from dataclasses import dataclass, replace
from pathlib import Path

from nemo2onnx.api import Model
from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.languages import closest_language
from nemo2onnx.speech.audio import SAMPLE_RATE, read_audio
from nemo2onnx.speech.nemo_manifest import Fields, Row
from nemo2onnx.tools.curate.journal import Journal, Outcome, Span
from nemo2onnx.tools.curate.label import Prediction, label
from nemo2onnx.tools.curate.language import differs, known_languages, usable_name
from nemo2onnx.tools.curate.opus import write_opus
from nemo2onnx.tools.curate.recipe import Settings
from nemo2onnx.tools.curate.recordings import RECIPE, Reading, Recording
from nemo2onnx.tools.curate.segments import MS, Segment, Segmenter
from nemo2onnx.tools.curate.voice import VoiceDetector
from nemo2onnx.tools.curate.wer import given_wer_pct

COLLECT_EVERY = 64  # Garbage is collected after this many audio files.


@dataclass(frozen=True)
class Task:
    out: Path
    bundles: tuple[Path, ...]
    settings: Settings
    threads: int


@dataclass
class Effort:
    recordings: int = 0
    audio_seconds: float = 0.0
    model_seconds: float = 0.0  # The time spent in the two bundles and the voice detector.
    seconds: float = 0.0

    def add(self, other: Effort) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


class Worker:
    def __init__(self, task: Task) -> None:
        if not (task.out / RECIPE).exists():
            raise UserError(f"There is no {task.out / RECIPE}. Every node must see the same files at the same paths.")
        self.task = task
        self._detector = VoiceDetector()
        self._models = [Model(path, task.threads) for path in task.bundles]
        self._recognising_seconds = 0.0
        self._files_done = 0

    def curate(self, recording: Recording) -> Effort:
        """Curate one recording. It is safe to call again, and then resumes after the segments that were logged."""
        start = time.perf_counter()
        busy_before = self._model_seconds()
        language = usable_name(recording.row.language, (model.bundle for model in self._models))
        row = replace(recording.row, language=language)
        journal = Journal(self.task.out, recording.name)
        segmenter = Segmenter(self.task.settings.segments)
        reading = Reading(recording)
        resumed_at = 0
        with journal.opened() as log:
            if journal.is_finished(recording):
                return Effort()
            count = 0
            logged = journal.rewind(log, recording)
            for count, segment in enumerate(segmenter.segments(self._detector.blocks(reading.packets())), 1):
                if logged[count - 1 : count] == [_span(segment, row)]:
                    resumed_at = segment.start_ms * MS + len(segment.samples)
                    continue
                if count <= len(logged):  # Another version of the decoder cut the audio at other places.
                    journal.keep_first(log, count - 1)
                    logged = []
                journal.append(log, count - 1, self._curate_segment(segment, row, journal.audio(count - 1)))
            if count < len(logged):
                journal.keep_first(log, count)
            # A given transcript has no times, so it is compared with the whole recording.
            heard = (fields["abbreviated_text"] for fields in journal.rows())
            outcome = Outcome(
                seconds=segmenter.samples_read / SAMPLE_RATE,
                segments=count,
                given_wer_pct=given_wer_pct(row.text, heard, language) if row.text and reading.is_whole else None,
                problem=reading.problem,
                faults=reading.faults,
            )
            journal.finish(log, outcome)
        self._free_codecs()
        seconds = (segmenter.samples_read - resumed_at) / SAMPLE_RATE
        return Effort(1, seconds, self._model_seconds() - busy_before, time.perf_counter() - start)

    def _curate_segment(self, segment: Segment, row: Row, path: Path) -> Fields:
        write_opus(path, segment.samples, self.task.settings.opus)
        start_ms, end_ms = _span(segment, row)
        seconds = (end_ms - start_ms) / 1000
        # The bundles hear the saved file, as whatever uses the manifest will.
        saved = read_audio(path)
        self._free_codecs()
        predictions = [self._predict(model, saved, row.language) for model in self._models]
        fields = label(predictions, seconds, row.language, self.task.settings)
        return {"duration": seconds, **fields, "start_ms": start_ms, "end_ms": end_ms, "sample_rate": SAMPLE_RATE}

    def _predict(self, model: Model, samples: Floats, declared: str) -> Prediction:
        start = time.perf_counter()
        settings = self.task.settings.language
        transcript = model.transcribe(samples)
        detected = transcript.language or ""
        # A short segment's language is often guessed wrong, which spoils its text. The declared language wins there.
        is_overruled = differs(detected, declared) and len(samples) / SAMPLE_RATE < settings.min_seconds
        if is_overruled and (prompt := closest_language(declared, model.bundle.model.prompts)):
            transcript = model.transcribe(samples, prompt)
        self._recognising_seconds += time.perf_counter() - start
        return Prediction(model.bundle.name, known_languages(model.bundle, settings), transcript.text, detected)

    def _free_codecs(self) -> None:
        """Collect garbage now and then, to free PyAV's memory.

        PyAV leaves a reference cycle for each file, which holds up to 300 kB of native memory. Python does not see
        that size, so it would hardly ever collect the cycles by itself.
        """
        self._files_done += 1
        if not self._files_done % COLLECT_EVERY:
            gc.collect()

    def _model_seconds(self) -> float:
        return self._recognising_seconds + self._detector.busy_seconds


_worker: Worker | None = None


def curate_recording(task: Task, recording: Recording) -> Effort:
    """Curate one recording with this process's worker, which keeps its models loaded between recordings."""
    global _worker
    if _worker is None or _worker.task != task:
        _worker = Worker(task)
    return _worker.curate(recording)


def _span(segment: Segment, row: Row) -> Span:
    start_ms = round(row.offset * 1000) + segment.start_ms
    return start_ms, start_ms + len(segment.samples) // MS
