"""Damage a built bundle, and see its gates refuse it."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json
from nemo2onnx.export.calibrate.checks import Check
from nemo2onnx.export.parity import gates


def refused(sandbox, key, with_long_recordings=False):
    """The failed checks' names and the diagnosis, having seen that no archive is offered or can be made."""
    archive = sandbox.archive(sandbox.settings.builds[key].archive)
    assert archive.exists()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="failed a gate"):
        if not with_long_recordings:  # that gate takes half of the time, and has a test of its own
            patch.setattr(gates, "long_recordings", lambda *_: Check(gates.LONG_RECORDINGS, None))
        sandbox.stage("parity", key)
    with pytest.raises(UserError, match="have not passed"):
        sandbox.stage("package", key)
    assert not archive.exists()
    assert archive.name not in sandbox.artifact("release", "SHA256SUMS").read_text()
    report = read_json(sandbox.parity(key))
    return {name for name, check in report["checks"].items() if check["verdict"] == "failed"}, report["diagnosis"]


def rewrite(sandbox, key, file, change):
    path = sandbox.artifact("bundles", key, file)
    model = onnx.load(path)
    change(model)
    onnx.save(model, path)


def tensor(name, change):
    def apply(model):
        (found,) = (t for t in model.graph.initializer if t.name == name)
        found.CopyFrom(numpy_helper.from_array(np.ascontiguousarray(change(numpy_helper.to_array(found))), name))

    return apply
