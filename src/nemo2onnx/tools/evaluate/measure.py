"""Run a bundle over a manifest's rows.

Call this in a process of its own, because it reports the peak memory of the whole process. A bundle that failed its
gates is accepted, so that users can measure how bad it is.
"""

import resource
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nemo2onnx.api import Model
from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.nemo_manifest import Row
from nemo2onnx.tools.evaluate.hearing import RowResult, transcribe_row
from nemo2onnx.tools.evaluate.results import Evaluation, Summary, printable, scores

PEAK_SECONDS = 60  # Memory has stopped growing after this much audio.


def evaluate(bundle: Path, rows: list[Row], speech: str, threads: int) -> Evaluation:
    model = Model(bundle, threads, allow_unverified=True)
    heard = [transcribe_row(model, row) for row in tqdm(rows, model.bundle.name[-40:], leave=False, disable=None)]
    return _sum_up(model, heard, speech, threads)


def evaluate_heard(bundle: Path, heard: list[RowResult], speech: str, threads: int) -> Evaluation:
    """Sum up rows that Ray's workers transcribed. The start of the longest runs again, to measure peak memory."""
    model = Model(bundle, threads, allow_unverified=True)
    longest = max(heard, key=lambda one: one.seconds)
    transcribe_row(model, replace(longest.row, text="", duration=min(longest.seconds, PEAK_SECONDS) or None))
    return _sum_up(model, heard, speech, threads)


def _sum_up(model: Model, heard: list[RowResult], speech: str, threads: int) -> Evaluation:
    geometry = model.bundle.geometry
    bad_rows = [one.problem for one in heard if one.problem]
    if not (used := [one for one in heard if not one.problem]):
        raise UserError(f"No row of {speech} could be used. The first: {bad_rows[0]}")
    clips = [clip for one in used for clip in one.clips]
    delays = [delay for one in used for delay in one.delays]
    signalled = [delay for delay in delays if delay is not None]

    manifest = model.bundle.manifest
    has_text = manifest.source.kind != "twin"
    peak = _peak_bytes()
    summary = Summary(
        name=model.bundle.name,
        checkpoint=manifest.source.name,
        kind=manifest.source.kind,
        precision=manifest.settings.precision,
        mode=geometry.mode,
        context=geometry.context,
        latency_ms=geometry.latency_ms or None,
        megabytes=sum(path.stat().st_size for path in model.bundle.folder.rglob("*") if path.is_file()) / 1e6,
        speech=printable(speech),
        speech_seconds=sum(one.seconds for one in used),
        scores=scores(clips) if has_text else {},
        threads=threads,
        end_of_utterance_ms=float(np.median(signalled)) * 1000 if signalled and has_text else None,
        end_of_utterance_missed=len(delays) - len(signalled) if delays and has_text else None,
        peak_megabytes=peak / 1e6,
    )
    return Evaluation(
        summary=summary,
        clips=clips if has_text else [],
        bad_rows=bad_rows,
        damaged_rows=[one.fault for one in used if one.is_missing_audio],
        doubtful_rows=[one.fault for one in used if one.fault and not one.is_missing_audio],
    )


def _peak_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, `ru_maxrss` starts from the size of the parent process.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
