"""Find the runtimes of `.ci/install-runtimes`, and put them behind the project's own recognizer."""

import io
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import relative_error
from nemo2onnx.core.files import read_json
from nemo2onnx.export.quantize.model_files import model_paths
from nemo2onnx.export.targets import TARGETS
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.session import DTYPES, Session
from nemo2onnx.speech.audio import read_audio
from nemo2onnx.speech.clips import Clip

GUESTS = Path(__file__).parent
RUNTIMES = GUESTS.parents[1] / "work/runtimes"
QUIET = {"ORT_DISABLE_TELEMETRY": "1"}


def _require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing: run .ci/install-runtimes")


def program(name):
    _require(path := shutil.which(name), name)
    return path


def compiled_locale(folder, language, charmap):
    """The variables that select it."""
    _require(Path("/usr/share/i18n/locales", language).is_file(), f"the source of the locale {language}")
    name = f"{language}.{charmap}"
    subprocess.run([program("localedef"), "-i", language, "-f", charmap, folder / name], check=True)
    return {"LOCPATH": str(folder), "LC_ALL": name}


def runtime(name):
    _require((RUNTIMES / name / "installed").is_file(), f"work/runtimes/{name}")
    return RUNTIMES / name


class Guest:
    """ONNX Runtime in another process, whose errors go to the test's own stderr."""

    def __init__(self, process):
        self._process = process
        self.machine, self.version = pickle.load(process.stdout)

    def run(self, path, feed, from_memory=True):
        np.savez(packed := io.BytesIO(), **feed)
        pickle.dump((str(path), from_memory, packed.getvalue()), self._process.stdin)
        self._process.stdin.flush()
        return list(np.load(io.BytesIO(pickle.load(self._process.stdout))).values())


@contextmanager
def start_guest(*python, packages=""):
    variables = {**os.environ, **QUIET, "PYTHONPATH": str(packages), "OPENBLAS_NUM_THREADS": "1"}
    arguments = [*(python or [sys.executable]), GUESTS / "serve_graphs.py"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables) as process:
        yield Guest(process)


class GuestSession(Session):
    def __init__(self, path, guest, from_memory):
        super().__init__(path, threads=1)
        self._path, self._guest, self._from_memory = path, guest, from_memory

    def run(self, *inputs):
        ports = zip(self._ports, inputs, strict=True)
        feed = {port.name: np.ascontiguousarray(value, DTYPES[port.type]) for port, value in ports}
        return self._guest.run(self._path, feed, self._from_memory)


def sample_of(folder):
    sample = read_json(folder / "manifest.json")["sample"]
    return Clip("sample", read_audio(folder / sample["file"]), sample["text"], sample["language"])


def assert_heard_alike(guest, workspace, key, tolerance):
    """The guest runs every graph of a bundle, from memory unless weights lie outside it."""
    params, folder = read_params(workspace.params), workspace.artifact("bundles", key)
    build, clip = params.builds[key], sample_of(folder)
    variant = params.variants[build.variant]
    model = Architecture(**read_json(workspace.artifact("architectures", build.checkpoint, "architecture.json")))
    paths = model_paths(TARGETS[variant.target], model, build.precision, folder)
    native = Recognizer(model, variant.geometry, {graph: Session(path, threads=1) for graph, path in paths.items()})
    sessions = {graph: GuestSession(path, guest, build.precision != "fp32") for graph, path in paths.items()}
    hosted = Recognizer(model, variant.geometry, sessions)
    (frames,), (expected,) = hosted.frames(clip), native.frames(clip)
    error = relative_error(frames, expected)
    print(f"{key} in ONNX Runtime {guest.version} on {guest.machine}: encoder output differs by {error:.2g}")
    assert hosted.text(frames) == native.text(expected) == clip.text, key
    assert error < tolerance, key
