"""Compose `conf/` into `params.yaml` and write the stamps. `dvc repro` never composes Hydra by itself."""

import json
import os
from collections.abc import Sequence

from nemo2onnx.config.builds import Extras, default_builds, possible_builds
from nemo2onnx.config.compose import compose
from nemo2onnx.config.params import (
    DERIVED,
    RESET,
    conf_hash,
    conf_key,
    read_params,
    read_values,
    refuse_lost_edit,
    write_params,
)
from nemo2onnx.config.settings import Conf, Params, Quantization, Variant, VariantFile
from nemo2onnx.config.sources import source_stamps
from nemo2onnx.config.stamps import STAGES, stamp
from nemo2onnx.config.template import update_wiring
from nemo2onnx.errors import UserError
from nemo2onnx.files import write_text
from nemo2onnx.release.listing import refresh_listing
from nemo2onnx.sharing.privacy import (
    forget_outputs_of_unknown_origin,
    forget_private_outputs,
    prepare_home,
    stage_items,
)
from nemo2onnx.speech.sources import foreign_rows
from nemo2onnx.workspace import Workspace

# How `nemo2onnx build` hands its overrides to the configure stage of its own run.
OVERRIDES_VARIABLE = "NEMO2ONNX_OVERRIDES"


def run(workspace: Workspace) -> None:
    if "DVC_EXP_NAME" in os.environ and read_values(workspace.params)[1]:  # `dvc exp run -S` edits the file
        params = read_params(workspace.params)
        _refuse_misnamed_archives(workspace, params)
        if params.stages != stage_items(params):
            raise UserError(
                "This experiment changes which outputs are private, and `dvc exp push` would not know. "
                f"Make that change in conf/. {RESET}"
            )
        _write_stamps(workspace, params)
        return
    overrides = json.loads(os.environ.get(OVERRIDES_VARIABLE, "[]"))
    before, wiring = read_values(workspace.params)[0], (workspace.root / "dvc.yaml").read_bytes()
    params = configure(workspace, compose(workspace.conf, overrides), overrides)
    if before.get("overrides") and not overrides:
        print(f"Back to conf/ as written, without the last build's overrides: {' '.join(before['overrides'])}")
    # DVC expanded the stages from the old files before this one ran.
    if (workspace.root / "dvc.yaml").read_bytes() != wiring:
        raise UserError("dvc.yaml now matches the installed nemo2onnx. Run the same command again.")
    refuse_without_builds(params)
    after = params.model_dump(mode="json")
    if any(before.get(section) != after[section] for section in DERIVED):
        raise UserError("The set of builds has changed, and params.yaml now says so. Run the same command again.")


def configure(
    workspace: Workspace, conf: Conf, overrides: Sequence[str] = (), extras: Extras | None = None, reset: bool = False
) -> Params:
    """Builds once requested or swept stay in the pipeline, unless `extras` says otherwise."""
    params = planned(workspace, conf, overrides, extras, reset)
    is_from_0_2 = workspace.params.exists() and b"\nstages:" not in workspace.params.read_bytes()
    if is_from_0_2 and (workspace.root / "dvc.lock").exists():
        forget_outputs_of_unknown_origin(workspace)
    _write_stamps(workspace, params)
    forget_private_outputs(workspace.root / "dvc.lock", params)
    write_params(workspace.params, params)
    if updated := update_wiring(workspace):
        print(f"Brought up to date with the installed nemo2onnx: {', '.join(updated)}")
    prepare_home(workspace, params)
    refresh_listing(workspace, params)
    return params


def planned(
    workspace: Workspace, conf: Conf, overrides: Sequence[str] = (), extras: Extras | None = None, reset: bool = False
) -> Params:
    """What `configure` would write as `params.yaml`."""
    before, edited = read_values(workspace.params) if workspace.params.exists() and not reset else ({}, set[str]())
    params = _params(conf, overrides, extras or Extras.of(before), conf_hash(workspace.conf))
    if overrides:  # one that leaves a build out, or makes it a default, must not make the pipeline forget it
        requested = dict.fromkeys([*params.requested, *(before.get("requested") or ())])
        params = params.model_copy(update={"requested": tuple(sorted(requested))})
    refuse_lost_edit(before, edited, params)
    return params


def stamps_of(workspace: Workspace, params: Params, read_only: bool = False) -> dict[str, str]:
    """The text of each file in `artifacts/stamps/`."""
    for key, checkpoint in params.checkpoints.items():
        if checkpoint.kind == "real" or not checkpoint.languages:
            continue
        if unknown := set(checkpoint.languages) - {row.language for row in foreign_rows()}:
            raise UserError(f"{conf_key(['checkpoints', key, 'languages'])}: no clips are shipped in {min(unknown)}.")
    return {stage: stamp(stage) for stage in STAGES} | source_stamps(workspace, params, read_only)


def refuse_without_builds(params: Params) -> None:
    if not params.builds:
        raise UserError("This workspace has nothing to build. Add a model with `nemo2onnx add`, or name a build.")


def _params(conf: Conf, overrides: Sequence[str], extras: Extras, hashed: str) -> Params:
    conf = extras.added_to(conf)
    packed = {*default_builds(conf), *extras.requested}
    builds = {key: build for key, build in possible_builds(conf).items() if key in packed or key in extras.swept}
    variants = {build.variant: conf.variants[build.variant] for build in builds.values()}
    params = Params(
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
        share=conf.share,
    )
    return params.model_copy(update={"stages": stage_items(params)})


def _write_stamps(workspace: Workspace, params: Params) -> None:
    for name, text in stamps_of(workspace, params).items():
        write_text(workspace.artifact("stamps", name), text)


def _refuse_misnamed_archives(workspace: Workspace, params: Params) -> None:
    """`-S` changes a value, and not the names that were derived from it."""
    conf = Extras.read(workspace.params).added_to(compose(workspace.conf, params.overrides))
    variants = {key: VariantFile(**variant.model_dump(), precisions=()) for key, variant in params.variants.items()}
    builds = possible_builds(conf.model_copy(update={"checkpoints": params.checkpoints, "variants": variants}))
    for key, build in params.packages.items():
        if builds[key].archive != build.archive:
            raise UserError(
                f"This experiment would pack {builds[key].archive} under the name {build.archive}.\n"
                f"Try tiers with `nemo2onnx sweep`. {RESET}"
            )
