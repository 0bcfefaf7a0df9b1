"""Run the stages that lead to some targets, and carry on past a failure."""

import signal
import sys
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from dvc.repo.reproduce import plan_repro
from dvc.stage.exceptions import StageCmdFailedError

from nemo2onnx.core.errors import (
    FINISHED_WORK_IS_KEPT,
    INTERRUPTED,
    TRY_LATER,
    Unavailable,
    as_user_error,
    show_traceback,
)
from nemo2onnx.core.settings import Params
from nemo2onnx.pipeline.dvc.states import is_up_to_date
from nemo2onnx.pipeline.dvc.strays import keep_strays
from nemo2onnx.pipeline.workspace import Workspace


def stages_up_to(repo: Any, targets: Collection[str]) -> list[Any]:
    """List the stages named `targets` and all that they depend on."""
    goals = [stage for stage in repo.index.stages if stage.addressing in targets]
    return list(plan_repro(repo.index.graph, goals)) if goals else []


def reproduce(
    workspace: Workspace,
    repo: Any,
    params: Params,
    targets: Collection[str],
    before_running: Callable[[str], None] = lambda stage: None,
) -> set[str]:
    """Bring `targets` up to date, print each failure, and return the names of the stages that are now up to date.

    The `configure` stage is skipped, so the caller must have just called `configure`. The target `report` covers the
    builds that exist, and does not make the others.
    """
    values = params.model_dump(mode="json")
    finished = {"configure"}

    @cache
    def wanted() -> list[Any]:
        return stages_up_to(repo, set(targets) - {"report"})

    def visit(stage: Any, upstream: list[Any], **options: Any) -> None:
        if stage.addressing == "report":
            is_due = "report" in targets and all(dep.exists for dep in stage.deps)
        else:
            is_due = stage in wanted() and finished.issuperset(dependency.addressing for dependency in upstream)
        if not is_due or stage.addressing in finished:
            return
        if is_up_to_date(stage, values) or _run(workspace, stage, before_running, options):
            finished.add(stage.addressing)

    # DVC would parse its files anew for each target that it is given, so it walks the whole pipeline once instead.
    repo.reproduce(all_pipelines=True, repro_fn=visit)
    return finished


def _run(workspace: Workspace, stage: Any, before_running: Callable[[str], None], options: dict[str, Any]) -> bool:
    """Run one stage and say whether it succeeded. Ctrl-C, or a machine that is full, ends the whole command."""
    try:
        keep_strays(workspace, [stage])
        before_running(stage.addressing)
        if stage.reproduce(**options):
            stage.dump(update_pipeline=False)
    except StageCmdFailedError as error:
        status = int(str(error).rpartition(" ")[2])  # DVC keeps the exit status only in its message.
        # The stage has printed its own message. Ctrl-C may have ended the shell around it before the stage did.
        if status in (INTERRUPTED, -signal.SIGINT, TRY_LATER):
            raise SystemExit(TRY_LATER if status == TRY_LATER else INTERRUPTED) from error
        if status < 0 or status > 128:  # A signal ended it, so it printed nothing.
            print(f"error: {stage.addressing} was killed. Run again: {FINISHED_WORK_IS_KEPT}", file=sys.stderr)
        return False
    except Exception as error:
        show_traceback(error)
        expected = as_user_error(error)
        print(f"error: {expected or ' '.join([f'{stage.addressing}:', *str(error).split()])}", file=sys.stderr)
        if isinstance(expected, Unavailable):
            raise SystemExit(TRY_LATER) from error
        return False
    return True
