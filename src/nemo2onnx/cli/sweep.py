"""`nemo2onnx sweep`: build and evaluate many tiers and precisions of one checkpoint, without editing a file."""

import itertools
from typing import Any

from pydantic import ValidationError

from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.checkpoint.contexts import check_geometry
from nemo2onnx.cli.pipeline import make, open_pipeline, reproduce
from nemo2onnx.config.builds import Extras
from nemo2onnx.config.compose import compose, without_absolute_paths
from nemo2onnx.config.settings import Conf, VariantFile
from nemo2onnx.errors import UserError
from nemo2onnx.files import read_json
from nemo2onnx.geometry import Geometry
from nemo2onnx.guard.lock import owning_workspace
from nemo2onnx.stages.configure import configure
from nemo2onnx.workspace import Workspace

MOST_BUILDS = 200


@owning_workspace
def run(
    workspace: Workspace,
    checkpoint: str,
    overrides: list[str],
    left: list[int],
    chunk: list[int],
    right: list[int],
    precision: list[str],
    pack: bool,
) -> None:
    overrides = without_absolute_paths(overrides, workspace)
    conf, extras = compose(workspace.conf, overrides), Extras.read(workspace.params)
    if checkpoint not in conf.checkpoints:
        raise UserError(f"There is no checkpoint {checkpoint}. Choose from: {', '.join(conf.checkpoints)}")
    own = {key: v for key, v in conf.variants.items() if v.checkpoint == checkpoint}
    usual = {key: variant for key, variant in own.items() if variant.precisions} or own
    variants = tiers(own, left, chunk, right) if left or chunk or right else usual
    keys = [f"{key}-{name}" for key in variants for name in dict.fromkeys(precision)]
    if len(keys) > MOST_BUILDS:
        raise UserError(f"That is {len(keys)} builds; a sweep takes at most {MOST_BUILDS}.")
    swept = {key: variant for key, variant in variants.items() if key not in own}
    if swept:
        _check(workspace, conf, overrides, next(iter(own)), swept)
    extras.swept_variants |= swept
    (extras.requested if pack else extras.swept).update(keys)
    make(workspace, configure(workspace, conf, overrides, extras), keys, pack)


def tiers(own: dict[str, VariantFile], left: list[int], chunk: list[int], right: list[int]) -> dict[str, VariantFile]:
    """Each combination, as the variant in `conf/` that has it already, or else as a new one named by its context."""
    base = next((v for v in own.values() if v.mode in ("buffered", "cache-aware")), None)
    if base is None:
        raise UserError("This checkpoint has no streaming tier to vary. Sweep its precisions alone.")
    if right and base.mode != "buffered":
        raise UserError("A cache-aware model looks ahead only within its chunk: give --chunk, not --right.")
    usual, found = base.geometry, {}
    for sizes in itertools.product(left or [usual.left], chunk or [usual.chunk], right or [usual.right]):
        context = Geometry(base.mode, *sizes).context
        label = "-".join(map(str, context))
        changes: dict[str, Any] = {"context": context, "suffix": label, "precisions": (), "also_in_demo": ()}
        if known := [key for key, variant in own.items() if (variant.mode, variant.context) == (base.mode, context)]:
            found[known[0]] = own[known[0]]
            continue
        try:
            found[f"{base.checkpoint}-{label}"] = VariantFile(
                **base.model_dump(exclude={"allow_untrained_context"}) | changes
            )
        except ValidationError as error:
            raise UserError(f"{list(context)}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from error
    return found


def _check(workspace: Workspace, conf: Conf, overrides: list[str], variant: str, swept: dict[str, VariantFile]) -> None:
    """Before the tiers join the pipeline, so that one that the checkpoint refuses does not stay there."""
    before, with_checkpoint = Extras.read(workspace.params), Extras.read(workspace.params)
    with_checkpoint.swept.add(f"{variant}-fp32")  # it may be one that is built only on request
    checkpoint = conf.variants[variant].checkpoint
    try:
        with open_pipeline(workspace, configure(workspace, conf, overrides, with_checkpoint)) as repo:
            if not reproduce(repo, [f"check@{checkpoint}"]):
                raise SystemExit(1)
    finally:
        configure(workspace, conf, overrides, before)
    model = Architecture(**read_json(workspace.artifact("architectures", checkpoint, "architecture.json")))
    for tier in swept.values():
        check_geometry(model, tier.geometry, allow_untrained=False)
