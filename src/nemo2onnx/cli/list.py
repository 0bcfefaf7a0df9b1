"""`nemo2onnx list`: the builds of this workspace and their state."""

from nemo2onnx.cli.pipeline import build_states, open_pipeline
from nemo2onnx.cli.table import build_table
from nemo2onnx.config.builds import possible_builds
from nemo2onnx.config.compose import compose
from nemo2onnx.config.params import read_params
from nemo2onnx.guard.lock import owning_workspace
from nemo2onnx.stages.configure import configure
from nemo2onnx.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, all: bool) -> None:
    overrides = read_params(workspace.params).overrides
    conf = compose(workspace.conf, overrides)
    params = configure(workspace, conf, overrides)  # DVC sees an edit to conf/ only through params.yaml
    with open_pipeline(workspace, params) as repo:
        states = build_states(repo, workspace, params, {key: key in params.packages for key in params.builds})
    on_request = [key for key in possible_builds(conf) if key not in states]
    print(build_table(workspace, params, states | dict.fromkeys(on_request if all else [], "on request")))
    if overrides:
        print(f"\nWith the last build's overrides: {' '.join(overrides)}")
    if on_request and not all:
        print(f"\n{len(on_request)} more are made on request, such as: nemo2onnx build {on_request[0]}")
