"""A workspace that version 0.2.1 made goes on working, and the plan in its archive can still be used."""

import json
import tarfile
from pathlib import Path

import pytest
from workspaces import Sandbox, command, git, stages_run

from nemo2onnx.core.installation import TEMPLATE
from nemo2onnx.export.calibrate.published_plan import published_plan
from nemo2onnx.pipeline.wiring import wiring_files

pytestmark = pytest.mark.lengthy
RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def released(tmp_path):
    """Return a clone of a demo workspace in which version 0.2.1 built unified-offline-int8."""
    with tarfile.open(RELEASED / "workspace-0.2.1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    git(tmp_path / "old", "init")
    return Sandbox(tmp_path / "old")


def test_plain_dvc_repro_runs_the_old_stage_scripts_and_updates_the_workspace(released):
    assert "nemo2onnx.stages.runner" in (released.root / "stages/configure.py").read_text()
    first = command(released.root, "dvc", "repro", "check@eou", check=False)
    assert "Run the same command again" in first.stdout
    for name in wiring_files():
        assert (released.root / name).read_bytes() == (TEMPLATE / name).read_bytes()
    assert stages_run(command(released.root, "dvc", "repro", "check@eou").stdout) == {"download eou", "check eou"}


def test_an_upgrade_keeps_a_users_edits_and_says_so_until_they_are_merged(released, capsys):
    released.edit("dvc.yaml", "stages:\n", "stages:\n  upload:\n    cmd: ./upload\n")
    edited = (released.root / "dvc.yaml").read_bytes()
    released.configure()
    released.configure()
    assert (released.root / "dvc.yaml").read_bytes() == edited
    assert (released.root / "dvc.yaml.new").read_bytes() == (TEMPLATE / "dvc.yaml").read_bytes()
    assert capsys.readouterr().out.count("merge dvc.yaml.new") == 2
    (released.root / "dvc.yaml.new").unlink()
    released.configure()
    assert "dvc.yaml" not in capsys.readouterr().out


def test_the_plan_in_an_archive_of_0_2_1_is_read_whole(tmp_path):
    path = RELEASED / "archive-0.2.1.tar.bz2"
    with tarfile.open(path) as archive:
        manifest = json.load(archive.extractfile(f"{archive.getnames()[0]}/manifest.json"))
    plan = published_plan(path, manifest["source"]["sha256"], "int8", tmp_path)
    assert plan.model_dump(mode="json", exclude_unset=True) == manifest["quantization"]
