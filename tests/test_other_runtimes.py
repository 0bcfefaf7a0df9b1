"""The demo's bundles in runtimes other than the ones that gate them."""

import sys

import onnx
import pytest
from guests.hosting import GUESTS, QUIET, assert_heard_alike, program, runtime, sample_of, start_guest
from guests.mixed import make_mixed
from workspaces import command

from nemo2onnx.pipeline.conf.params import read_params

ROUNDING = 0.03  # see test_cpus.py
OLD_PYTHON = "/usr/bin/python3.11"
MODES = ["offline", "buffered", "cache-aware"]


def sherpa_bundles(workspace, mode, precision=None):
    params = read_params(workspace.params)
    folders = [
        workspace.artifact("bundles", key)
        for key, build in params.builds.items()
        if (params.variants[build.variant].target, params.variants[build.variant].mode) == ("sherpa-onnx", mode)
        and precision in (None, build.precision)
    ]
    assert folders
    return folders


def one_for_each_checkpoint(folders):
    """A start of the npm package takes seconds."""
    return list({folder.name.partition("-")[0]: folder for folder in sorted(folders)}.values())


def test_every_graph_has_ir_version_8_and_opset_17(demo):
    for key in read_params(demo.params).builds:
        paths = list(demo.artifact("bundles", key).glob("*.onnx"))
        assert len(paths) >= 2
        for path in paths:
            model = onnx.load(path, load_external_data=False)
            opsets = {opset.domain: opset.version for opset in model.opset_import}
            assert model.ir_version == 8, path
            assert opsets in ({"": 17}, {"": 17, "com.microsoft": 1}), path


def test_onnx_runtime_1_22_runs_every_format_from_memory(sandbox):
    with start_guest(program(OLD_PYTHON), "-S", packages=runtime("onnxruntime-1.22")) as guest:
        assert guest.version == "1.22.0"
        assert_heard_alike(guest, sandbox, make_mixed(sandbox), ROUNDING)
        sandbox.configure(request=["unified-offline-int4"])
        sandbox.make("unified-offline-int4", start="calibrate", stop="metadata")
        assert_heard_alike(guest, sandbox, "unified-offline-int4", ROUNDING)


def test_onnx_runtime_1_15_runs_every_bundle_without_block_formats(demo):
    params, ran = read_params(demo.params), set()
    with start_guest(program(OLD_PYTHON), "-S", packages=runtime("onnxruntime-1.15")) as guest:
        assert guest.version == "1.15.0"
        for key, build in params.builds.items():
            variant = params.variants[build.variant]
            graphs = (
                onnx.load(p, load_external_data=False).graph for p in demo.artifact("bundles", key).glob("*.onnx")
            )
            kind = build.checkpoint, variant.target, variant.mode, build.precision
            if kind not in ran and all(node.op_type != "MatMulNBits" for graph in graphs for node in graph.node):
                assert_heard_alike(guest, demo, key, 1e-4 if build.precision == "fp32" else ROUNDING)
                ran.add(kind)
    assert {mode for *_, mode, _ in ran} == {*MODES, "six-port"}
    assert {precision for *_, precision in ran} == {"fp32", "fp16", "int8"}


@pytest.mark.parametrize("mode", MODES)
def test_every_example_hears_its_sample_in_sherpa_onnx_1_13(demo, mode):
    variables = {**QUIET, "PYTHONPATH": str(runtime("sherpa-onnx-1.13"))}
    version = command(demo.root, sys.executable, "-c", "import sherpa_onnx; print(sherpa_onnx.version)", **variables)
    assert version.stdout.strip() == "1.13.8"
    for folder in sherpa_bundles(demo, mode):
        lines = command(folder, sys.executable, "-X", "utf8", "example.py", **variables).stdout.splitlines()
        assert [line for line in lines if not line.startswith("real-time factor")] == [sample_of(folder).text], folder


@pytest.mark.parametrize("mode", MODES)
def test_the_npm_package_hears_the_sample(demo, mode):
    node, packages = program("node"), runtime("npm") / "node_modules"
    for folder in one_for_each_checkpoint(sherpa_bundles(demo, mode, "int8")):
        output = command(folder, node, GUESTS / "transcribe.js", folder, NODE_PATH=str(packages), **QUIET).stdout
        assert output.replace("<EOU>", "").splitlines() == ["1.13.8", sample_of(folder).text], folder


@pytest.mark.parametrize("key", ["unified-offline-int8", "eou-160ms-int8"])
def test_a_hotword_spelled_by_the_shipped_vocabulary_changes_the_result(demo, key, tmp_path):
    folder, hotwords = demo.artifact("bundles", key), tmp_path / "hotwords.txt"

    def hear(phrases):
        hotwords.write_text(phrases)
        return command(folder, sys.executable, GUESTS / "hotwords.py", hotwords, **QUIET).stdout

    plain = hear("").replace("<EOU>", "").split()
    assert plain == sample_of(folder).text.split()
    assert "rabbit" not in plain
    assert "rabbit" in hear("rabbit\n").split()


def test_a_cached_tier_runs_in_the_older_runtimes_and_takes_hotwords(sandbox, tmp_path):
    key = "unified-240ms-cached-int8"
    sandbox.configure(request=[key])
    for stage in ("export", "metadata"):
        sandbox.stage(stage, sandbox.steps(key)[stage])
    folder, hotwords = sandbox.artifact("bundles", key), tmp_path / "hotwords.txt"
    hotwords.write_text("rabbit\n")
    paths = {"PYTHONPATH": str(runtime("sherpa-onnx-1.13")), "NODE_PATH": str(runtime("npm") / "node_modules")}
    for arguments in ([sys.executable, "example.py"], [program("node"), GUESTS / "transcribe.js", folder]):
        assert sample_of(folder).text in command(folder, *arguments, **paths, **QUIET).stdout.splitlines()
    assert "rabbit" in command(folder, sys.executable, GUESTS / "hotwords.py", hotwords, **QUIET).stdout.split()
