"""`nemo2onnx build`: `dvc repro` for the builds that match."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from dvc.exceptions import ReproductionError

from nemo2onnx.cli.pipeline import build_states, open_pipeline
from nemo2onnx.config.builds import matching
from nemo2onnx.config.compose import compose
from nemo2onnx.release.listing import refresh_listing
from nemo2onnx.release.table import build_table
from nemo2onnx.stages.configure import OVERRIDES_VARIABLE, configure
from nemo2onnx.workspace import Workspace


def run(arguments: list[str]) -> None:
    workspace = Workspace.find(Path.cwd())
    overrides = [argument for argument in arguments if "=" in argument]
    conf = compose(workspace.conf, overrides)
    asked = matching(conf, [argument for argument in arguments if "=" not in argument])
    params = configure(workspace, conf, overrides, request=asked)
    os.environ[OVERRIDES_VARIABLE] = json.dumps(overrides)
    wanted = asked or list(params.builds)
    # Every download and check comes first, so that nothing fails an hour in.
    checks = [f"speech@{checkpoint}" for checkpoint in dict.fromkeys(params.builds[key].checkpoint for key in wanted)]
    targets = [*checks, *(f"package@{key}" for key in wanted), *([] if asked else ["report"])]
    with open_pipeline(workspace) as repo:
        with suppress(ReproductionError):  # each failure has been reported, and shows in the table
            repo.reproduce(targets, on_error="keep-going")
        refresh_listing(workspace, params)
        states = {key: state for key, state in build_states(repo, workspace, params).items() if key in wanted}
    print(f"\n{build_table(workspace, params, states)}")
    if unbuilt := [key for key, state in states.items() if state != "built"]:
        sys.exit(f"error: {len(unbuilt)} of {len(states)} builds were not made. The causes are above.")
    print(f"\nArchives and SHA256SUMS: {os.path.relpath(workspace.artifact('release'))}")
