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
from nemo2onnx.pipeline.conf.compose import compose, escape_for_hydra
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
        """Resolve the setting from the parent folder, where the finished workspace will be."""
        return Workspace(self.root.parent).path(setting)


def init_workspace(folder: Path, profile: str, speech: str | None, empty: bool) -> Params:
    workspace = Workspace(Path(os.path.realpath(expand_home(folder))))
    workspace.refuse_unusable_path()
    root = workspace.root
    if os.path.lexists(root) and (not root.is_dir() or any(path.name != UNFINISHED for path in root.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Choose another, so that nothing in it is overwritten.")
    if speech and speech not in BUILT_IN_SPEECH:
        read_manifest(manifest := expand_home(speech))
        speech = escape_for_hydra(workspace.setting_for(manifest))
    with _unfinished_workspace(root) as unfinished:
        fill_workspace(unfinished, profile, speech, empty)
        return configure(unfinished, compose(unfinished.conf, []))


@contextmanager
def _unfinished_workspace(root: Path) -> Iterator[Workspace]:
    """Yield a workspace in a hidden folder of `root`, and move it up on success. A failure leaves nothing behind.

    `root` itself is never replaced, as it may be a mount point or a shell's current folder. What `kill -9` leaves is
    cleared by the next run.
    """
    new_folders = [path for path in (root, *root.parents) if not path.exists()]
    moved = []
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
        # A second Ctrl-C must not stop the cleanup.
        handlers[signal.SIGINT] = signal.signal(signal.SIGINT, signal.SIG_IGN)
        for path in moved:
            with suppress(OSError):
                unfinished.mkdir(exist_ok=True)
                (root / path.name).rename(path)
        shutil.rmtree(unfinished, ignore_errors=True)
        for path in new_folders:
            with suppress(OSError):
                path.rmdir()
        raise
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)


def fill_workspace(workspace: Workspace, profile: str, speech: str | None, empty: bool) -> None:
    create_repository(workspace)
    _copy_from_template(workspace, wiring_files())
    write_settings(workspace, profile, speech, empty)


def write_settings(workspace: Workspace, profile: str, speech: str | None, empty: bool) -> None:
    """Copy the package's `conf/` into the workspace. With `empty`, leave out the checkpoints and their variants."""
    paths = [p for p in TEMPLATE.glob("conf/**/*.yaml") if not (empty and p.parent.name in MODEL_GROUPS)]
    _copy_from_template(workspace, [path.relative_to(TEMPLATE).as_posix() for path in paths])
    config = workspace.conf / "config.yaml"
    _set_value(config, "- profile", profile)
    _set_value(config, "source", json.dumps(speech, ensure_ascii=False) if speech else "${profile.speech}")
    _share_nothing(config)
    if profile != "release":  # In a source checkout, conf/ may have been edited to name real checkpoint files.
        for path in workspace.conf.glob("checkpoint/*.yaml"):
            if "${profile.checkpoints}" in path.read_text("utf-8"):
                _set_value(path, "file", "null")


def _share_nothing(path: Path) -> None:
    """Empty the `share` section, so that a new workspace does not inherit a source checkout's permission to upload."""
    text = path.read_text("utf-8")
    if any((yaml.safe_load(text).get("share") or {}).values()):
        nothing = "share: {speech: [], checkpoints: [], archives: []}\n\n"
        path.write_text(re.sub(r"(?ms)^share:.*?(?=^\w|\Z)", nothing, text), "utf-8")


def _copy_from_template(workspace: Workspace, names: list[str]) -> None:
    """Copy only the files' text, so that a read-only install does not make a read-only workspace."""
    for name in names:
        write_text(workspace.root / name, (TEMPLATE / name).read_text("utf-8"))


def _set_value(path: Path, key: str, value: str) -> None:
    """Replace the value on the first line that has `key`. Rewriting the file as YAML would lose its comments."""
    text = re.sub(rf"(?m)^( *{key}: ).*$", lambda match: match[1] + value, path.read_text("utf-8"), count=1)
    path.write_text(text, "utf-8")
