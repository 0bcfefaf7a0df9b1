"""Run one stage from the command line that `dvc.yaml` gives it.

Slow imports are made inside `exit_on_error`, so that Ctrl-C during them does not end in a traceback.
"""

import importlib
import io
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from nemo2onnx.core.errors import UserError, disk_full, exit_on_error
from nemo2onnx.core.files import ensure_folder
from nemo2onnx.core.heavy_imports import import_quickly
from nemo2onnx.pipeline.workspace import Workspace

NEARLY_FULL_BYTES = 1 << 16
SCRATCH = "scratch/nemo2onnx-stage"  # This is a subfolder, as users may keep their own files in `scratch`.


def main(stage: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A user's file name may not be valid text.
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_on_error():
        from nemo2onnx.pipeline.guards.attempts import note_end, note_start
        from nemo2onnx.pipeline.guards.supervisor import fork_worker, worker_errors
        from nemo2onnx.pipeline.guards.workspace_lock import locked, stage_driver

        workspace = Workspace.find(Path.cwd())
        key = "".join(sys.argv[1:2])
        driver = stage_driver(workspace)
        label = f"{stage} {key}".strip()
        name = label.replace(" ", "@")

        def clear_up() -> None:
            _clear_scratch(workspace)
            note_end(workspace, name)

        with locked(workspace, driver):
            _clear_scratch(workspace)  # A killed stage may have left files there.
            note_start(workspace, name)
            if (status := fork_worker(label, driver, clear_up)) is not None:
                sys.exit(status)
            with worker_errors():
                if stage == "configure":
                    import_quickly("nemo2onnx.stages.configure").run(workspace)
                    return
                start = time.monotonic()
                print(f"[{label}]", flush=True)
                import_quickly(f"nemo2onnx.stages.{stage}")
                run_stage(workspace, stage, key)
                print(f"[{label}] done in {time.monotonic() - start:.0f} s")


def run_stage(workspace: Workspace, stage: str, key: str) -> None:
    from nemo2onnx.pipeline.conf.params import RESET_ADVICE, conf_hash, read_params, read_values
    from nemo2onnx.pipeline.guards.estimates import refuse_what_cannot_fit
    from nemo2onnx.pipeline.stamps.code import stamp
    from nemo2onnx.stages.context import Context

    # `dvc repro -s` skips the configure stage, so each stage checks that params.yaml and its stamp are current.
    params = read_params(workspace.params)
    stamp_file = workspace.stamp(stage)
    if read_values(workspace.params)[1] and "DVC_EXP_NAME" not in os.environ:
        raise UserError(f"params.yaml was edited, but it is generated from conf/. {RESET_ADVICE}")
    is_stamp_current = stamp_file.exists() and stamp_file.read_text() == stamp(stage)
    if params.conf_hash != conf_hash(workspace.conf) or not is_stamp_current:
        raise UserError("conf/ or the installed code has changed since the configure stage ran. Run: dvc repro")
    if stage == "download":  # `dvc repro` does not say which builds it will make, so check that one would fit.
        builds = [name for name, build in params.builds.items() if build.checkpoint == key]
        refuse_what_cannot_fit(workspace, params, builds[:1])
    context = Context(workspace, params, key, ensure_folder(workspace.artifact(SCRATCH)))
    try:
        importlib.import_module(f"nemo2onnx.stages.{stage}").run(context)
    except Exception as error:
        # torch, libsndfile and NumPy report a failed write without its cause.
        if shutil.disk_usage(context.scratch).free < NEARLY_FULL_BYTES:
            raise disk_full() from error
        raise
    finally:
        _clear_scratch(workspace)


def _clear_scratch(workspace: Workspace) -> None:
    shutil.rmtree(scratch := workspace.artifact(SCRATCH), ignore_errors=True)
    with suppress(OSError):
        scratch.parent.rmdir()
