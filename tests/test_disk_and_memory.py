"""Too little disk or memory: refused beforehand where it can be foreseen, and explained where it cannot."""

import re
import sys

import pytest
from one_build import BUILD, errors, one_build
from workspaces import Sandbox, command, with_own_mounts

from nemo2onnx.core.errors import exit_on_error
from nemo2onnx.core.files import write_text
from nemo2onnx.core.memory import memory_limit
from nemo2onnx.export.parity.example import run_example
from nemo2onnx.pipeline.guards.estimates import IGNORE_VARIABLE, estimate

pytestmark = pytest.mark.lengthy
# The workspace moves to a small file system, which only these commands see.
FILLING_DISK = f"""
mount -t tmpfs -o size=16m disk disk && cp -a workspace disk/ && cd disk/workspace || exit
nemo2onnx build; echo "--- $?"
dvc repro; echo "--- $?"
find artifacts -name model.nemo; echo "--- $?"
{IGNORE_VARIABLE}=1 nemo2onnx build; echo "--- $?"
mount -o remount,size=200m .. && dvc repro speech@eou; echo "--- $?"
cp -r artifacts/speech/eou ../../speech
"""


def test_a_disk_that_fills(demo, tmp_path):
    one_build(tmp_path / "workspace")
    (tmp_path / "disk").mkdir()
    output = with_own_mounts(tmp_path, FILLING_DISK).stdout
    build, repro, started, forced, again = re.findall(r"(?s)(.*?)--- (\d+)\n", output)
    for text, status in (build, repro):
        (message,) = errors(text)
        assert re.search(r"needs about \d+ MB of disk, and \d+ MB is free", message)
        assert status != "0"
    assert started == ("", "0")
    assert errors(forced[0]) == ["error: The disk is full. Free some space and run again: finished stages are kept."]
    assert (forced[1], again[1]) == ("75", "0"), output
    assert "[download" not in again[0]
    command(tmp_path, "diff", "-r", "speech", demo.artifact("speech", "eou"))


def test_the_estimate_is_close_to_what_full_size_builds_take(tmp_path):
    """Before any download. The twins' release holds 23 GB, and an int8 build of a 0.6B model peaks at 4.4 GB."""
    workspace = Sandbox.new(tmp_path / "release", "release")
    disk, memory = estimate(workspace, workspace.settings, list(workspace.settings.builds))
    assert 23e9 < disk < 27e9
    assert 4e9 < memory < 4.5e9


def test_too_little_memory_for_a_later_stage_is_refused_at_the_first(tmp_path):
    workspace = one_build(tmp_path / "workspace")
    with (tmp_path / "large.nemo").open("wb") as sparse:
        sparse.truncate(1_000_000_000)
    workspace.edit("conf/checkpoint/eou.yaml", "file: null", f"file: {tmp_path / 'large.nemo'}")
    done = command(workspace.root, "sh", "-c", "ulimit -d 2000000; dvc repro", check=False)
    (message,) = errors(done.stdout)
    assert re.search(r"needs about 2.[12] GB of memory, and can have 2.0 GB", message)
    assert not workspace.nemo_file("eou").exists()


def test_even_a_stand_in_needs_the_memory_that_nemo_loads_in(tmp_path):
    workspace = one_build(tmp_path / "workspace")
    done = command(workspace.root, "sh", "-c", "ulimit -d 600000; nemo2onnx build", check=False)
    assert errors(done.stdout) == ["error: Building needs about 659 MB of memory, and can have 614 MB."]
    assert done.returncode == 75


@pytest.mark.parametrize(
    "membership, files",
    [
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": "1000"}),
        ("5:cpu:/\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "1000"}),
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_memory_limit_is_seen(tmp_path, membership, files):
    write_text(tmp_path / "proc/self/cgroup", membership)
    for name, limit in files.items():
        write_text(tmp_path / "sys/fs/cgroup" / name, f"{limit}\n")
    assert memory_limit(tmp_path) == 1000


GREEDY_GRAPH = """
import numpy, onnx.parser, pathlib
from nemo2onnx.runtime.session import Session
text = '<ir_version: 8, opset_import: ["": 17]> g (int64[1] n) => (float[?] y) { y = ConstantOfShape(n) }'
onnx.save(onnx.parser.parse_model(text), "g.onnx")
Session(pathlib.Path("g.onnx")).run([1 << 48])
"""


@pytest.mark.parametrize(
    "code",
    ["import numpy; numpy.empty(1 << 48)", "import torch; torch.empty(1 << 48)", GREEDY_GRAPH],
    ids=["NumPy", "torch", "ONNX Runtime"],
)
def test_each_librarys_failure_to_allocate_is_one_line(tmp_path, monkeypatch, capsys, code):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit), exit_on_error():
        exec(code)  # more than an address space holds
    assert capsys.readouterr() == ("", "error: Out of memory. Free some and run again: finished stages are kept.\n")


def test_an_example_that_is_killed_fails_no_gate(tmp_path):
    (tmp_path / "example.py").write_text("import os; os.kill(os.getpid(), 9)")
    with pytest.raises(MemoryError):
        run_example(tmp_path, {})


def test_a_session_starts_no_more_threads_than_it_has_cores(demo):
    script = """
import os, pathlib, sys
from nemo2onnx.runtime.session import Session
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
first = Session(pathlib.Path(sys.argv[1]), threads=1)
before = len(os.listdir("/proc/self/task"))
second = Session(pathlib.Path(sys.argv[1]))
print(len(os.listdir("/proc/self/task")) - before)
"""
    graph = demo.artifact("bundles", BUILD, "joiner.int8.onnx")
    assert command(demo.root, sys.executable, "-c", script, graph).stdout == "0\n"
