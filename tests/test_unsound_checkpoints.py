"""`add` and `export` refuse a checkpoint that is cut short or has adapters, in each form that they read."""

import gzip
import io
import json
import random
import tarfile

import pytest
import torch
from safetensors.torch import save_file
from transformers_models import save_tiny

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.installation import PACKAGE
from nemo2onnx.export.checkpoint.nemo_file import CONFIG, WEIGHTS
from nemo2onnx.pipeline.conf.adding import CheckpointSource, conf_files_for
from nemo2onnx.pipeline.workspace import Workspace


def read(path):
    return conf_files_for(CheckpointSource.parse(str(path), "mine"), None, Workspace(path.parent))


@pytest.fixture
def unpacked(tmp_path):
    with tarfile.open(PACKAGE / "standins/data/eou.nemo") as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    return tmp_path / "unpacked"


def packed(folder):
    """With the weights last, so that a cut spares the config and the tokenizer."""
    with tarfile.open(folder.with_suffix(".nemo"), "w") as archive:
        for path in sorted(folder.iterdir(), key=lambda path: path.name == WEIGHTS):
            archive.add(path, path.name)
    return folder.with_suffix(".nemo")


def assert_cuts_are_refused(source, file):
    assert read(source).variants
    whole = file.read_bytes()
    for size in random.Random(0).sample(range(len(whole) // 2, len(whole) - 11_000), 2):  # a tar ends in padding
        for content in (whole[:size], *([whole[:size].ljust(len(whole), b"\0")] * (file.suffix != ".safetensors"))):
            file.write_bytes(content)
            with pytest.raises(UserError, match="cut short"):
                read(source)
    file.write_bytes(whole)


def test_a_nemo_that_is_cut_short(unpacked):
    assert_cuts_are_refused(unpacked, unpacked / WEIGHTS)
    assert_cuts_are_refused(path := packed(unpacked), path)
    path.write_bytes(gzip.compress(path.read_bytes(), 0))
    assert_cuts_are_refused(path, path)
    (unpacked / WEIGHTS).unlink()
    with pytest.raises(UserError, match=f"has no {WEIGHTS}"):
        read(unpacked)


@pytest.mark.parametrize("part", [CONFIG, WEIGHTS])
def test_a_nemo_with_adapters(unpacked, part):
    if part == CONFIG:
        (unpacked / CONFIG).write_bytes((unpacked / CONFIG).read_bytes() + b"\nadapters: {a: {dim: 8}}\n")
    else:
        weights = torch.load(io.BytesIO((unpacked / WEIGHTS).read_bytes()), weights_only=True)
        torch.save(weights | {"joint.adapter_layer.a.module.0.weight": torch.ones(8)}, unpacked / WEIGHTS)
    for source in (unpacked, packed(unpacked)):
        with pytest.raises(UserError, match="do not implement adapters"):
            read(source)


def test_a_transformers_folder_that_is_cut_short_or_has_adapters(tmp_path):
    folder = save_tiny(tmp_path / "saved", "tdt")
    assert_cuts_are_refused(folder, weights := folder / "model.safetensors")
    (folder / "adapter_config.json").write_text("{}")
    for source in (folder, weights):
        with pytest.raises(UserError, match="do not implement adapters"):
            read(source)
    (folder / "adapter_config.json").unlink()

    shards = {"a": "first.safetensors", "b": "second.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    weights.rename(folder / shards["a"])
    with pytest.raises(UserError, match=r"has no second\.safetensors"):
        read(folder)
    save_file({"encoder.layers.0.self_attn.q_proj.lora_A.default.weight": torch.ones(8)}, folder / shards["b"])
    with pytest.raises(UserError, match="do not implement adapters"):
        read(folder)
