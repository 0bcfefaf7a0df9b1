"""Run one stage from the command line that `dvc.yaml` gives it.

Most imports wait until they are needed: until then, Ctrl-C would end in a traceback.
"""

import importlib
import io
import os
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nemo2onnx.errors import UserError, disk_full, exit_on_error
from nemo2onnx.heavy_imports import import_quickly
from nemo2onnx.workspace import Workspace

NEARLY_FULL_BYTES = 1 << 16
SCRATCH = "scratch/nemo2onnx-stage"  # people keep files of their own in a folder called scratch


def main(stage: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's file may have any name
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_on_error():
        from nemo2onnx.guard.attempts import note_end, note_start
        from nemo2onnx.guard.lock import locked, stage_driver
        from nemo2onnx.guard.supervisor import fork_worker, worker_errors

        workspace, key = Workspace.find(Path.cwd()), "".join(sys.argv[1:2])
        driver, label = stage_driver(workspace), f"{stage} {key}".strip()
        name = label.replace(" ", "@")

        def clear_up() -> None:
            _clear_scratch(workspace)
            note_end(workspace, name)

        with locked(workspace, driver):
            _clear_scratch(workspace)  # what a killed stage left
            note_start(workspace, name)
            if (status := fork_worker(label, driver, clear_up)) is not None:
                sys.exit(status)
            with worker_errors():
                if stage == "configure":
                    _configure(workspace)
                    return
                start = time.monotonic()
                print(f"[{label}]", flush=True)
                import_quickly(f"nemo2onnx.stages.{stage}")
                run_stage(workspace, stage, key, driver.cmdline())
                print(f"[{label}] done in {time.monotonic() - start:.0f} s")


def run_stage(workspace: Workspace, stage: str, key: str, driver_command: Sequence[str] = ()) -> None:
    from nemo2onnx.config.params import RESET, conf_hash, read_params, read_values
    from nemo2onnx.config.stamps import stamp
    from nemo2onnx.guard.room import refuse_without_room, run_targets
    from nemo2onnx.stages.context import Context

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
    refuse_without_room(workspace, params, f"{stage}@{key}", run_targets(driver_command, params))
    context = Context(workspace, params, key, workspace.output(SCRATCH))
    try:
        importlib.import_module(f"nemo2onnx.stages.{stage}").run(context)
    except Exception as error:
        # torch, libsndfile and NumPy report a failed write without its cause.
        if shutil.disk_usage(context.scratch).free < NEARLY_FULL_BYTES:
            raise disk_full() from error
        raise
    finally:
        _clear_scratch(workspace)


def _configure(workspace: Workspace) -> None:
    from nemo2onnx.guard.room import TARGETS_VARIABLE

    import_quickly("nemo2onnx.guard.repair").drop_damaged_objects(workspace)
    import_quickly("nemo2onnx.stages.configure").run(workspace)
    if TARGETS_VARIABLE not in os.environ:  # nemo2onnx's own commands do it just before each stage
        import_quickly("nemo2onnx.guard.strays").keep_all_strays(workspace)


def _clear_scratch(workspace: Workspace) -> None:
    shutil.rmtree(scratch := workspace.artifact(SCRATCH), ignore_errors=True)
    with suppress(OSError):
        scratch.parent.rmdir()
