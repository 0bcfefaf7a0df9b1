"""`nemo2onnx configure`: write `params.yaml` and repair the workspace, even when DVC cannot read it."""

from nemo2onnx.pipeline.conf.builds import ExtraBuilds, builds_named_by, possible_builds
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.pipeline.configure import configure
from nemo2onnx.pipeline.dvc.repository import open_to_build
from nemo2onnx.pipeline.dvc.strays import keep_all_strays
from nemo2onnx.pipeline.guards.workspace_lock import owning_workspace
from nemo2onnx.pipeline.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, reset: bool, forget: list[str]) -> None:
    conf = compose(workspace.conf, [])
    extras = ExtraBuilds() if reset else ExtraBuilds.read(workspace.params)
    builds = possible_builds(extras.added_to(conf))
    dropped = {key for pattern in forget for key in builds_named_by(builds, pattern)}
    extras.requested -= dropped
    extras.swept -= dropped
    params = configure(workspace, conf, extras=extras, reset=reset)
    with open_to_build(workspace):
        keep_all_strays(workspace)
    print(f"params.yaml lists {len(params.builds)} builds.")
