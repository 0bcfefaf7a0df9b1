import os
from pathlib import Path

import pytest
from filelock import FileLock
from workspaces import Sandbox, command

from nemo2onnx.core.heavy_imports import leave_out_nemo_telemetry
from nemo2onnx.pipeline.workspace import Workspace

leave_out_nemo_telemetry()


def pytest_configure():
    """Give each worker cores of its own. Thread pools that share cores slow one another severalfold."""
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        cores = sorted(os.sched_getaffinity(0))
        share = cores[int(worker.removeprefix("gw")) :: int(os.environ["PYTEST_XDIST_WORKER_COUNT"])]
        os.sched_setaffinity(0, share or cores)


def pytest_itemcollected(item):
    if {"demo", "fresh"} & set(item.fixturenames):
        item.add_marker("lengthy")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The first test starts the demo's build. Those that need no demo come next, to keep the other workers busy."""
    waiting = [item for item in items if "demo" in item.fixturenames]
    items[:] = [*waiting[:1], *(item for item in items if "demo" not in item.fixturenames), *waiting[1:]]


@pytest.fixture(scope="session")
def demo(tmp_path_factory, worker_id):
    """The demo profile, built once for all workers. Read only.

    NEMO2ONNX_TEST_DEMO names a place for it that outlasts this run. The next run then uses it as it is.
    """
    shared = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent
    root = Path(os.environ.get("NEMO2ONNX_TEST_DEMO") or shared / "demo").absolute()
    with FileLock(shared / "demo.lock"):
        if not root.exists():
            workspace = Sandbox.new(root)
            # Two of the three buffered tiers would take a third of the time, so one goes and one loses its fp32.
            (workspace.conf / "variant/unified-240ms.yaml").unlink()
            workspace.edit("conf/variant/unified-560ms.yaml", "\ncontext:", "\nalso_in_demo: []\ncontext:")
            workspace.configure()
            # In one process, and then recorded by DVC: starting each stage by itself would take three times as long.
            workspace.make_all(with_report=True)
            command(root, "dvc", "commit", "--force")
            (root.parent / f"{root.name}.built").touch()
    assert (root.parent / f"{root.name}.built").exists(), "The demo's build failed in another worker or run."
    return Workspace(root)


@pytest.fixture
def sandbox(demo, tmp_path):
    """A copy of the built demo to change and damage."""
    return Sandbox.copy_of(demo, tmp_path / "workspace")


@pytest.fixture
def fresh(tmp_path):
    """A demo workspace with nothing built."""
    return Sandbox.new(tmp_path / "workspace")
