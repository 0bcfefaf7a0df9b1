"""Add a checkpoint and its variants to a workspace, or remove them. A failure leaves `conf/` as it was."""

import itertools
import shutil
from pathlib import Path

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import link_or_copy, write_text
from nemo2onnx.pipeline.conf.adding import CTC_TIER, CheckpointSource, ConfFiles, conf_files_for
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.configure import configure
from nemo2onnx.pipeline.workspace import Workspace


def add_checkpoint(workspace: Workspace, source: CheckpointSource, manifest: Path | None) -> ConfFiles:
    """Write the files in `conf/` for `source`, and return their values."""
    _refuse_existing(workspace, [workspace.conf / "checkpoint" / f"{source.key}.yaml"])
    for other, known in compose(workspace.conf, []).checkpoints.items():
        if known.name == source.name:
            raise UserError(
                f"conf/checkpoint/{other}.yaml is {source.name} already. Build that with `nemo2onnx build {other}` "
                "(set its `file` to use a local copy), or give this one another --name."
            )
    settings = conf_files_for(source, manifest, workspace)
    files = settings.files(workspace)
    _refuse_existing(workspace, list(files))
    try:
        for path, text in files.items():
            write_text(path, text)
        configure(workspace, compose(workspace.conf, []))
    except BaseException:
        for path in files:
            path.unlink(missing_ok=True)
        raise
    return settings


def remove_checkpoints(workspace: Workspace, checkpoints: list[str]) -> tuple[set[str], list[str], Path]:
    """Move these checkpoints' settings and archives to a new folder under `artifacts/removed/`.

    Return the keys of the removed checkpoints, the keys of their variants, and that folder.
    """
    conf = compose(workspace.conf, [])
    keys = {checkpoint.name: key for key, checkpoint in conf.checkpoints.items()} | {k: k for k in conf.checkpoints}
    if unknown := [name for name in checkpoints if name not in keys]:
        raise UserError(
            f"There is no checkpoint {unknown[0]}. This workspace has: {', '.join(conf.checkpoints) or 'none'}"
        )
    removed = {keys[name] for name in checkpoints}
    branches = {f"{key}-{CTC_TIER}" for key in removed}  # `add` gives a hybrid's CTC branch its own checkpoint.
    removed |= {key for key, checkpoint in conf.checkpoints.items() if checkpoint.ctc_branch and key in branches}
    files = [workspace.conf / "checkpoint" / f"{key}.yaml" for key in sorted(removed)]
    variants = {key: variant for key, variant in conf.variants.items() if variant.checkpoint in removed}
    files += [workspace.conf / "variant" / f"{key}.yaml" for key in variants]

    # The settings may hold the user's edits, so they and the archives are moved and not deleted.
    folders = (workspace.artifact("removed", str(number)) for number in itertools.count(1))
    kept = next(itertools.filterfalse(Path.exists, folders))
    moves = {path: kept / path.relative_to(workspace.root) for path in files}
    for build in read_params(workspace.params).packages.values():
        if build.checkpoint in removed and (archive := workspace.archive(build.archive)).is_file():
            moves[archive] = kept / archive.name
    try:
        for path, destination in moves.items():
            destination.parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(path, destination)  # A plain move could leave only a symlink into DVC's cache.
            path.unlink()
        configure(workspace, compose(workspace.conf, []))
    except BaseException:
        for path, destination in moves.items():
            if not path.exists():
                shutil.move(destination, path)
        raise
    return removed, list(variants), kept


def _refuse_existing(workspace: Workspace, paths: list[Path]) -> None:
    for path in paths:
        if path.exists():
            raise UserError(
                f"{path.relative_to(workspace.root)} exists already. Choose another --name. "
                "A newer checkpoint saved over the old one needs no adding: the next build picks it up."
            )
