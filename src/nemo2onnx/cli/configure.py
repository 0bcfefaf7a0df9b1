"""`nemo2onnx configure`: the configure stage alone, and repairs. It needs no readable `params.yaml`, as DVC does."""

from nemo2onnx.cli.pipeline import open_pipeline
from nemo2onnx.config.builds import Extras, named_by, possible_builds
from nemo2onnx.config.compose import compose
from nemo2onnx.guard.lock import owning_workspace
from nemo2onnx.guard.strays import keep_strays
from nemo2onnx.stages.configure import configure
from nemo2onnx.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, reset: bool, forget: list[str]) -> None:
    conf = compose(workspace.conf, [])
    extras = Extras() if reset else Extras.read(workspace.params)
    builds = possible_builds(extras.added_to(conf))
    dropped = {key for pattern in forget for key in named_by(builds, pattern)}
    extras.requested -= dropped
    extras.swept -= dropped
    params = configure(workspace, conf, extras=extras, reset=reset)
    with open_pipeline(workspace, params) as repo:  # opening it mends what a kill or an edit has damaged
        keep_strays(workspace, repo.index.stages)
        print(f"params.yaml lists {len(params.builds)} builds.")
