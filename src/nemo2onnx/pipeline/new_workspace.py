"""Make a new workspace, with its own Git and DVC repository."""

import json
import os
import re
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import expand_home, write_text
from nemo2onnx.core.installation import TEMPLATE
from nemo2onnx.core.settings import BUILT_IN_SPEECH, Params
from nemo2onnx.pipeline.conf.compose import compose, literal
from nemo2onnx.pipeline.configure import configure
from nemo2onnx.pipeline.dvc.repository import create_repository
from nemo2onnx.pipeline.wiring import wiring_files
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.speech.nemo_manifest import read_manifest

MODEL_GROUPS = ("checkpoint", "family", "variant")
UNFINISHED = ".nemo2onnx-init"


@dataclass(frozen=True)
class _Unfinished(Workspace):
    def path(self, setting: str) -> Path:
        """From where the workspace will be."""
        return Workspace(self.root.parent).path(setting)


def init_workspace(folder: Path, profile: str, speech: str | None, empty: bool) -> Params:
    workspace = Workspace(Path(os.path.realpath(expand_home(folder))))
    workspace.refuse_unusable_path()
    root = workspace.root
    if os.path.lexists(root) and (not root.is_dir() or any(path.name != UNFINISHED for path in root.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Choose another, so that nothing in it is overwritten.")
    if speech and speech not in BUILT_IN_SPEECH:
        read_manifest(manifest := expand_home(speech))
        speech = literal(workspace.setting_for(manifest))
    with _whole_or_not_at_all(root) as unfinished:
        make_repository(unfinished)
        write_settings(unfinished, profile, speech, empty)
        return configure(unfinished, compose(unfinished.conf, []))


@contextmanager
def _whole_or_not_at_all(root: Path) -> Iterator[Workspace]:
    """It is made inside `root`, which may be a mount or a shell's folder. After `kill -9`, the next run clears it."""
    made, moved = [path for path in (root, *root.parents) if not path.exists()], []
    unfinished = root / UNFINISHED
    handlers = {stop: signal.signal(stop, signal.default_int_handler) for stop in (signal.SIGTERM, signal.SIGHUP)}
    try:
        shutil.rmtree(unfinished, ignore_errors=True)
        yield _Unfinished(unfinished)
        for path in sorted(unfinished.iterdir()):
            moved.append(path)
            path.rename(root / path.name)
        unfinished.rmdir()
    except BaseException:
        handlers[signal.SIGINT] = signal.signal(signal.SIGINT, signal.SIG_IGN)  # people press it twice
        for path in moved:
            with suppress(OSError):
                unfinished.mkdir(exist_ok=True)
                (root / path.name).rename(path)
        shutil.rmtree(unfinished, ignore_errors=True)
        for path in made:
            with suppress(OSError):
                path.rmdir()
        raise
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)


def make_repository(workspace: Workspace) -> None:
    create_repository(workspace)
    _copy(workspace, wiring_files())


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
    _share_nothing(workspace.conf / "config.yaml")
    if profile != "release":  # a checkout's conf/ may point at the real files
        for path in workspace.conf.glob("checkpoint/*.yaml"):
            if "${profile.checkpoints}" in path.read_text("utf-8"):
                _set(path, "file", "null")


def _share_nothing(path: Path) -> None:
    """A checkout's `conf/` may let its own speech be uploaded, under keys that every workspace has."""
    text = path.read_text("utf-8")
    if any((yaml.safe_load(text).get("share") or {}).values()):
        nothing = "share: {speech: [], checkpoints: [], archives: []}\n\n"
        path.write_text(re.sub(r"(?ms)^share:.*?(?=^\w|\Z)", nothing, text), "utf-8")


def _copy(workspace: Workspace, names: list[str]) -> None:
    """As text, so that a read-only install does not make a read-only workspace."""
    for name in names:
        write_text(workspace.root / name, (TEMPLATE / name).read_text("utf-8"))


def _set(path: Path, key: str, value: str) -> None:
    """By line, to keep the comments."""
    text = re.sub(rf"(?m)^( *{key}: ).*$", lambda match: match[1] + value, path.read_text("utf-8"), count=1)
    path.write_text(text, "utf-8")
