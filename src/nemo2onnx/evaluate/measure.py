"""Run a bundle over a manifest's rows. Call it in a process of its own: peak memory is the process's.

Measuring is how one learns what a bundle that failed its gates is worth, so such a bundle is not refused here.
"""

import os
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nemo2onnx.api import Model, Transcript
from nemo2onnx.arrays import Floats
from nemo2onnx.errors import UserError
from nemo2onnx.evaluate.results import ClipResult, Evaluation, Summary, scores
from nemo2onnx.geometry import FRAME_MS, Geometry
from nemo2onnx.languages import AUTO
from nemo2onnx.runtime.features import HOP
from nemo2onnx.runtime.windows import FRAME
from nemo2onnx.speech.audio import SAMPLE_RATE, read_audio
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.manifest import Row

WAIT_FOR_EVENT_SECONDS = 2
SPEECH_FLOOR = 10 ** (-35 / 10)  # of a clip's loudest power
LOAD_STEPS = 8


@dataclass
class Heard:
    """What a bundle made of one row."""

    row: Row
    problem: str = ""  # why it could not be used
    seconds: float = 0.0
    fed_seconds: float = 0.0  # for every prompt, with added silence
    clips: list[ClipResult] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)
    delays: list[float | None] = field(default_factory=list)


def hear(model: Model, row: Row) -> Heard:
    architecture = model.bundle.model
    try:
        spoken = read_audio(row.path, row.offset, row.duration)
        language = architecture.locale(row.language or AUTO) if architecture.prompts else row.language or AUTO
    except UserError as error:
        return Heard(row, problem=f"line {row.line}: {error}")
    heard = Heard(row, seconds=len(spoken) / SAMPLE_RATE)
    samples = np.pad(spoken, (0, WAIT_FOR_EVENT_SECONDS * SAMPLE_RATE * bool(architecture.end_of_turn_ids)))
    name = row.path.name + (f" at {row.offset:g} s" if row.offset else "")
    for prompt in dict.fromkeys([language, AUTO]) if architecture.prompts else [None]:
        stream = model.stream(prompt or AUTO, heard.steps.append)
        transcript = Transcript.joined(stream.accept(samples).finished + stream.finish().finished)
        heard.fed_seconds += len(samples) / SAMPLE_RATE
        clip = ClipResult.of(Clip(name, spoken, row.text, language, row.model_labelled), transcript.text, prompt)
        heard.clips.append(clip)
        if architecture.end_of_turn_ids and clip.units:
            heard.delays.append(_event_delay(transcript, spoken, model.bundle.geometry))
    return heard


def evaluate(bundle: Path, rows: list[Row], speech: str, threads: int) -> Evaluation:
    model = Model(bundle, threads, allow_unverified=True)
    heard = [hear(model, row) for row in tqdm(rows, model.bundle.name[-40:], leave=False, disable=None)]
    return _sum_up(model, heard, speech, threads)


def evaluate_heard(bundle: Path, heard: list[Heard], speech: str, threads: int) -> Evaluation:
    """Of rows that were heard elsewhere. The longest is heard here again, for the sake of peak memory."""
    model = Model(bundle, threads, allow_unverified=True)
    hear(model, max(heard, key=lambda one: one.seconds).row)
    return _sum_up(model, heard, speech, threads)


def _sum_up(model: Model, heard: list[Heard], speech: str, threads: int) -> Evaluation:
    geometry, bad_rows = model.bundle.geometry, [one.problem for one in heard if one.problem]
    if not (used := [one for one in heard if not one.problem]):
        raise UserError(f"No row of {speech} could be used. The first: {bad_rows[0]}")
    clips = [clip for one in used for clip in one.clips]
    steps = [step for one in used for step in one.steps] or [0.0]  # an offline model does not hear long silences
    delays = [delay for one in used for delay in one.delays]
    fed_seconds = sum(one.fed_seconds for one in used)

    manifest, timely = model.bundle.manifest, [delay for delay in delays if delay is not None]
    has_text = manifest["source"]["kind"] != "twin"
    peak = _peak_bytes()
    summary = Summary(
        name=model.bundle.name,
        checkpoint=manifest["source"]["name"],
        kind=manifest["source"]["kind"],
        precision=manifest["settings"]["precision"],
        mode=geometry.mode,
        context=geometry.context,
        latency_ms=geometry.latency_ms or None,
        megabytes=sum(path.stat().st_size for path in model.bundle.folder.rglob("*") if path.is_file()) / 1e6,
        speech=speech,
        speech_seconds=sum(one.seconds for one in used),
        scores=scores(clips) if has_text else {},
        threads=threads,
        # A stream's steps are set against the audio that they cover, closing silence included.
        real_time_factor=sum(steps) / (len(steps) * geometry.step * FRAME_MS / 1000 or fed_seconds),
        step_ms_median=float(np.median(steps)) * 1000,
        step_ms_p95=float(np.percentile(steps, 95)) * 1000,
        end_of_utterance_ms=float(np.median(timely)) * 1000 if timely and has_text else None,
        end_of_utterance_missed=len(delays) - len(timely) if delays and has_text else None,
        live_streams=_live_streams(model, threads, used[-1].row) if geometry.step else None,
        peak_megabytes=peak / 1e6,
    )
    return Evaluation(summary=summary, clips=clips if has_text else [], bad_rows=bad_rows)


def _peak_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # There `ru_maxrss` starts from the size of the parent process.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def _event_delay(transcript: Transcript, samples: Floats, geometry: Geometry) -> float | None:
    """From the end of the speech, found by its power, to the end of the audio that the event's step needed."""
    power = np.square(np.pad(samples, (0, -len(samples) % HOP)).reshape(-1, HOP)).sum(axis=1)
    end = (np.flatnonzero(power >= power.max() * SPEECH_FLOOR)[-1] + 1) * HOP / SAMPLE_RATE
    last_word = max((word.start for word in transcript.words), default=0)
    for event in transcript.events:
        if event.time >= last_word:
            step = round(event.time * 1000 / FRAME_MS) // geometry.step
            return float(((step + 1) * geometry.step + geometry.right) * FRAME_MS / 1000 - end)
    return None


def _live_streams(model: Model, threads: int, row: Row) -> int:
    """Seconds of speech a second with a stream on every core at once, which share the memory's bandwidth."""
    model = model if threads == 1 else Model(model.bundle.folder, 1, allow_unverified=True)
    geometry, samples = model.bundle.geometry, read_audio(row.path, row.offset, row.duration)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A buffered step costs more until its left context is full.
    warm_up = -(-geometry.left // geometry.step) if geometry.mode == "buffered" else 1
    audio = np.resize(samples, ((warm_up + LOAD_STEPS + 1) * geometry.step + geometry.right + 1) * FRAME)

    def speed(_: int) -> float:
        steps: list[float] = []
        model.stream(on_step=steps.append).accept(audio)
        return geometry.step * FRAME_MS / 1000 / float(np.mean(steps[-LOAD_STEPS:]))

    with ThreadPoolExecutor(cores) as pool:
        return sum(int(rate) for rate in pool.map(speed, range(cores)))
