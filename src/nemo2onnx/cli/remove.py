"""`nemo2onnx remove`: take checkpoints and their variants out of the pipeline."""

import itertools
import os
import shutil
from pathlib import Path

from nemo2onnx.config.adding import CTC_TIER
from nemo2onnx.config.compose import compose
from nemo2onnx.config.params import read_params
from nemo2onnx.errors import UserError
from nemo2onnx.files import link_or_copy
from nemo2onnx.guard.lock import owning_workspace
from nemo2onnx.stages.configure import configure
from nemo2onnx.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, checkpoints: list[str]) -> None:
    conf = compose(workspace.conf, [])
    keys = {checkpoint.name: key for key, checkpoint in conf.checkpoints.items()} | {k: k for k in conf.checkpoints}
    if unknown := [name for name in checkpoints if name not in keys]:
        raise UserError(
            f"There is no checkpoint {unknown[0]}. This workspace has: {', '.join(conf.checkpoints) or 'none'}"
        )
    removed = {keys[name] for name in checkpoints}
    branches = {f"{key}-{CTC_TIER}" for key in removed}  # `add` writes one beside a hybrid
    removed |= {key for key, checkpoint in conf.checkpoints.items() if checkpoint.ctc_branch and key in branches}
    files = [workspace.conf / "checkpoint" / f"{key}.yaml" for key in sorted(removed)]
    variants = {key: variant for key, variant in conf.variants.items() if variant.checkpoint in removed}
    files += [workspace.conf / "variant" / f"{key}.yaml" for key in variants]

    # They may hold the user's edits, so they are moved and not deleted. So are the archives.
    folders = (workspace.artifact("removed", str(number)) for number in itertools.count(1))
    kept = next(itertools.filterfalse(Path.exists, folders))
    moves = {path: kept / path.relative_to(workspace.root) for path in files}
    for build in read_params(workspace.params).packages.values():
        if build.checkpoint in removed and (archive := workspace.archive(build.archive)).is_file():
            moves[archive] = kept / archive.name
    try:
        for path, destination in moves.items():
            destination.parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(path, destination)  # moving a link into DVC's cache would keep nothing for long
            path.unlink()
        params = configure(workspace, compose(workspace.conf, []))
    except BaseException:
        for path, destination in moves.items():
            if not path.exists():
                shutil.move(destination, path)
        raise
    print(f"Removed {', '.join(sorted(removed))}, with {len(variants)} variants. {len(params.builds)} builds remain.")
    print(f"Their settings and archives are kept in {os.path.relpath(kept)}.")
