"""`nemo2onnx sweep`: build and evaluate many tiers and precisions of one checkpoint, without editing a file."""

from nemo2onnx.cli.table import print_outcome
from nemo2onnx.pipeline.building import run_builds
from nemo2onnx.pipeline.guards.workspace_lock import owning_workspace
from nemo2onnx.pipeline.sweep import add_sweep
from nemo2onnx.pipeline.workspace import Workspace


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
    params, keys = add_sweep(workspace, checkpoint, overrides, (left, chunk, right), precision, pack)
    print_outcome(workspace, params, run_builds(workspace, params, keys, pack), pack)
