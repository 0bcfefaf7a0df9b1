"""`nemo2onnx export`: make one model's archives, in a workspace of its own in the user's cache folder."""

import os
import shlex
import sys
from pathlib import Path

from nemo2onnx.cli.table import build_table
from nemo2onnx.core.checksums import SUMS
from nemo2onnx.core.files import expand_home
from nemo2onnx.pipeline.building import run_builds
from nemo2onnx.pipeline.conf.adding import CheckpointSource, conf_files_for
from nemo2onnx.pipeline.conf.builds import ExtraBuilds
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.pipeline.configure import configure
from nemo2onnx.pipeline.delivery import deliver, refuse_unusable_folder
from nemo2onnx.pipeline.guards.workspace_lock import claim_workspace
from nemo2onnx.pipeline.one_model import chosen_builds, create_workspace, manifest_for_stages, workspace_of, write_conf
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.stages.context import EXPORT_VARIABLE


def run(
    checkpoint: str,
    out: Path,
    speech: Path | None,
    precisions: list[str],
    tiers: list[str],
    target: str,
    name: str | None,
    overrides: list[str],
) -> None:
    source = CheckpointSource.parse(checkpoint, name)
    out = expand_home(out).absolute()
    rows = read_manifest(expand_home(speech)) if speech else []
    refuse_unusable_folder(out)
    workspace = workspace_of(source)
    print(f"Working in {workspace.root}", flush=True)
    create_workspace(workspace)
    with claim_workspace(workspace):
        manifest = speech and manifest_for_stages(expand_home(speech), rows, workspace)
        settings = conf_files_for(source, manifest, workspace)
        keys = chosen_builds(settings, source.key, tiers, target, precisions)
        write_conf(workspace, settings)
        # Builds that an earlier run asked for stay in the pipeline, so that asking for them again costs nothing.
        extras = ExtraBuilds.read(workspace.params)
        extras.requested.update(keys)
        params = configure(workspace, compose(workspace.conf, overrides), overrides, extras)
        os.environ[EXPORT_VARIABLE] = shlex.join(["nemo2onnx", *sys.argv[1:]])
        outcome = run_builds(workspace, params, keys, pack=True)
        print(f"\n{build_table(workspace, params, outcome.states)}\n")
        archives = [workspace.archive(params.builds[key].archive) for key in outcome.built]
        deliver(archives, out, workspace.artifact("delivered.sha256"))
    if archives:
        print(f"Archives and {SUMS}: {out}")
    if outcome.has_report:
        print(f"Report: {workspace.report}")
    print(f"The same command resumes from {workspace.root}. Delete that folder once you have all that you need.")
    outcome.raise_any_failure()
