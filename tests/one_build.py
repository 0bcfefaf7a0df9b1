"""A workspace with a single cheap build, for tests that run DVC many times."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import yaml
from workspaces import Sandbox

from nemo2onnx.pipeline.conf.params import read_params

VARIANT, BUILD = "eou-160ms", "eou-160ms-int8"


def one_build(root, built=None, also=None):
    """New, or a copy of `built` that keeps the links between its outputs and its cache."""
    if built:
        subprocess.run(["cp", "-a", built.root, root], check=True)
    workspace = Sandbox(root) if built else Sandbox.new(root)
    for path in workspace.conf.glob("variant/*.yaml"):
        if path.stem not in (VARIANT, also):
            path.unlink()
    if built:  # DVC takes longest over reading and writing this
        lock = yaml.load((root / "dvc.lock").read_bytes(), yaml.CSafeLoader)
        kept = {"configure", "report", f"evaluate@{BUILD}", *map("@".join, workspace.steps(BUILD).items())}
        lock["stages"] = {name: stage for name, stage in lock["stages"].items() if name in kept}
        (root / "dvc.lock").write_text(yaml.safe_dump(lock, sort_keys=False))
        for path in workspace.artifact().glob("*/*"):
            if path.is_dir() and not path.name.startswith("eou"):
                shutil.rmtree(path)
        sizes = {path.stat().st_size for path in workspace.artifact().rglob("*")}
        for path in root.glob(".dvc/cache/files/md5/*/*"):
            if (size := path.stat().st_size) > 100_000 and size not in sizes:  # of other builds, and slow to hash
                path.unlink()
    workspace.configure()
    return workspace


def archive(workspace):
    return workspace.archive(read_params(workspace.params).builds[BUILD].archive)


def start(workspace, *arguments, **variables):
    """In a process group of its own, as a terminal starts it."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.Popen(
        arguments,
        cwd=workspace.root,
        env={**os.environ, "PATH": path, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    )


def errors(output):
    assert "Traceback" not in output, output
    return [line for line in output.splitlines() if line.startswith("error: ")]
