"""Signals, and builds that meet. Each ends in the demo's very archive."""

import os
import shutil
import signal
import time
from contextlib import suppress

import psutil
import pytest
from one_build import BUILD, archive, errors, one_build, start
from workspaces import command

from nemo2onnx.pipeline.dvc.lock_file import forget_stages
from nemo2onnx.pipeline.guards.workspace_lock import is_alive
from nemo2onnx.pipeline.workspace import STAGES

pytestmark = pytest.mark.lengthy
# Put before a stage's script. At the stage's second write, it does what the test asked for and waits.
TRAP = """
import os, signal, sys, time

writes = []

def trap(event, arguments):
    is_write = event == "os.rename" or (event == "open" and arguments[2] & os.O_CREAT)
    if is_write and "/artifacts/" in str(arguments[0]):
        writes.append(event)
        if len(writes) == 2:
            exec(os.environ["TRAP"])
            time.sleep(60)

if os.environ.get("TRAPPED") == os.path.basename(sys.argv[0]).removesuffix(".py"):
    sys.addaudithook(trap)
"""
ORDER = ("configure", *STAGES)
CTRL_C, KILL_ALL = "os.killpg(0, signal.SIGINT)", "os.killpg(0, signal.SIGKILL)"
WAIT_FOR_GO = "open('waiting', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.05)\ntime.sleep = bool"


def with_traps(workspace):
    for script in (workspace.root / "stages").glob("*.py"):
        script.write_text(TRAP + script.read_text())
    return workspace


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def built(demo, tmp_path):
    """All done but for the archive."""
    workspace = with_traps(one_build(tmp_path / "workspace", demo))
    archive(workspace).unlink()
    workspace.archive_record(BUILD).unlink()
    forget_stages(workspace.lock_file, [f"package@{BUILD}"])
    # The demo was recorded by `dvc commit`, which unlike a build puts the package stage in the run cache.
    for run in list(workspace.root.glob(".dvc/cache/runs/*/*/*")):
        if "stages/package.py" in run.read_text():
            shutil.rmtree(run.parent)
    return workspace


@pytest.mark.slow
def test_a_kill_in_every_stage_and_ctrl_c_in_each_kind(demo, tmp_path):
    workspace = with_traps(one_build(tmp_path / "workspace"))
    for stage in ORDER:
        target = stage if stage in ("configure", "report") else f"{stage}@{workspace.steps(BUILD).get(stage, BUILD)}"
        # This first finishes the stage before, which was interrupted.
        run = start(workspace, "dvc", "repro", target, TRAPPED=stage, TRAP=KILL_ALL)
        output = run.communicate()[0]
        assert run.returncode == -signal.SIGKILL, output
        assert not errors(output)
        if stage not in ("configure", "convert", "parity", "package"):  # one handler serves every stage
            continue

        run = start(workspace, "dvc", "repro", "--single-item", target, TRAPPED=stage, TRAP=CTRL_C)
        output = run.communicate()[0]
        assert run.returncode
        assert output.count("Interrupted.") == 1, output
        assert not errors(output)
        assert not workspace.artifact("scratch").exists()
        assert not list(workspace.artifact("release").glob("*.part"))
    command(workspace.root, "nemo2onnx", "build")
    assert archive(workspace).read_bytes() == archive(demo).read_bytes()
    command(workspace.artifact("release"), "sha256sum", "--check", "SHA256SUMS")
    # What a killed stage left cannot be told from a user's file, so it is kept.
    shutil.rmtree(workspace.artifact("kept"), ignore_errors=True)
    assert not [*workspace.artifact().rglob("*.part"), *workspace.artifact().glob("damaged")]


def test_ctrl_c_ends_a_build_that_would_go_on_past_a_failure(tmp_path):
    workspace = with_traps(one_build(tmp_path / "workspace", also="unified-offline"))
    run = start(workspace, "nemo2onnx", "build", TRAPPED="download", TRAP=CTRL_C)
    lines = run.communicate()[0].splitlines()
    assert run.returncode == 130
    assert lines in (["[download eou]", "Interrupted."], ["[download unified]", "Interrupted."])


def test_a_stage_that_the_kernel_kills_is_explained_and_cleared_up(built):
    run = start(built, "nemo2onnx", "build", TRAPPED="package", TRAP="os.kill(os.getpid(), signal.SIGKILL)")
    first, summary = errors(run.communicate()[0])
    assert run.returncode == 1
    assert f"package {BUILD} was killed, most likely for lack of memory" in first
    assert "1 of 1 builds were not made" in summary
    assert not built.artifact("scratch").exists()


def test_a_failed_evaluation_fails_the_build_but_leaves_its_archive(built):
    (built.root / "stages/evaluate.py").write_text("raise SystemExit(1)")
    shutil.rmtree(built.root / ".dvc/cache/runs")
    forget_stages(built.root / "dvc.lock", [f"evaluate@{BUILD}"])
    done = command(built.root, "nemo2onnx", "build", check=False)
    assert errors(done.stdout) == ["error: Not every build was evaluated. The causes are above."]
    assert done.returncode == 1
    assert archive(built).exists()


@pytest.mark.parametrize(
    "first", [("nemo2onnx", "build"), ("dvc", "repro", f"package@{BUILD}")], ids=["nemo2onnx", "dvc"]
)
def test_a_second_build_is_refused_and_changes_nothing(demo, built, first):
    run = start(built, *first, TRAPPED="package", TRAP=WAIT_FOR_GO)
    try:
        wait_until((built.root / "waiting").exists)
        before = built.params.read_bytes()
        for second in (["build", "eou-160ms-fp32", "speech.trial_minutes=1"], ["configure"]):
            done = command(built.root, "nemo2onnx", *second, check=False)
            assert done.returncode == 75
            (line,) = done.stdout.splitlines()
            assert f"Another build is using this workspace (process {run.pid})" in line
        assert "not built" in command(built.root, "nemo2onnx", "list").stdout
        assert "is busy" in command(built.root, "dvc", "repro", check=False).stdout
        assert built.params.read_bytes() == before
        assert built.artifact("scratch").exists()
    finally:
        (built.root / "go").touch()
        output = run.communicate()[0]
    assert run.returncode == 0, output
    assert archive(built).read_bytes() == archive(demo).read_bytes()


def test_a_stage_ends_with_its_killed_driver_and_what_dvc_left_is_cleared(demo, built):
    with start(built, "nemo2onnx", "build", TRAPPED="package", TRAP=WAIT_FOR_GO) as run:
        try:
            wait_until((built.root / "waiting").exists)
            stage = psutil.Process(run.pid).children(recursive=True)
            run.kill()
            wait_until(lambda: not any(map(is_alive, stage)))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
    # The worst that a kill leaves: a lock whose process id is in use again, and dvc.lock half written.
    rwlock, lock_file = built.root / ".dvc/tmp/rwlock", built.root / "dvc.lock"
    assert f'"pid": {run.pid}' in rwlock.read_text()
    rwlock.write_text(rwlock.read_text().replace(f'"pid": {run.pid}', f'"pid": {os.getpid()}'))
    cut = lock_file.read_text().rpartition("  outs:")[0] + "  ou"
    lock_file.write_text(cut)

    output = command(built.root, "nemo2onnx", "build").stdout
    assert "dvc.lock is damaged" in output
    assert "[convert" not in output
    assert built.artifact("damaged", "dvc.lock").read_text() == cut
    assert archive(built).read_bytes() == archive(demo).read_bytes()
