"""Run one stage from the command line that `dvc.yaml` gives it."""

import importlib
import os
import shutil
import sys
import time
from pathlib import Path

from nemo2onnx.config.params import RESET, conf_hash, read_params, read_values
from nemo2onnx.config.stamps import stamp
from nemo2onnx.errors import UserError, exit_on_error
from nemo2onnx.heavy_imports import import_quickly
from nemo2onnx.stages.context import Context
from nemo2onnx.workspace import Workspace


def main(stage: str) -> None:
    with exit_on_error():
        workspace = Workspace.find(Path.cwd())
        if stage == "configure":
            importlib.import_module("nemo2onnx.stages.configure").run(workspace)
            return
        key, start = "".join(sys.argv[1:2]), time.monotonic()
        label = f"{stage} {key}".strip()
        print(f"[{label}]", flush=True)
        import_quickly(f"nemo2onnx.stages.{stage}")
        run_stage(workspace, stage, key)
        print(f"[{label}] done in {time.monotonic() - start:.0f} s")


def run_stage(workspace: Workspace, stage: str, key: str) -> None:
    # `dvc repro -s` skips the configure stage, so each stage makes sure that its work is current.
    params, stamp_file = read_params(workspace.params), workspace.artifact("stamps", stage)
    if read_values(workspace.params)[1] and "DVC_EXP_NAME" not in os.environ:
        raise UserError(f"params.yaml was edited, but it is generated from conf/. {RESET}")
    if (
        params.conf_hash != conf_hash(workspace.conf)
        or not stamp_file.exists()
        or stamp_file.read_text() != stamp(stage)
    ):
        raise UserError("conf/ or the installed code has changed since the configure stage ran. Run: dvc repro")
    shutil.rmtree(workspace.artifact("scratch"), ignore_errors=True)  # what a killed stage left
    context = Context(workspace, params, key, workspace.output("scratch"))
    try:
        importlib.import_module(f"nemo2onnx.stages.{stage}").run(context)
    finally:
        shutil.rmtree(context.scratch, ignore_errors=True)
