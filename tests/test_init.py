"""A workspace appears whole or not at all, and only where it can build."""

import os
import signal
from pathlib import Path

import pytest
from workspaces import Sandbox

from nemo2onnx.cli import build, init
from nemo2onnx.core.errors import UserError
from nemo2onnx.pipeline.new_workspace import UNFINISHED

pytestmark = pytest.mark.lengthy


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("exists", [False, True])
def test_an_interrupted_init_leaves_things_as_they_were(tmp_path, monkeypatch, stop, exists):
    def rename_and_stop(path, target, rename=Path.rename):
        rename(path, target)
        if target == root / "conf":  # the last moment: half of the files are in their places
            signal.raise_signal(stop)

    root = tmp_path if exists else tmp_path / "new/models"
    monkeypatch.setattr(Path, "rename", rename_and_stop)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    try:
        with pytest.raises(KeyboardInterrupt):
            init.run(root, "demo", None, empty=True)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not list(tmp_path.iterdir())


def test_what_a_killed_init_left_does_not_stop_the_next(tmp_path):
    (tmp_path / UNFINISHED / ".dvc").mkdir(parents=True)
    assert Sandbox.new(tmp_path).settings.builds
    assert not (tmp_path / UNFINISHED).exists()


@pytest.mark.parametrize("name, cause", [("a {old}", "brace"), ("a}", "brace"), (os.fsdecode(b"caf\xe9"), "not UTF-8")])
def test_a_path_that_dvc_cannot_work_in_is_refused(tmp_path, monkeypatch, name, cause):
    with pytest.raises(UserError, match=cause):
        init.run(tmp_path / name / "models", "demo", None)
    assert not list(tmp_path.iterdir())
    (tmp_path / name / "conf").mkdir(parents=True)  # as if it had been moved there
    (tmp_path / name / "dvc.yaml").touch()
    monkeypatch.chdir(tmp_path / name)
    with pytest.raises(UserError, match=cause):
        build.run([])
