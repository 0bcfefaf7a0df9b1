"""`nemo2onnx build`: `dvc repro` for the builds that match."""

from nemo2onnx.cli.pipeline import make
from nemo2onnx.config.builds import Extras, matching
from nemo2onnx.config.compose import compose, without_absolute_paths
from nemo2onnx.guard.lock import owning_workspace
from nemo2onnx.stages.configure import configure, refuse_without_builds
from nemo2onnx.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, arguments: list[str]) -> None:
    overrides = without_absolute_paths([argument for argument in arguments if "=" in argument], workspace)
    conf, extras = compose(workspace.conf, overrides), Extras.read(workspace.params)
    asked = matching(extras.added_to(conf), [argument for argument in arguments if "=" not in argument])
    extras.requested.update(asked)
    params = configure(workspace, conf, overrides, extras)
    refuse_without_builds(params)
    make(workspace, params, asked or list(params.builds), pack=True)
