"""Curate every recording that is not finished yet, in this process or on Ray."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import sha256_of
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.tools.curate.claim import claimed
from nemo2onnx.tools.curate.folder_names import digest
from nemo2onnx.tools.curate.journal import Journal
from nemo2onnx.tools.curate.label import ROLES
from nemo2onnx.tools.curate.output import gather
from nemo2onnx.tools.curate.recordings import Recording, recordings
from nemo2onnx.tools.curate.resuming import EarlierWork
from nemo2onnx.tools.curate.voice import silero_file
from nemo2onnx.tools.curate.worker import Effort, Task, curate_recording
from nemo2onnx.tools.ray.cluster import check_ray, ray_session
from nemo2onnx.tools.ray.tasks import map_on_ray, worker_bytes


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]  # It covers the whole output.
    effort: Effort  # It covers this run only.
    bundles: list[Bundle]
    ignored: Counter[str]  # The number of a folder's other files, by suffix.
    replaced: int  # Recordings that were curated again because their files changed.
    outdated: int  # Recordings that were curated again because their lines or records changed.
    left_out: int  # Recordings that were curated before, and that the source no longer lists.


def curate(source: Path, language: str, task: Task, ray: str | None, warn: Callable[[str], object]) -> Result:
    bundles = [Bundle.open(path) for path in task.bundles]
    recipe = {
        **{f"{role} bundle": _identity(bundle) for role, bundle in zip(ROLES, bundles, strict=True)},
        "voice model": sha256_of(silero_file()),
        **task.settings.model_dump(mode="json"),
    }
    if source.resolve().is_relative_to(task.out.resolve()):
        raise UserError(f"{source} is in {task.out}, which curate writes to. Choose another output folder.")
    if ray:
        check_ray(ray)
    effort = Effort()
    ignored = Counter[str]()
    # A first pass finds any mistake in the input before anything is written.
    _report_mistakes(source, recordings(source, language, ignored), warn)
    past_work = EarlierWork(task.out, source, language)
    with closing(past_work), claimed(task.out, source, recipe, past_work.adopt):
        if total := sum(1 for _ in _unfinished(recordings(source, language), task.out)):
            work = partial(curate_recording, task)
            jobs = _unfinished(recordings(source, language), task.out)
            with ray_session(ray) if ray else nullcontext():
                done = map_on_ray(work, jobs, task.threads, worker_bytes(*bundles)) if ray else map(work, jobs)
                for recording_effort in tqdm(done, total=total, unit="recording", leave=False, disable=None):
                    effort.add(recording_effort)
        summary = gather(task.out, past_work.with_removed(), warn)
    return Result(summary, effort, bundles, ignored, past_work.replaced, past_work.outdated, past_work.left_out)


def _report_mistakes(source: Path, listed: Iterable[Recording], warn: Callable[[str], object]) -> None:
    has_usable_row = False
    for recording in listed:
        has_usable_row |= not recording.mistake
        if recording.mistake:
            warn(f"{source}, line {recording.row.line}: {recording.mistake}")
    if not has_usable_row:
        raise UserError(f"No line of {source} can be used.")


def _identity(bundle: Bundle) -> dict[str, str]:
    """Return a name and a digest that are the same for an archive and for the bundle that it was packed from."""
    recorded = bundle.manifest.as_json()
    return {"name": bundle.name, "digest": digest(recorded["source"], recorded["settings"], recorded["quantization"])}


def _unfinished(listed: Iterable[Recording], out: Path) -> Iterator[Recording]:
    for recording in listed:
        if recording.is_wanted and recording.stamp() and not Journal(out, recording.name).is_finished(recording):
            yield recording
