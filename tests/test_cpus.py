"""One file gives one answer: on x86 without VNNI, and on Arm. Both are emulated."""

import platform
import sys

import numpy as np
import pytest
from guests.hosting import assert_heard_alike, program, runtime, start_guest
from guests.mixed import make_mixed

from nemo2onnx.core.arrays import relative_error
from nemo2onnx.export.graph.builder import Builder
from nemo2onnx.export.graph.save import save_whole
from nemo2onnx.export.graph.store import Weights, write_store
from nemo2onnx.export.quantize.apply import quantize_graph, quantize_weights
from nemo2onnx.export.quantize.formats import FORMATS, Int8Frame
from nemo2onnx.export.quantize.plan import LayerPlan, Plan

pytestmark = pytest.mark.lengthy
# A last-bit difference can move a value to the next 8-bit code, and the layers after it carry that on.
ROUNDING = 0.03
ARM_PARTS = {"cortex-a53": "0xd03", "cortex-a76": "0xd0b"}  # without and with dot-product instructions


@pytest.fixture(scope="module")
def haswell():
    if platform.machine() != "x86_64":
        pytest.skip("runs this machine's own Python on another x86-64 processor")
    with start_guest(program("qemu-x86_64"), "-cpu", "Haswell", sys.executable) as guest:
        yield guest


@pytest.fixture(scope="module", params=ARM_PARTS)
def arm(request, tmp_path_factory):
    system, root = runtime("arm-system"), tmp_path_factory.mktemp("arm")
    for name in ("lib", "usr"):
        (root / name).symlink_to(system / name)
    # QEMU looks in `root` first. Shown the host's processors instead, ONNX Runtime crashes on import.
    core = f"processor\t: 0\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: {ARM_PARTS[request.param]}\n\n"
    described = {"proc/cpuinfo": core, **{f"sys/devices/system/cpu/{name}": "0\n" for name in ("possible", "present")}}
    for name, text in described.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    python = program("qemu-aarch64"), "-cpu", request.param, "-L", root, system / "usr/bin/python3.11", "-S"
    with start_guest(*python, packages=runtime("arm-wheels")) as guest:
        assert guest.machine == "aarch64"
        yield guest


class PlainSigned(Int8Frame):
    """The usual signed weights, with no limit on pairs."""

    def encode(self, matrix):
        scales = np.abs(matrix).max(axis=0) / np.float32(127)
        return {"values": np.rint(matrix / scales).astype(np.int8), "scales": scales}


def worst_case_error(guest, folder, layer, inputs):
    """Inputs at the ends of their range, times weights at the ends of theirs, against the same codes in float64."""
    rng = np.random.default_rng(0)
    signs = [np.resize(pattern, inputs) for pattern in ([1], [-1], [1, -1], [1, 1, -1, -1], [1, -1, -1, 1], [1, 0])]
    signs += [*rng.choice([-1, 1], (10, inputs))]
    # Two weights of 63.5 both round up, to the largest sum that a pair can have.
    matrix = np.float32([*signs, np.resize([63.5, 63.5], inputs), *rng.uniform(0.5, 1, (15, inputs))]).T
    rows = np.float32([*signs, *rng.uniform(0.9, 1, (3, inputs))])
    rows = np.where(rows > 0, rows * (255 - layer.zero_point), rows * layer.zero_point)

    write_store(folder / "float.weights", [("layer.weight", matrix)])
    quantize_weights(Weights(folder), Plan(recipe="", layers={"q": {"layer.weight": layer}}), folder)
    g = Builder(weights := Weights(folder))
    g.output(g.linear(g.input("x", np.float32, "rows", inputs), "layer"), "y", np.float32, "rows", matrix.shape[1])
    save_whole(quantize_graph(g.model("one"), weights, {"layer.weight": layer}, "q"), weights, folder / "one.onnx")

    form = FORMATS[layer.format]
    rounded, stored = form.round_input(rows, layer).astype(np.float64), form.decode(form.encode(matrix))[:inputs]
    # One row and several take different kernels.
    return max(
        relative_error(guest.run(folder / "one.onnx", {"x": rows[:count]})[0], rounded[:count] @ stored, axis=1)
        for count in (1, len(rows))
    )


WORST_CASES = [("int8-frame", 128), ("int8-frame", 32), ("int8-block", 128), ("int4-block", 128)]


@pytest.mark.parametrize("inputs", [256, 67])
@pytest.mark.parametrize("form, zero_point", WORST_CASES)
def test_no_format_saturates_without_vnni(haswell, tmp_path, form, zero_point, inputs):
    assert worst_case_error(haswell, tmp_path, LayerPlan(format=form, zero_point=zero_point), inputs) < 1e-5


def test_plain_signed_weights_do_saturate_without_vnni(haswell, tmp_path, monkeypatch):
    monkeypatch.setitem(FORMATS, "int8-frame", PlainSigned())
    assert worst_case_error(haswell, tmp_path, LayerPlan(format="int8-frame"), 256) > 0.3


def test_a_bundle_with_both_int8_formats_hears_the_same_without_vnni(haswell, sandbox):
    assert_heard_alike(haswell, sandbox, make_mixed(sandbox), ROUNDING)


@pytest.mark.parametrize("form, zero_point", WORST_CASES)
def test_no_format_saturates_on_arm(arm, tmp_path, form, zero_point):
    # Arm's block kernels round their input differently or not at all, which is far from the 0.3 of saturation.
    assert worst_case_error(arm, tmp_path, LayerPlan(format=form, zero_point=zero_point), 256) < 0.01


def test_a_bundle_with_both_int8_formats_hears_the_same_on_arm(arm, sandbox):
    assert_heard_alike(arm, sandbox, make_mixed(sandbox), ROUNDING)
