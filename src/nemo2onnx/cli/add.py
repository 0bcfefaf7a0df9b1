"""`nemo2onnx add`: write the `conf/` files for a checkpoint of the user's own."""

from pathlib import Path

from nemo2onnx.pipeline.checkpoints import add_checkpoint
from nemo2onnx.pipeline.conf.adding import CheckpointSource
from nemo2onnx.pipeline.guards.workspace_lock import owning_workspace
from nemo2onnx.pipeline.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, checkpoint: str, name: str | None, manifest: Path | None) -> None:
    source = CheckpointSource.parse(checkpoint, name)
    settings = add_checkpoint(workspace, source, manifest)
    for path in settings.files(workspace):
        print(f"Wrote {path.relative_to(workspace.root)}")
    print(f"Before you publish, check `licence` in {source.key}.yaml.")
    for key in list(settings.checkpoints)[1:]:
        print(f"Its CTC branch is built on request: nemo2onnx build {key}")
    print(f"Build this model alone with: nemo2onnx build {source.key}")
