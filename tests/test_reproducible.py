"""The same bytes from another clone, and with the published plan from another kind of processor."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from guests.hosting import compiled_locale
from workspaces import Sandbox, command, commit, git

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json, write_json
from nemo2onnx.runtime.unpacking import unpack

KEY = "unified-offline-int8"
SETTING = "+checkpoints.unified.plans.int8"
PROLOGUE = f"""
import os, sys
from pathlib import Path
sys.path.insert(0, {str(Path(__file__).parent)!r})
from workspaces import Sandbox
workspace = Sandbox(Path.cwd())
"""


# Between them: every family, both runtimes and three precisions. A buffered tier differs only in its graph's shape.
@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["eou-1280ms", "nemotron-1120ms", "unified-offline"])
def test_a_fresh_clone_gives_the_same_bytes(demo, fresh, tmp_path, prefix):
    """With no cache, in another folder and on one core, with another user name, umask, zone, locale and hash seed."""
    commit(fresh.root)
    git(tmp_path, "clone", fresh.root, "un autre dépôt")
    other = Sandbox(tmp_path / "un autre dépôt")
    script = f"""
import os
os.umask(0o077)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
{PROLOGUE}
import locale
locale.setlocale(locale.LC_ALL, "")
assert locale.localeconv()["decimal_point"] == ","
workspace.configure()
workspace.make_all({prefix!r})
"""
    person = {"USER": "ayşe", "LOGNAME": "ayşe", "HOME": str(tmp_path), "TZ": "Asia/Tokyo"}
    language = compiled_locale(tmp_path, "tr_TR", "UTF-8")
    command(other.root, sys.executable, "-c", script, **person, **language, PYTHONHASHSEED="7", OMP_NUM_THREADS="1")
    ours, theirs = (workspace.artifact("release", "SHA256SUMS").read_text() for workspace in (other, demo))
    assert len(ours.splitlines()) == sum(key.startswith(prefix) for key in other.settings.builds) >= 1
    assert set(ours.splitlines()) <= set(theirs.splitlines())


@pytest.mark.slow
def test_the_published_plan_gives_the_published_bytes_whatever_is_measured(demo, sandbox):
    """Where calibration would choose otherwise, and with the libraries kept from this processor's own kernels."""
    published = demo.archive(sandbox.settings.builds[KEY].archive)
    stricter = "calibration.fast_layer_error=0.005"
    sandbox.configure(stricter)
    sandbox.stage("calibrate", "unified-int8")
    plan = sandbox.artifact("plans", "unified-int8", "plan.json")
    assert read_json(plan)["layers"] != read_json(demo.artifact("plans", "unified-int8", "plan.json"))["layers"]

    sandbox.configure(stricter, f"{SETTING}='{published}'")
    sandbox.archive(sandbox.settings.builds[KEY].archive).unlink()
    plainest = {
        "NPY_DISABLE_CPU_FEATURES": " ".join(np._core._multiarray_umath.__cpu_dispatch__),
        "ATEN_CPU_CAPABILITY": "default",
        "XDG_CACHE_HOME": str(sandbox.root / "user-cache"),
        **({"OPENBLAS_CORETYPE": "Nehalem"} if os.uname().machine == "x86_64" else {}),
    }
    script = f"{PROLOGUE}\nworkspace.make({KEY!r}, 'convert', 'export')\nworkspace.make({KEY!r}, 'calibrate')"
    assert "published plan passed its trial" in command(sandbox.root, sys.executable, "-c", script, **plainest).stdout
    assert sandbox.archive(sandbox.settings.builds[KEY].archive).read_bytes() == published.read_bytes()
    assert not (sandbox.root / "user-cache/nemo2onnx").exists()  # where an interrupted stage would leave the archive


def first_layer(manifest):
    return next(iter(manifest["quantization"]["layers"]["int8"].values()))


def ruin(manifest):
    for layer in manifest["quantization"]["layers"]["int8"].values():
        if layer["format"] == "int8-frame":
            layer["outliers"] = {"4096": "0"}


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda manifest: manifest["source"].update(sha256="0" * 64), "plans.int8: .* from another checkpoint"),
        (lambda manifest: manifest["settings"].update(precision="fp16"), "holds no int8 plan"),
        (lambda manifest: first_layer(manifest).update(format="int3"), "cannot read"),
        (lambda manifest: manifest["quantization"]["layers"]["int8"].popitem(), "does not fit"),
        (ruin, "No int8 plan keeps the accuracy"),
    ],
)
def test_a_published_plan_is_not_taken_on_trust(sandbox, tmp_path, change, message):
    (tmp_path / "unpacked").mkdir()
    folder = unpack(sandbox.archive(sandbox.settings.builds[KEY].archive), tmp_path / "unpacked")
    manifest = read_json(folder / "manifest.json")
    change(manifest)
    write_json(folder / "manifest.json", manifest)
    sandbox.configure(f"{SETTING}='{folder}'")
    with pytest.raises(UserError, match=message):
        sandbox.stage("calibrate", "unified-int8")
    assert not sandbox.artifact("plans", "unified-int8", "plan.json").exists()
