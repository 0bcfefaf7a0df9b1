"""Create and open a workspace's Git and DVC repository."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from dulwich import porcelain
from dvc.config import Config
from dvc.exceptions import DvcException
from dvc.repo import Repo

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import ensure_folder, write_text
from nemo2onnx.pipeline.dvc.repair import drop_damaged_objects, recover_from_kill
from nemo2onnx.pipeline.workspace import Workspace

AUTHOR = b"nemo2onnx <nemo2onnx@localhost>"  # The user may not have told Git a name yet.
# A new workspace gets this config. A source checkout's own could name its owner's remote.
DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
[cache]
    type = "hardlink,copy"
"""


def create_repository(workspace: Workspace) -> None:
    """Create the Git and DVC repository. It starts with an empty commit, which `dvc exp show` needs."""
    with porcelain.init(ensure_folder(workspace.root)) as git:
        porcelain.commit(git, "Start a workspace", author=AUTHOR, committer=AUTHOR, no_verify=True, sign=False)
    logging.getLogger("dvc").setLevel(logging.ERROR)
    Repo.init(str(workspace.root)).close()
    write_text(workspace.root / ".dvc/config", DVC_CONFIG)


@contextmanager
def open_to_read(workspace: Workspace) -> Iterator[Any]:
    """Yield DVC's `Repo`, and turn DVC's errors into `UserError`."""
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        with chdir(workspace.root), Repo(str(workspace.root)) as repo:
            yield repo
    except DvcException as error:
        raise UserError(" ".join(str(error).split())) from error


@contextmanager
def open_to_build(workspace: Workspace) -> Iterator[Any]:
    """Repair any damage from a kill or an edit, and yield DVC's `Repo`. The caller must own the workspace."""
    # Stages call `python`, which must be this one even when its environment is not activated.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    os.environ["SHELL"] = "/bin/sh"  # DVC runs stages in the user's shell, which may reset PATH or refuse to run.
    with open_to_read(workspace) as repo:
        recover_from_kill(workspace, repo)
        drop_damaged_objects(workspace)
        yield repo


def has_remote(workspace: Workspace) -> bool:
    return bool(Config(str(workspace.root / ".dvc"))["core"].get("remote"))


def forget_what_to_push(workspace: Workspace) -> None:
    """Make DVC work out anew which outputs go to which remote."""
    with Repo(str(workspace.root)) as repo:
        repo.drop_data_index()


def stages_with_changed_inputs(workspace: Workspace) -> list[str]:
    """Name the stages whose input files, other than stamps, differ from those in `dvc.lock`."""
    try:
        with open_to_read(workspace) as repo:
            return [
                stage.addressing
                for stage in repo.index.stages
                for dep in stage.deps
                if dep.hash_info and not Path(dep.def_path).match("stamps/*")
                if "modified" in dep.workspace_status().values()
            ]
    except UserError:  # DVC cannot push from a pipeline that it cannot read.
        return []
