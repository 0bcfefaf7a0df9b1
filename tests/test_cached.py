"""Cached tiers: approximations that are made only when named, say what they are, and answer to the buffered model."""

import sys

import onnx
import pytest
from workspaces import command

from nemo2onnx.cli import configure
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json
from nemo2onnx.export.parity.against_buffered import CACHED_TEXT_CHECK
from nemo2onnx.pipeline.conf.builds import builds_to_make
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import SHIPPED

KEY = "unified-1120ms-cached-int8"


def test_only_a_pattern_that_names_them_asks_for_them(fresh):
    conf = compose(fresh.conf, [])
    assert not [key for key in fresh.settings.builds if "cached" in key]
    assert not [
        key for key in builds_to_make(conf, ["int8", "240ms", "unified*", "int8-streaming-560ms"]) if "cached" in key
    ]
    assert builds_to_make(conf, ["cached"]) == [f"unified-{tier}ms-cached-int8" for tier in (1120, 240, 560)]


def test_a_pattern_forgets_every_build_that_it_names(fresh, monkeypatch):
    monkeypatch.chdir(fresh.root)
    fresh.configure(request=[KEY, "unified-240ms-int4", "eou-160ms-int4", "tdt-v2-offline-int4", "eou-160ms-fp16"])
    configure.run(reset=False, forget=["unified", "int4"])
    assert fresh.settings.requested == ("eou-160ms-fp16",)


def test_a_cached_tier_is_packed_apart_and_refused_once_it_changes_words(sandbox):
    builds = sandbox.configure(request=[KEY]).builds
    assert builds[KEY].archive == builds["unified-1120ms-int8"].archive.replace("-standin", "-cached-standin")
    for stage in ("export", "reference", "metadata", "parity", "package"):
        sandbox.stage(stage, sandbox.steps(KEY)[stage])
    bundle = sandbox.artifact("bundles", KEY)
    assert "This approximates the buffered model" in (bundle / "README.md").read_text("utf-8")
    assert {check["verdict"] for check in read_json(sandbox.parity(KEY))["checks"].values()} == {"passed"}
    row = read_manifest(SHIPPED / "manifest.jsonl")[12]
    assert command(bundle, sys.executable, "example.py", row.path).stdout.splitlines().count(row.text) == 1
    assert command(bundle, "nemo2onnx", "transcribe", ".", row.path).stdout.strip() == row.text

    model = onnx.load(bundle / "encoder.int8.onnx")  # make it forget all but its window
    for node in model.graph.node:
        node.input[:] = [f"{name}/0" if name.startswith("cache_last") else name for name in node.input]
    for port in model.graph.input[2:]:
        model.graph.node.insert(0, onnx.helper.make_node("Sub", [port.name] * 2, [f"{port.name}/0"]))
    onnx.save(model, bundle / "encoder.int8.onnx")
    with pytest.raises(UserError, match="failed a gate"):
        sandbox.stage("parity", KEY)
    assert read_json(sandbox.parity(KEY))["checks"][CACHED_TEXT_CHECK]["verdict"] == "failed"
    assert not sandbox.archive(builds[KEY].archive).exists()
