"""Drive DVC from the commands."""

import json
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException, ReproductionError
from dvc.repo import Repo
from dvc.stage.exceptions import StageCmdFailedError

from nemo2onnx.cli.states import build_states
from nemo2onnx.cli.table import build_table
from nemo2onnx.cli.yaml_memo import remember_parsed_yaml
from nemo2onnx.config.params import read_params
from nemo2onnx.config.settings import Params
from nemo2onnx.errors import (
    FINISHED_WORK_IS_KEPT,
    INTERRUPTED,
    TRY_LATER,
    Unavailable,
    UserError,
    explained,
    show_traceback,
)
from nemo2onnx.guard.repair import drop_damaged_objects, recover_from_kill
from nemo2onnx.guard.room import TARGETS_VARIABLE
from nemo2onnx.guard.strays import keep_strays
from nemo2onnx.release.listing import refresh_listing, withdraw
from nemo2onnx.sharing.remote import note_what_stays_home, pull_finished_work
from nemo2onnx.stages.configure import OVERRIDES_VARIABLE
from nemo2onnx.workspace import Workspace


@contextmanager
def open_pipeline(workspace: Workspace, params: Params) -> Iterator[Any]:
    """For a command that owns the workspace."""
    os.environ[OVERRIDES_VARIABLE] = json.dumps(params.overrides)
    # Stages call `python`, which must be this one even when its environment is not activated.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    os.environ["SHELL"] = "/bin/sh"  # DVC runs stages in the user's, which may reset PATH or refuse to run
    with read_pipeline(workspace) as repo:
        recover_from_kill(workspace, repo)
        drop_damaged_objects(workspace)
        yield repo


@contextmanager
def read_pipeline(workspace: Workspace) -> Iterator[Any]:
    logging.getLogger("dvc").setLevel(logging.ERROR)
    remember_parsed_yaml()
    try:
        with chdir(workspace.root), Repo(str(workspace.root)) as repo:
            yield repo
    except DvcException as error:
        raise UserError(" ".join(str(error).split())) from error


def make(workspace: Workspace, params: Params, keys: list[str], pack: bool) -> None:
    """Reproduce these builds, carrying on past a failure, and close with the report and a table."""
    outcome = run_builds(workspace, params, keys, pack)
    if outcome.has_report:
        print(f"Report: {os.path.relpath(workspace.artifact('report.html'))}")
    if pack and len(outcome.built) == len(keys) and params.packages.keys() & keys:
        print(f"Archives and SHA256SUMS: {os.path.relpath(workspace.artifact('release'))}")
    outcome.raise_any_failure()


@dataclass(frozen=True)
class Outcome:
    states: dict[str, str]
    has_succeeded: bool  # every stage
    has_report: bool

    @property
    def built(self) -> list[str]:
        return [key for key, state in self.states.items() if state == "built"]

    def raise_any_failure(self) -> None:
        if unbuilt := len(self.states) - len(self.built):
            raise UserError(f"{unbuilt} of {len(self.states)} builds were not made. The causes are above.")
        if not self.has_succeeded:  # an archive does not depend on its evaluation
            raise UserError("Not every build was evaluated. The causes are above.")
        if not self.has_report:
            raise UserError("The report was not made. The cause is above.")


def run_builds(workspace: Workspace, params: Params, keys: list[str], pack: bool) -> Outcome:
    """Reproduce these builds and the report, and print the builds' table."""
    packed = {key for key in keys if pack and key in params.packages}
    with open_pipeline(workspace, params) as repo:
        targets = [*(f"package@{key}" for key in sorted(packed)), *(f"evaluate@{key}" for key in keys)]
        pull_finished_work(workspace, repo, targets)
        has_succeeded = reproduce(repo, targets)
        has_results = all(workspace.artifact(folder).exists() for folder in ("parity", "evaluation"))
        # Of the builds that there are, without making the others.
        has_report = has_results and reproduce(repo, ["report"], single_item=True)
        refresh_listing(workspace, params)
        states = build_states(repo, workspace, params, {key: key in packed for key in keys}, {})
        note_what_stays_home(repo, params)
    print(f"\n{build_table(workspace, params, states)}\n")
    return Outcome(states, has_succeeded, has_report)


def reproduce(repo: Any, targets: list[str], single_item: bool = False) -> bool:
    """Whether every stage succeeded. Each failure has been reported."""
    os.environ[TARGETS_VARIABLE] = " ".join(targets)
    try:
        repo.reproduce(targets, single_item=single_item, on_error="keep-going", repro_fn=_reproduce_stage)
    except ReproductionError:
        return False
    finally:
        del os.environ[TARGETS_VARIABLE]
    return True


def _reproduce_stage(stage: Any, **options: Any) -> Any:
    """DVC keeps going past any exception, a stage's Ctrl-C included, and hides its cause. It does stop for an exit."""
    workspace = Workspace(Path(stage.repo.root_dir))
    try:
        keep_strays(workspace, [stage])
        if stage.addressing.startswith("package@") and read_params(workspace.params).overrides and stage.changed():
            withdraw(workspace, Path(stage.outs[0].fs_path).name, "a build with overrides takes its name")
        if result := stage.reproduce(**options):
            stage.dump(update_pipeline=False)
    except StageCmdFailedError as error:
        status = int(str(error).rpartition(" ")[2])  # DVC keeps it nowhere else
        status = INTERRUPTED if status == -signal.SIGINT else status  # the shell's end; the stage has spoken
        if status in (INTERRUPTED, TRY_LATER):
            raise SystemExit(status) from error
        if status < 0 or status > 128:  # it had no chance to say so
            print(f"error: {stage.addressing} was killed. Run again: {FINISHED_WORK_IS_KEPT}", file=sys.stderr)
        raise
    except Exception as error:
        show_traceback(error)
        expected = explained(error)
        print(f"error: {expected or ' '.join([f'{stage.addressing}:', *str(error).split()])}", file=sys.stderr)
        if isinstance(expected, Unavailable):
            raise SystemExit(TRY_LATER) from error
        raise
    return result
