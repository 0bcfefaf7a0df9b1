"""Add many tiers and precisions of one checkpoint to the pipeline, without a file in `conf/` for each."""

import itertools
from typing import Any

from pydantic import ValidationError

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.core.settings import Conf, Params, VariantFile
from nemo2onnx.export.checkpoint.contexts import check_geometry
from nemo2onnx.pipeline.conf.builds import ExtraBuilds
from nemo2onnx.pipeline.conf.compose import compose, without_absolute_paths
from nemo2onnx.pipeline.configure import configure
from nemo2onnx.pipeline.dvc.repository import open_to_build
from nemo2onnx.pipeline.dvc.reproduce import reproduce
from nemo2onnx.pipeline.workspace import Workspace

MAX_BUILDS = 200
# The frames to try for the left part, the chunk and the right part. An empty list keeps the usual size.
type Sizes = tuple[list[int], list[int], list[int]]


def add_sweep(
    workspace: Workspace, checkpoint: str, overrides: list[str], sizes: Sizes, precisions: list[str], pack: bool
) -> tuple[Params, list[str]]:
    """Add a build for each combination of sizes and precisions to the pipeline. Return its settings and their keys."""
    overrides = without_absolute_paths(overrides, workspace)
    conf = compose(workspace.conf, overrides)
    extras = ExtraBuilds.read(workspace.params)
    if checkpoint not in conf.checkpoints:
        raise UserError(f"There is no checkpoint {checkpoint}. Choose from: {', '.join(conf.checkpoints)}")
    configured = {key: v for key, v in conf.variants.items() if v.checkpoint == checkpoint}
    default_variants = {key: variant for key, variant in configured.items() if variant.precisions} or configured
    variants = tiers(configured, *sizes) if any(sizes) else default_variants
    keys = [f"{key}-{name}" for key in variants for name in dict.fromkeys(precisions)]
    if len(keys) > MAX_BUILDS:
        raise UserError(f"That is {len(keys)} builds; a sweep takes at most {MAX_BUILDS}.")
    swept = {key: variant for key, variant in variants.items() if key not in configured}
    if swept:
        _refuse_unsupported_tiers(workspace, conf, overrides, next(iter(configured)), swept)
    extras.swept_variants |= swept
    (extras.requested if pack else extras.swept).update(keys)
    return configure(workspace, conf, overrides, extras), keys


def tiers(
    configured: dict[str, VariantFile], left: list[int], chunk: list[int], right: list[int]
) -> dict[str, VariantFile]:
    """Return a variant for each combination of sizes: the one in `conf/`, or else a new one named by its context."""
    base = next((v for v in configured.values() if v.mode in ("buffered", "cache-aware")), None)
    if base is None:
        raise UserError("This checkpoint has no streaming tier to vary. Sweep its precisions alone.")
    if right and base.mode != "buffered":
        raise UserError("A cache-aware model looks ahead only within its chunk: give --chunk, not --right.")
    usual = base.geometry
    found = {}
    for sizes in itertools.product(left or [usual.left], chunk or [usual.chunk], right or [usual.right]):
        context = Geometry(base.mode, *sizes).context
        label = "-".join(map(str, context))
        changes: dict[str, Any] = {"context": context, "suffix": label, "precisions": (), "also_in_demo": ()}
        known = (key for key, variant in configured.items() if (variant.mode, variant.context) == (base.mode, context))
        if key := next(known, None):
            found[key] = configured[key]
            continue
        settings = base.model_dump(exclude={"allow_untrained_context"}) | changes
        try:
            found[f"{base.checkpoint}-{label}"] = VariantFile(**settings)
        except ValidationError as error:
            raise UserError(f"{list(context)}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from error
    return found


def _refuse_unsupported_tiers(
    workspace: Workspace, conf: Conf, overrides: list[str], variant: str, swept: dict[str, VariantFile]
) -> None:
    """Check the new tiers against the checkpoint before they join the pipeline, where a bad one would stay."""
    original_extras = ExtraBuilds.read(workspace.params)
    with_checkpoint = ExtraBuilds.read(workspace.params)
    with_checkpoint.swept.add(f"{variant}-fp32")  # A checkpoint has no stages until one of its builds is listed.
    checkpoint = conf.variants[variant].checkpoint
    try:
        params = configure(workspace, conf, overrides, with_checkpoint)
        with open_to_build(workspace) as repo:
            if f"check@{checkpoint}" not in reproduce(workspace, repo, params, [f"check@{checkpoint}"]):
                raise SystemExit(1)
    finally:
        configure(workspace, conf, overrides, original_extras)
    model = Architecture(**read_json(workspace.architecture(checkpoint)))
    for tier in swept.values():
        check_geometry(model, tier.geometry, allow_untrained=False)
