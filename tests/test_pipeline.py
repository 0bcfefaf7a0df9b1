"""The pipeline as users drive it, through DVC and the command line."""

import re
import shutil
import sys

import pytest
from workspaces import Sandbox, command, commit, git, stages_run

from nemo2onnx.core.files import read_json

pytestmark = pytest.mark.lengthy


@pytest.fixture
def built(demo, tmp_path):
    """With the cache, and with hard links undone, as after a copy to another disk."""
    variants = ("nemotron-1120ms", "eou-1280ms", "unified-offline", "unified-onnx-asr")
    return Sandbox.part_of(demo, tmp_path / "workspace", *variants)


@pytest.mark.slow
def test_a_second_run_does_nothing(demo, tmp_path):
    built = Sandbox(shutil.copytree(demo.root, tmp_path / "workspace"))
    before = built.artifact("release", "SHA256SUMS").stat().st_mtime_ns
    assert stages_run(command(built.root, "dvc", "repro").stdout) == set()
    assert stages_run(command(built.root, "nemo2onnx", "build").stdout) == set()
    assert built.artifact("release", "SHA256SUMS").stat().st_mtime_ns == before
    assert command(built.root, "nemo2onnx", "list").stdout.count(" built ") == len(built.settings.builds)


@pytest.mark.slow
def test_editing_a_tier_rebuilds_it_alone_and_a_new_tier_is_one_file(built):
    built.edit("conf/variant/nemotron-1120ms.yaml", "[56, 13]", "[42, 13]\nallow_untrained_context: true")
    assert re.search(r"nemotron-1120ms-int8 +out of date", command(built.root, "nemo2onnx", "list").stdout)
    assert stages_run(command(built.root, "dvc", "repro").stdout) == {
        *(f"{stage} nemotron-1120ms" for stage in ("export", "reference")),
        *(f"{stage} nemotron-1120ms-int8" for stage in ("metadata", "parity", "package", "evaluate")),
        "report",
    }
    assert read_json(built.artifact("bundles", "nemotron-1120ms-int8", "manifest.json"))["settings"]["context"] == [
        42,
        13,
    ]

    (built.conf / "variant/eou-1280ms.yaml").unlink()
    (built.conf / "variant/slow.yaml").write_text("defaults: [/family/unified@_here_, _self_]\ncontext: [70, 7, 13]\n")
    first = command(built.root, "dvc", "repro", check=False)
    assert first.returncode
    assert "Run the same command again" in first.stdout
    assert stages_run(command(built.root, "dvc", "repro", "package@slow-int8").stdout) == {
        *(f"{stage} slow" for stage in ("export", "reference")),
        *(f"{stage} slow-int8" for stage in ("metadata", "parity", "package")),
    }
    command(built.artifact("release"), "sha256sum", "--check", "SHA256SUMS")
    offered = built.artifact("release", "SHA256SUMS").read_text().split()[1::2]
    assert sorted(offered) == sorted(path.name for path in built.artifact("release").glob("*.bz2"))
    assert any("1600ms" in name for name in offered)
    assert not any("120m-streaming-fp16" in name for name in offered)


@pytest.mark.slow
def test_build_takes_overrides_and_carries_on_past_a_failure(built):
    done = command(
        built.root,
        "nemo2onnx",
        "build",
        "eou-1280ms-fp16",
        "unified-onnx-asr-int8",
        "gates.fp16.encoder=1e-9",
        check=False,
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stdout
    assert "No fp16 plan keeps the accuracy" in done.stdout
    assert re.search(r"eou-1280ms-fp16 +not built", done.stdout)
    assert re.search(r"unified-onnx-asr-int8 +built", done.stdout)
    assert "streaming-fp16" not in built.artifact("release", "SHA256SUMS").read_text()


@pytest.mark.slow
def test_an_experiment_takes_its_value_but_never_packs_under_a_wrong_name(fresh):
    for name in ("name", "email"):
        git(fresh.root, "config", f"user.{name}", "test")
    commit(fresh.root)
    run = ("dvc", "exp", "run", "speech@eou", "--set-param")
    assert "speech eou" in stages_run(command(fresh.root, *run, "speech.calibration_minutes=0.5").stdout)
    assert len(list(fresh.artifact("speech", "eou", "calibration").glob("speech-*"))) < 4
    refused = command(fresh.root, *run, "variants.unified-1120ms.context=[70,7,13]", check=False).stdout
    assert re.search(r"would pack \S+1600ms\S+ under the name \S+1120ms", refused)


def test_dvc_lists_a_new_workspace_among_its_experiments(fresh):
    assert command(fresh.root, "dvc", "exp", "show", "--csv").stdout.splitlines()[1].startswith(",workspace,")


def test_a_release_without_the_hub_says_what_to_do(tmp_path):
    workspace = Sandbox.new(tmp_path / "release", "release")
    done = command(workspace.root, "nemo2onnx", "build", "eou-160ms-int8", check=False, HF_HUB_OFFLINE="1")
    assert done.returncode == 1
    assert "give its path as `file` in conf/checkpoint/eou.yaml" in done.stdout
    assert "Traceback" not in done.stdout


def test_running_a_bundle_imports_neither_torch_nor_nemo_and_telemetry_is_off(tmp_path):
    script = """
import os, sys, nemo2onnx.api, nemo2onnx.cli.transcribe, nemo2onnx.cli.evaluate
import nemo2onnx.stages.parity, nemo2onnx.stages.calibrate
assert not {"torch", "nemo"} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    command(tmp_path, sys.executable, "-c", script, ORT_DISABLE_TELEMETRY="0")
