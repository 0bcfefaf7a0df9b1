"""`nemo2onnx list`: show each build and its state. It changes nothing, so it may run beside a build."""

from pathlib import Path

from nemo2onnx.cli.table import build_table
from nemo2onnx.core.errors import UserError
from nemo2onnx.pipeline.conf.builds import possible_builds
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.configure import planned_params, stamps_of
from nemo2onnx.pipeline.dvc.repair import is_lock_damaged
from nemo2onnx.pipeline.dvc.repository import open_to_read
from nemo2onnx.pipeline.dvc.states import build_states
from nemo2onnx.pipeline.workspace import Workspace


def run(all: bool) -> None:
    workspace = Workspace.find(Path.cwd())
    workspace.refuse_unusable_path()
    overrides = read_params(workspace.params).overrides
    conf = compose(workspace.conf, overrides)
    params = planned_params(workspace, conf, overrides)
    stamps = stamps_of(workspace, params, read_only=True)
    if is_lock_damaged(workspace):
        raise UserError("dvc.lock is damaged, or a build is writing it. To mend it, run: nemo2onnx configure")
    with open_to_read(workspace) as repo:
        states = build_states(repo, workspace, params, {key: key in params.packages for key in params.builds}, stamps)
    on_request = [key for key in possible_builds(conf) if key not in states]
    print(build_table(workspace, params, states | dict.fromkeys(on_request if all else [], "on request")))
    if overrides:
        print(f"\nWith the last build's overrides: {' '.join(overrides)}")
    if on_request and not all:
        print(f"\n{len(on_request)} more are made on request, such as: nemo2onnx build {on_request[0]}")
