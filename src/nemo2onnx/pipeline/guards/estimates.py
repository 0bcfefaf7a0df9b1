"""Refuse builds that the disk or the memory cannot hold, going by an estimate from the checkpoint's size."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import psutil

from nemo2onnx.core.errors import Unavailable
from nemo2onnx.core.memory import memory_limit
from nemo2onnx.core.settings import Params
from nemo2onnx.export.checkpoint.forms import locate, weight_files
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.standins import standin_file

IGNORE_VARIABLE = "NEMO2ONNX_IGNORE_ESTIMATES"
# These are multiples of the checkpoint's size, and fit an int8 build. A float build may still run out later.
DISK_FOR_A_CHECKPOINT = 3
DISK_FOR_A_BUILD = 0.4
MEMORY_FOR_A_CHECKPOINT = 1.5
# These are added for any checkpoint. With less memory than this, NeMo fails without naming a cause.
SPEECH_BYTES = 25e6
NEMO_BYTES = 650e6


def refuse_what_cannot_fit(workspace: Workspace, params: Params, builds: Iterable[str]) -> None:
    """Raise `Unavailable` if the machine is too small for those of `builds` that have no bundle yet."""
    new = [key for key in builds if not workspace.bundle(key).exists()]
    if not new or os.environ.get(IGNORE_VARIABLE) == "1":
        return
    disk, memory = estimate(workspace, params, new)
    # A build that was once asked for stays in the pipeline, where it would have every plain `build` refused too.
    is_extra = not {*params.requested, *params.swept}.isdisjoint(new)
    way_out = "drop builds with `nemo2onnx configure --forget PATTERN`" if is_extra else "ask for fewer builds"
    advice = f"Free some, or {way_out}. To try all the same, set {IGNORE_VARIABLE}=1."
    if memory > (limit := min(memory_limit(), psutil.virtual_memory().total + psutil.swap_memory().total)):
        raise Unavailable(f"Building needs about {_size(memory)} of memory, and can have {_size(limit)}.\n{advice}")
    if disk > (free := shutil.disk_usage(workspace.artifact()).free):
        raise Unavailable(f"Building needs about {_size(disk)} of disk, and {_size(free)} is free.\n{advice}")


def estimate(workspace: Workspace, params: Params, builds: list[str]) -> tuple[float, float]:
    """Return the bytes of disk and of memory that these builds take."""
    checkpoints = [params.builds[key].checkpoint for key in builds]
    sizes = {key: _checkpoint_bytes(workspace, params, key) for key in checkpoints}
    disk = sum(DISK_FOR_A_BUILD * sizes[key] for key in checkpoints)
    for key, size in sizes.items():
        if not workspace.nemo_file(key).exists():
            disk += SPEECH_BYTES + DISK_FOR_A_CHECKPOINT * size - _downloaded_bytes(workspace, params, key)
    return disk, NEMO_BYTES + MEMORY_FOR_A_CHECKPOINT * max(sizes.values())


def _checkpoint_bytes(workspace: Workspace, params: Params, key: str) -> float:
    """Return the checkpoint's size. Before its download, guess it from a name such as `-0.6b` or `-120m`."""
    checkpoint = params.checkpoints[key]
    if checkpoint.file:
        path = workspace.path(checkpoint.file)
        return _bytes_of(weight_files(locate(path))) if path.exists() else 0
    if checkpoint.kind == "standin":
        return _bytes_of([standin_file(str(checkpoint.standin))])
    parameters = re.search(r"-(\d+(?:\.\d+)?)([mb])\b", checkpoint.name.lower())
    guessed = 4 * float(parameters[1]) * {"m": 1e6, "b": 1e9}[parameters[2]] if parameters else 0
    return _bytes_of([workspace.nemo_file(key)]) or max(guessed, _downloaded_bytes(workspace, params, key))


def _downloaded_bytes(workspace: Workspace, params: Params, key: str) -> int:
    hub = params.checkpoints[key].hub
    return _bytes_of((workspace.downloads / hub.repo / hub.revision).rglob("*")) if hub else 0


def _bytes_of(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
