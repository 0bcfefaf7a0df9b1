"""`nemo2onnx add`: write the `conf/` files for a checkpoint of the user's own."""

from pathlib import Path

from nemo2onnx.config.adding import Source, settings_for
from nemo2onnx.config.compose import compose
from nemo2onnx.errors import UserError
from nemo2onnx.files import write_text
from nemo2onnx.guard.lock import owning_workspace
from nemo2onnx.stages.configure import configure
from nemo2onnx.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, checkpoint: str, name: str | None, manifest: Path | None) -> None:
    source = Source.parse(checkpoint, name)
    _refuse_existing(workspace, [workspace.conf / "checkpoint" / f"{source.key}.yaml"])
    for other, known in compose(workspace.conf, []).checkpoints.items():
        if known.name == source.name:
            raise UserError(
                f"conf/checkpoint/{other}.yaml is {source.name} already. Build that with `nemo2onnx build {other}` "
                "(set its `file` to use a local copy), or give this one another --name."
            )
    settings = settings_for(source, manifest, workspace)
    files = settings.files(workspace)
    _write_all_or_none(workspace, files)
    for path in files:
        print(f"Wrote {path.relative_to(workspace.root)}")
    print(f"Before you publish, check `licence` in {source.key}.yaml.")
    for key in list(settings.checkpoints)[1:]:
        print(f"Its CTC branch is built on request: nemo2onnx build {key}")
    print(f"Build this model alone with: nemo2onnx build {source.key}")


def _write_all_or_none(workspace: Workspace, files: dict[Path, str]) -> None:
    _refuse_existing(workspace, list(files))
    try:
        for path, text in files.items():
            write_text(path, text)
        configure(workspace, compose(workspace.conf, []))
    except BaseException:
        for path in files:
            path.unlink(missing_ok=True)
        raise


def _refuse_existing(workspace: Workspace, paths: list[Path]) -> None:
    for path in paths:
        if path.exists():
            raise UserError(
                f"{path.relative_to(workspace.root)} exists already. Choose another --name. "
                "A newer checkpoint saved over the old one needs no adding: the next build picks it up."
            )
