"""Turn the composed settings into `params.yaml` and the stamps, and bring the workspace's own files up to date."""

from collections.abc import Sequence

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import write_text
from nemo2onnx.core.settings import Conf, Params, Quantization, Variant
from nemo2onnx.pipeline import privacy
from nemo2onnx.pipeline.conf.builds import ExtraBuilds, default_builds, possible_builds
from nemo2onnx.pipeline.conf.params import conf_hash, conf_key, read_values, refuse_lost_edit, write_params
from nemo2onnx.pipeline.release_folder import refresh_listing
from nemo2onnx.pipeline.stamps.code import stamp
from nemo2onnx.pipeline.stamps.inputs import input_stamps
from nemo2onnx.pipeline.wiring import update_wiring
from nemo2onnx.pipeline.workspace import STAGES, Workspace
from nemo2onnx.speech.shipped import non_english_rows


def configure(
    workspace: Workspace,
    conf: Conf,
    overrides: Sequence[str] = (),
    extras: ExtraBuilds | None = None,
    reset: bool = False,
) -> Params:
    """Write `params.yaml` and the stamps from `conf`, and return the settings that were written.

    Builds that earlier commands asked for stay in the pipeline, unless `extras` is given to replace them.
    """
    params = planned_params(workspace, conf, overrides, extras, reset)
    predates_privacy = workspace.params.exists() and b"\nstages:" not in workspace.params.read_bytes()
    if predates_privacy and workspace.lock_file.exists():
        privacy.forget_outputs_of_unknown_origin(workspace)
    write_stamps(workspace, params)
    privacy.forget_private_outputs(workspace.lock_file, params)
    write_params(workspace.params, params)
    if updated := update_wiring(workspace):
        print(f"Brought up to date with the installed nemo2onnx: {', '.join(updated)}")
    privacy.prepare_private_remote(workspace, params)
    refresh_listing(workspace, params)
    return params


def planned_params(
    workspace: Workspace, conf: Conf, overrides: Sequence[str], extras: ExtraBuilds | None = None, reset: bool = False
) -> Params:
    """Return what `configure` would write as `params.yaml`, without writing anything."""
    keeps_previous = workspace.params.exists() and not reset
    previous, edited_sections = read_values(workspace.params) if keeps_previous else ({}, set[str]())
    params = _params(conf, overrides, extras or ExtraBuilds.of(previous), conf_hash(workspace.conf))
    if overrides:  # Remember a requested build even if an override leaves it out or makes it a default.
        requested = dict.fromkeys([*params.requested, *(previous.get("requested") or ())])
        params = params.model_copy(update={"requested": tuple(sorted(requested))})
    refuse_lost_edit(previous, edited_sections, params)
    return params


def stamps_of(workspace: Workspace, params: Params, read_only: bool = False) -> dict[str, str]:
    """Return the text of each file in `artifacts/stamps/`, by its name."""
    for key, checkpoint in params.checkpoints.items():
        if checkpoint.kind == "real" or not checkpoint.languages:
            continue
        if unknown := set(checkpoint.languages) - {row.language for row in non_english_rows()}:
            raise UserError(f"{conf_key(['checkpoints', key, 'languages'])}: no clips are shipped in {min(unknown)}.")
    return {stage: stamp(stage) for stage in STAGES} | input_stamps(workspace, params, read_only)


def refuse_without_builds(params: Params) -> None:
    if not params.builds:
        raise UserError("This workspace has nothing to build. Add a model with `nemo2onnx add`, or name a build.")


def _params(conf: Conf, overrides: Sequence[str], extras: ExtraBuilds, conf_digest: str) -> Params:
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
        conf_hash=conf_digest,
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
    return params.model_copy(update={"stages": privacy.stage_items(params)})


def write_stamps(workspace: Workspace, params: Params) -> None:
    for name, text in stamps_of(workspace, params).items():
        write_text(workspace.stamp(name), text)
