"""The disk space and memory that the stages of a build need, scaled from a 0.6B checkpoint's."""

import re
from dataclasses import dataclass
from pathlib import Path

from nemo2onnx.checkpoint.forms import weight_files
from nemo2onnx.config.settings import Params
from nemo2onnx.workspace import PACKAGE, Workspace

# As shares of the checkpoint's size. docs/speed.md has the measurements.
WEIGHTS = {"fp32": 1.0, "fp16": 0.5, "int8": 0.25, "int4": 0.16}
TWIN_MEMORY, CONVERT_MEMORY, REFERENCE_MEMORY = 1.3, 0.12, 1.6
CALIBRATE_MEMORY = {"fp16": 2.2, "int8": 1.55, "int4": 1.55}
PARITY_MEMORY = {"fp32": 1.6, "fp16": 3.3, "int8": 1.25, "int4": 1.25}
# Whatever the checkpoint. With less, these libraries fail while loading, in ways that name no cause.
NEMO_BYTES, RUNTIME_BYTES = 650e6, 200e6
COMPRESSED = 0.85  # an archive, as a share of its weights
SHIPPED_SPEECH_BYTES, OTHER_SPEECH_BYTES, REFERENCE_BYTES = 22e6, 65e6, 8e6


@dataclass(frozen=True)
class Need:
    output: Path
    kept: float = 0
    scratch: float = 0
    memory: float = 0


def build_needs(workspace: Workspace, params: Params, key: str) -> dict[str, Need]:
    """By DVC's name of each stage that leads to the build's archive."""
    build, artifact = params.builds[key], workspace.artifact
    checkpoint, precision, variant = build.checkpoint, build.precision, build.variant
    size, settings = checkpoint_bytes(workspace, params, checkpoint), params.checkpoints[checkpoint]
    weights, stored = size * WEIGHTS[precision], f"{checkpoint}-{precision}"
    is_generated = settings.kind == "twin" and not settings.file
    is_shipped = params.speech_of(checkpoint).source == "shipped"
    # A cached tier's gates also run the float buffered model.
    gated = max(PARITY_MEMORY[precision], PARITY_MEMORY["fp32"] * (params.variants[variant].mode == "cached"))
    # A download in the Transformers format is kept beside the .nemo that is made of it.
    download = _download(workspace, params, checkpoint)
    repacked = size if settings.ctc_branch or (download and download.suffix != ".nemo") else 0
    needs = {
        f"download@{checkpoint}": Need(
            workspace.nemo_file(checkpoint),
            kept=max(0, size - _downloaded_bytes(workspace, params, checkpoint)) + repacked,
            scratch=repacked,
            memory=size * TWIN_MEMORY * is_generated,
        ),
        f"speech@{checkpoint}": Need(
            artifact("speech", checkpoint, "gates"), kept=SHIPPED_SPEECH_BYTES if is_shipped else OTHER_SPEECH_BYTES
        ),
        f"convert@{checkpoint}": Need(workspace.weights(checkpoint, "fp32"), size, size, size * CONVERT_MEMORY),
        f"reference@{variant}": Need(
            artifact("reference", variant), REFERENCE_BYTES, size, max(NEMO_BYTES, size * REFERENCE_MEMORY)
        ),
        # An fp32 bundle links to the converted weights.
        f"metadata@{key}": Need(artifact("bundles", key), kept=0 if precision == "fp32" else weights),
        f"parity@{key}": Need(
            workspace.parity(key),
            scratch=weights * (precision == "fp16"),
            memory=max(RUNTIME_BYTES, size * gated),
        ),
        f"package@{key}": Need(workspace.archive(build.archive), kept=weights * COMPRESSED),
    }
    if precision != "fp32":
        needs[f"calibrate@{stored}"] = Need(
            artifact("plans", stored), scratch=weights, memory=max(RUNTIME_BYTES, size * CALIBRATE_MEMORY[precision])
        )
        needs[f"quantize@{stored}"] = Need(workspace.weights(checkpoint, precision), kept=weights)
    return needs


def checkpoint_bytes(workspace: Workspace, params: Params, key: str) -> float:
    """Until there is a file, four bytes for each parameter that the name promises, as in `-0.6b` or `-120m`."""
    checkpoint, files = params.checkpoints[key], [workspace.nemo_file(key)]
    if checkpoint.file:
        local = workspace.path(checkpoint.file)
        if local.is_dir():
            return sum(file.stat().st_size for file in weight_files(local) if file.is_file())
        files.insert(0, local)
    elif checkpoint.kind == "standin":
        files.append(PACKAGE / f"standins/data/{checkpoint.standin}.nemo")
    elif download := _download(workspace, params, key):
        files.append(download)
    if file := next(filter(Path.is_file, files), None):
        return file.stat().st_size
    count = re.search(r"-(\d+(?:\.\d+)?)([mb])\b", checkpoint.name.lower())
    return 4 * float(count[1]) * {"m": 1e6, "b": 1e9}[count[2]] if count else 0


def _download(workspace: Workspace, params: Params, key: str) -> Path | None:
    checkpoint = params.checkpoints[key]
    if checkpoint.kind != "real" or checkpoint.file or not (hub := checkpoint.hub):
        return None
    return workspace.artifact("downloads", hub.repo, hub.revision, hub.filename)


def _downloaded_bytes(workspace: Workspace, params: Params, key: str) -> int:
    download = _download(workspace, params, key)
    files = [download, download.with_name(f"{download.name}.part")] if download else []
    return sum(file.stat().st_size for file in files if file.is_file())
