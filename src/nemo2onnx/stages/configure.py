"""Compose `conf/` into `params.yaml` and write the stamps. `dvc repro` never composes Hydra by itself."""

import json
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from nemo2onnx.config.builds import default_builds, possible_builds
from nemo2onnx.config.compose import compose
from nemo2onnx.config.params import conf_hash, conf_key, read_params, read_values, refuse_lost_edit, write_params
from nemo2onnx.config.settings import Conf, Params, Quantization, Variant
from nemo2onnx.config.stamps import STAGES, stamp
from nemo2onnx.errors import UserError
from nemo2onnx.files import write_text
from nemo2onnx.release.listing import refresh_listing
from nemo2onnx.speech.sources import BUILT_IN, foreign_rows, manifest_rows
from nemo2onnx.workspace import Workspace

# How `nemo2onnx build` hands its overrides to the configure stage of its own run.
OVERRIDES_VARIABLE = "NEMO2ONNX_OVERRIDES"


def run(workspace: Workspace) -> None:
    if "DVC_EXP_NAME" in os.environ and not read_values(workspace.params)[1]:  # `dvc exp run -S` edits the file
        _write_stamps(workspace, read_params(workspace.params))
        return
    overrides = json.loads(os.environ.get(OVERRIDES_VARIABLE, "[]"))
    before = read_values(workspace.params)[0]
    params = configure(workspace, compose(workspace.conf, overrides), overrides)
    if before.get("overrides") and not overrides:
        print(f"Back to conf/ as written, without the last build's overrides: {' '.join(before['overrides'])}")
    # DVC expanded the stages from the old file before this one ran.
    if _wiring(before) != _wiring(params.model_dump(mode="json")):
        raise UserError("The set of builds has changed, and params.yaml now says so. Run the same command again.")


def configure(
    workspace: Workspace,
    conf: Conf,
    overrides: Sequence[str] = (),
    request: Collection[str] = (),
    forget: Collection[str] = (),
    reset: bool = False,
) -> Params:
    """Builds once requested stay in the pipeline until they are forgotten."""
    before, intact = read_values(workspace.params) if workspace.params.exists() and not reset else ({}, True)
    requested = [key for key in (*(before.get("requested") or ()), *request) if key not in forget]
    params = _params(conf, overrides, requested, conf_hash(workspace.conf))
    if not intact:
        refuse_lost_edit(before, params)
    _write_stamps(workspace, params)
    write_params(workspace.params, params)
    refresh_listing(workspace, params)
    return params


def _params(conf: Conf, overrides: Sequence[str], requested: list[str], hashed: str) -> Params:
    possible, default = possible_builds(conf), default_builds(conf)
    builds = {key: build for key, build in possible.items() if key in default or key in requested}
    if not builds:
        raise UserError("conf/variant/ lists no build. Give a variant some `precisions`.")
    return Params(
        profile=conf.profile.name,
        overrides=tuple(overrides),
        requested=tuple(key for key in builds if key not in default),
        conf_hash=hashed,
        speech=conf.speech,
        calibration=conf.calibration,
        gates=conf.gates,
        checkpoints={build.checkpoint: conf.checkpoints[build.checkpoint] for build in builds.values()},
        variants={
            build.variant: Variant(**conf.variants[build.variant].model_dump(include=set(Variant.model_fields)))
            for build in builds.values()
        },
        quantizations={
            f"{build.checkpoint}-{build.precision}": Quantization(
                checkpoint=build.checkpoint, precision=build.precision
            )
            for build in builds.values()
            if build.precision != "fp32"
        },
        builds=builds,
    )


def _wiring(values: dict[str, object]) -> list[object]:
    """Every variant and checkpoint in use appears in a build."""
    return [values.get("builds"), values.get("quantizations")]


def _write_stamps(workspace: Workspace, params: Params) -> None:
    stamps = {stage: stamp(stage) for stage in STAGES}
    for key, checkpoint in params.checkpoints.items():
        paths = []
        if checkpoint.file:
            file = workspace.root / Path(checkpoint.file).expanduser()
            if not file.is_file():
                raise UserError(f"{conf_key(['checkpoints', key, 'file'])}: there is no file {file}.")
            paths = [file, *(file.with_name(card) for card in checkpoint.cards)]
        stamps[f"file-{key}"] = _file_states(paths)
        source = params.speech_of(key).source
        rows = [] if source in BUILT_IN else manifest_rows(source, workspace.root)
        stamps[f"manifest-{key}"] = "".join(f"{row}\n" for row in rows) + _file_states(row.path for row in rows)
        if checkpoint.languages and (unknown := set(checkpoint.languages) - {row.language for row in foreign_rows()}):
            raise UserError(f"{conf_key(['checkpoints', key, 'languages'])}: no clips are shipped in {min(unknown)}.")
    for name, text in stamps.items():
        write_text(workspace.artifact("stamps", name), text)


def _file_states(paths: Iterable[Path]) -> str:
    """Files outside the pipeline are watched by size and time. A rerun that gives the same bytes stops there."""
    return "".join(f"{path.name} {path.stat().st_size} {path.stat().st_mtime_ns}\n" for path in paths if path.is_file())
