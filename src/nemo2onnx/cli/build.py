"""`nemo2onnx build`: make the builds that match the given patterns, or all of them."""

from nemo2onnx.cli.table import print_outcome
from nemo2onnx.pipeline.building import run_builds
from nemo2onnx.pipeline.conf.builds import ExtraBuilds, builds_to_make
from nemo2onnx.pipeline.conf.compose import compose, without_absolute_paths
from nemo2onnx.pipeline.configure import configure, refuse_without_builds
from nemo2onnx.pipeline.guards.workspace_lock import owning_workspace
from nemo2onnx.pipeline.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, arguments: list[str]) -> None:
    overrides = without_absolute_paths([argument for argument in arguments if "=" in argument], workspace)
    conf = compose(workspace.conf, overrides)
    extras = ExtraBuilds.read(workspace.params)
    asked = builds_to_make(extras.added_to(conf), [argument for argument in arguments if "=" not in argument])
    extras.requested.update(asked)
    params = configure(workspace, conf, overrides, extras)
    refuse_without_builds(params)
    print_outcome(workspace, params, run_builds(workspace, params, asked or list(params.builds), pack=True), pack=True)
