"""Compose `conf/` into `params.yaml`, which `dvc repro` never does by itself. `nemo2onnx build` skips this stage."""

import os

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.settings import Params, VariantFile
from nemo2onnx.pipeline.conf.builds import ExtraBuilds, possible_builds
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.pipeline.conf.params import DERIVED_SECTIONS, RESET_ADVICE, read_params, read_values
from nemo2onnx.pipeline.configure import configure, refuse_without_builds, write_stamps
from nemo2onnx.pipeline.dvc.repair import drop_damaged_objects
from nemo2onnx.pipeline.dvc.strays import keep_all_strays
from nemo2onnx.pipeline.privacy import stage_items
from nemo2onnx.pipeline.workspace import Workspace


def run(workspace: Workspace) -> None:
    drop_damaged_objects(workspace)
    _update_params(workspace)
    keep_all_strays(workspace)


def _update_params(workspace: Workspace) -> None:
    # `dvc exp run -S` edits params.yaml, and that edit must be kept.
    if "DVC_EXP_NAME" in os.environ and read_values(workspace.params)[1]:
        params = read_params(workspace.params)
        _refuse_misnamed_archives(workspace, params)
        if params.stages != stage_items(params):
            raise UserError(
                "This experiment changes which outputs are private, and `dvc exp push` would not know. "
                f"Make that change in conf/. {RESET_ADVICE}"
            )
        write_stamps(workspace, params)
        return
    old_values = read_values(workspace.params)[0]
    old_dvc_yaml = (workspace.root / "dvc.yaml").read_bytes()
    params = configure(workspace, compose(workspace.conf, []))
    if old_values.get("overrides"):
        print(f"Back to conf/ as written, without the last build's overrides: {' '.join(old_values['overrides'])}")
    # DVC listed the stages before this one ran, so it must start again if that list has changed.
    if (workspace.root / "dvc.yaml").read_bytes() != old_dvc_yaml:
        raise UserError("dvc.yaml now matches the installed nemo2onnx. Run the same command again.")
    refuse_without_builds(params)
    new_values = params.model_dump(mode="json")
    if any(old_values.get(section) != new_values[section] for section in DERIVED_SECTIONS):
        raise UserError("The set of builds has changed, and params.yaml now says so. Run the same command again.")


def _refuse_misnamed_archives(workspace: Workspace, params: Params) -> None:
    """Refuse an experiment that would change an archive's name. `dvc exp run -S` does not update derived names."""
    conf = ExtraBuilds.read(workspace.params).added_to(compose(workspace.conf, params.overrides))
    variants = {key: VariantFile(**variant.model_dump(), precisions=()) for key, variant in params.variants.items()}
    builds = possible_builds(conf.model_copy(update={"checkpoints": params.checkpoints, "variants": variants}))
    for key, build in params.packages.items():
        if builds[key].archive != build.archive:
            raise UserError(
                f"This experiment would pack {builds[key].archive} under the name {build.archive}.\n"
                f"Try tiers with `nemo2onnx sweep`. {RESET_ADVICE}"
            )
