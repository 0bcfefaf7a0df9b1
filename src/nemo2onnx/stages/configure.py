"""Compose `conf/` into `params.yaml` and write the stamps. `dvc repro` never composes Hydra by itself."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from nemo2onnx.config.builds import Extras, default_builds, possible_builds
from nemo2onnx.config.compose import compose
from nemo2onnx.config.params import (
    DERIVED,
    conf_hash,
    conf_key,
    read_params,
    read_values,
    refuse_lost_edit,
    write_params,
)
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
    if "DVC_EXP_NAME" in os.environ and read_values(workspace.params)[1]:  # `dvc exp run -S` edits the file
        _write_stamps(workspace, read_params(workspace.params))
        return
    overrides = json.loads(os.environ.get(OVERRIDES_VARIABLE, "[]"))
    before = read_values(workspace.params)[0]
    params = configure(workspace, compose(workspace.conf, overrides), overrides)
    refresh_listing(workspace, params)
    if before.get("overrides") and not overrides:
        print(f"Back to conf/ as written, without the last build's overrides: {' '.join(before['overrides'])}")
    # DVC expanded the stages from the old file before this one ran.
    after = params.model_dump(mode="json")
    if any(before.get(section) != after[section] for section in DERIVED):
        raise UserError("The set of builds has changed, and params.yaml now says so. Run the same command again.")


def configure(
    workspace: Workspace, conf: Conf, overrides: Sequence[str] = (), extras: Extras | None = None, reset: bool = False
) -> Params:
    """Builds once requested or swept stay in the pipeline, unless `extras` says otherwise."""
    before, edited = read_values(workspace.params) if workspace.params.exists() and not reset else ({}, set[str]())
    params = _params(conf, overrides, extras or Extras.of(before), conf_hash(workspace.conf))
    refuse_lost_edit(before, edited, params)
    _write_stamps(workspace, params)
    write_params(workspace.params, params)
    return params


def _params(conf: Conf, overrides: Sequence[str], extras: Extras, hashed: str) -> Params:
    conf = extras.added_to(conf)
    packed = {*default_builds(conf), *extras.requested}
    builds = {key: build for key, build in possible_builds(conf).items() if key in packed or key in extras.swept}
    if not builds:
        raise UserError("conf/variant/ lists no build. Give a variant some `precisions`.")
    variants = {build.variant: conf.variants[build.variant] for build in builds.values()}
    return Params(
        profile=conf.profile.name,
        overrides=tuple(overrides),
        requested=tuple(key for key in builds if key in extras.requested and key not in default_builds(conf)),
        swept=tuple(key for key in builds if key not in packed),
        swept_variants={key: variant for key, variant in variants.items() if key in extras.swept_variants},
        conf_hash=hashed,
        speech=conf.speech,
        calibration=conf.calibration,
        gates=conf.gates,
        checkpoints={build.checkpoint: conf.checkpoints[build.checkpoint] for build in builds.values()},
        variants={key: Variant(**v.model_dump(include=set(Variant.model_fields))) for key, v in variants.items()},
        quantizations={
            f"{b.checkpoint}-{b.precision}": Quantization(checkpoint=b.checkpoint, precision=b.precision)
            for b in builds.values()
            if b.precision != "fp32"
        },
        builds=builds,
        packages={key: build for key, build in builds.items() if key in packed},
    )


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
        write_text(workspace.artifact("stamps", name), text or "none\n")  # DVC warns of empty files


def _file_states(paths: Iterable[Path]) -> str:
    """Files outside the pipeline are watched by size and time. A rerun that gives the same bytes stops there."""
    return "".join(f"{path.name} {path.stat().st_size} {path.stat().st_mtime_ns}\n" for path in paths if path.is_file())
