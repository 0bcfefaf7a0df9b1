"""`nemo2onnx init`: a workspace with its own Git and DVC repository."""

import json
import logging
import re
from pathlib import Path

from dvc.repo import Repo
from scmrepo.git import Git

from nemo2onnx.config.compose import compose
from nemo2onnx.config.template import wiring_files
from nemo2onnx.errors import UserError
from nemo2onnx.files import expand_home, write_text
from nemo2onnx.speech.manifest import read_manifest
from nemo2onnx.speech.sources import BUILT_IN
from nemo2onnx.stages.configure import configure
from nemo2onnx.workspace import TEMPLATE, Workspace

MODEL_GROUPS = ("checkpoint", "family", "variant")


def run(folder: Path, profile: str, speech: str | None, empty: bool = False) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Choose another, so that nothing in it is overwritten.")
    if speech and speech not in BUILT_IN:
        speech = str(expand_home(speech).resolve())
        read_manifest(Path(speech))
    workspace = Workspace(folder.absolute())
    make_repository(workspace)
    write_settings(workspace, profile, speech, empty)
    params = configure(workspace, compose(workspace.conf, []))
    step = "add CHECKPOINT" if empty else "build"
    print(f"Made a {profile} workspace with {len(params.builds)} builds in {folder}. Next, in it: nemo2onnx {step}")


def make_repository(workspace: Workspace) -> None:
    workspace.root.mkdir(parents=True, exist_ok=True)
    Git.init(str(workspace.root))
    logging.getLogger("dvc").setLevel(logging.ERROR)
    Repo.init(str(workspace.root)).close()
    _copy(workspace, [".dvc/config", *wiring_files()])


def write_settings(workspace: Workspace, profile: str, speech: str | None, empty: bool) -> None:
    """The package's `conf/`. With `empty`, without any checkpoint."""
    paths = [p for p in TEMPLATE.glob("conf/**/*.yaml") if not (empty and p.parent.name in MODEL_GROUPS)]
    _copy(workspace, [path.relative_to(TEMPLATE).as_posix() for path in paths])
    _set(workspace.conf / "config.yaml", "- profile", profile)
    _set(
        workspace.conf / "config.yaml",
        "source",
        json.dumps(speech, ensure_ascii=False) if speech else "${profile.speech}",
    )
    if profile != "release":  # a checkout's conf/ may point at the real files
        for path in workspace.conf.glob("checkpoint/*.yaml"):
            if "${profile.checkpoints}" in path.read_text("utf-8"):
                _set(path, "file", "null")


def _copy(workspace: Workspace, names: list[str]) -> None:
    """As text, so that a read-only install does not make a read-only workspace."""
    for name in names:
        write_text(workspace.root / name, (TEMPLATE / name).read_text("utf-8"))


def _set(path: Path, key: str, value: str) -> None:
    """By line, to keep the comments."""
    text = re.sub(rf"(?m)^( *{key}: ).*$", lambda match: match[1] + value, path.read_text("utf-8"), count=1)
    path.write_text(text, "utf-8")
