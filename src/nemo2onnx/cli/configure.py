"""`nemo2onnx configure`: the configure stage alone. It needs no readable `params.yaml`, as DVC does."""

from pathlib import Path

from nemo2onnx.config.builds import matching
from nemo2onnx.config.compose import compose
from nemo2onnx.stages.configure import configure
from nemo2onnx.workspace import Workspace


def run(reset: bool, forget: list[str]) -> None:
    workspace = Workspace.find(Path.cwd())
    conf = compose(workspace.conf, [])
    params = configure(workspace, conf, forget=matching(conf, forget), reset=reset)
    print(f"params.yaml lists {len(params.builds)} builds.")
