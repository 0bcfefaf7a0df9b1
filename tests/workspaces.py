"""Drive workspaces from tests: as a user does, or one stage at a time in this process."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from nemo2onnx.cli import init
from nemo2onnx.pipeline.conf.builds import ExtraBuilds
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.configure import configure
from nemo2onnx.pipeline.dvc.lock_file import forget_stages
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.stages.runner import run_stage


def command(folder, *arguments, check=True, **variables):
    """Run a program of this environment. The result's `stdout` holds both output streams."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [*map(str, arguments)],
        cwd=folder,
        env={**os.environ, "PATH": path, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert not check or done.returncode == 0, done.stdout
    return done


def with_own_mounts(folder, script):
    """Run a shell script whose mounts nothing else sees."""
    unshare = ["unshare", "--user", "--map-root-user", "--mount"]
    if command(folder, *unshare, "true", check=False).returncode and not os.environ.get("CI"):
        pytest.skip("This system allows no private mounts.")
    return command(folder, *unshare, "sh", "-c", script)


def git(folder, *arguments):
    return command(folder, "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments).stdout


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Test")


def stages_run(output):
    return set(re.findall(r"^\[(\w+ ?[\w-]*)\]$", output, re.MULTILINE))


class Sandbox(Workspace):
    @classmethod
    def new(cls, root, profile="demo"):
        init.run(root, profile, None)
        return cls(root)

    @classmethod
    def copy_of(cls, workspace, root):
        """Without DVC's cache, which only doubles the size: `dvc commit` restores it where a test needs it."""
        shutil.copytree(workspace.root, root, ignore=shutil.ignore_patterns("cache"), copy_function=shutil.copyfile)
        sandbox = cls(root)
        sandbox.configure()
        return sandbox

    @classmethod
    def part_of(cls, workspace, root, *variants):
        """A copy with its cache and only these variants, which DVC loads and records far sooner than all."""
        sandbox = cls(shutil.copytree(workspace.root, root))
        for path in sandbox.conf.glob("variant/*.yaml"):
            if path.stem not in variants:
                path.unlink()
        kept = {"configure", "report"}
        for key in sandbox.configure().builds:
            kept |= {f"evaluate@{key}", *map("@".join, sandbox.steps(key).items())}
        stages = yaml.load(sandbox.lock_file.read_bytes(), yaml.CSafeLoader)["stages"]
        forget_stages(sandbox.lock_file, [name for name in stages if name not in kept])
        return sandbox

    @property
    def settings(self):
        return read_params(self.params)

    def configure(self, *overrides, request=()):
        extras = ExtraBuilds.read(self.params)
        extras.requested.update(request)
        return configure(self, compose(self.conf, overrides), overrides, extras)

    def stage(self, stage, key):
        """Like DVC, clear the stage's output first."""
        shutil.rmtree(self.output_of(stage, key), ignore_errors=True)
        run_stage(self, stage, key)

    def steps(self, key):
        """The stages that lead to one build, each with its key."""
        build = self.settings.builds[key]
        quantized = [] if build.precision == "fp32" else ["calibrate", "quantize"]
        return {
            **dict.fromkeys(["download", "check", "speech", "convert"], build.checkpoint),
            **dict.fromkeys(["export", "reference"], build.variant),
            **dict.fromkeys(quantized, f"{build.checkpoint}-{build.precision}"),
            **dict.fromkeys(["metadata", "parity", "package"], key),
        }

    def make(self, key, start="download", stop="package"):
        """Quicker than DVC, which starts a Python for each stage."""
        steps = self.steps(key)
        stages = list(steps)
        for stage in stages[stages.index(start) : stages.index(stop) + 1]:
            self.stage(stage, steps[stage])

    def make_all(self, prefix="", with_report=False):
        keys = [key for key in self.settings.builds if key.startswith(prefix)]
        for step in dict.fromkeys(step for key in keys for step in self.steps(key).items()):
            self.stage(*step)
        if with_report:
            for key in keys:  # each in a process of its own, whose peak memory it measures
                command(self.root, "python", "stages/evaluate.py", key)
            self.stage("report", "")

    def edit(self, name, old, new):
        text = (self.root / name).read_text("utf-8")
        assert old in text
        (self.root / name).write_text(text.replace(old, new), "utf-8")
