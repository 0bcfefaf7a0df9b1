"""`nemo2onnx pull`: fetch finished archives from the DVC remote, without the files that they were made from."""

import os

from nemo2onnx.pipeline.building import pull_archives
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.guards.workspace_lock import owning_workspace
from nemo2onnx.pipeline.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, patterns: list[str]) -> None:
    # Read params.yaml and not conf/, so that a later edit or upgrade does not change what is pulled.
    archives, error = pull_archives(workspace, read_params(workspace.params), patterns)
    for archive in archives:
        print(os.path.relpath(archive))
    if error:
        raise error
