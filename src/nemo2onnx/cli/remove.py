"""`nemo2onnx remove`: take checkpoints and their variants out of the pipeline."""

import os

from nemo2onnx.pipeline.checkpoints import remove_checkpoints
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.guards.workspace_lock import owning_workspace
from nemo2onnx.pipeline.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, checkpoints: list[str]) -> None:
    removed, variants, kept = remove_checkpoints(workspace, checkpoints)
    params = read_params(workspace.params)
    print(f"Removed {', '.join(sorted(removed))}, with {len(variants)} variants. {len(params.builds)} builds remain.")
    print(f"Their settings and archives are kept in {os.path.relpath(kept)}.")
