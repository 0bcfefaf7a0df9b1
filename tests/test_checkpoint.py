import inspect
import io
import tarfile

import pytest
import torch
from tiny import TDT, Exported, write_tiny

from nemo2onnx.core.errors import UserError
from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.export.checkpoint.nemo_file import StateDict
from nemo2onnx.export.checkpoint.support import IMPLEMENTED, INERT
from nemo2onnx.export.parity.nemo_model import restore
from nemo2onnx.pipeline.conf.presets import preset_variants


def test_every_argument_of_nemos_modules_is_classed_once_with_nemos_default():
    from nemo.collections.asr import modules

    for section in ("preprocessor", "encoder", "decoder", "joint"):
        known, inert = IMPLEMENTED[section], set(INERT[section].split())
        module = getattr(modules, known["_target_"].allowed[0].rpartition(".")[2])
        arguments = dict(inspect.signature(module.__init__).parameters)
        assert set(arguments) - {"self"} == (set(known) - {"_target_"}) ^ inert
        for name in set(known) & set(arguments):
            if arguments[name].default is not inspect.Parameter.empty:
                assert known[name].default == arguments[name].default, name


@pytest.mark.parametrize(
    "key, value",
    [
        ("encoder.self_attention_model", "rel_pos_local_attn"),
        ("encoder.subsampling", "striding"),
        ("encoder.conv_norm_type", "group_norm4"),
        ("encoder.some_future_switch", True),
        ("encoder._target_", "os.system"),
        ("encoder.dropout", {"_target_": "os.getcwd"}),
        ("encoder.dropout", "${oc.env:HOME}"),
        ("preprocessor.window_stride", 0.02),
        ("preprocessor.normalize", "all_features"),
        ("decoder.vocab_size", 7),
        ("decoding.durations", [0, 2, 4]),
        ("decoding.big_blank_durations", [2, 4]),
        ("joint.jointnet.activation", "tanh"),
        ("target", "nemo.collections.asr.models.EncDecCTCModelBPE"),
    ],
)
def test_an_unimplemented_setting_is_refused_by_name(tmp_path, key, value):
    def change(config, _):
        *parents, leaf = key.split(".")
        for parent in parents:
            config = config[parent]
        config[leaf] = value

    with pytest.raises(UserError, match=key):
        describe(write_tiny(tmp_path / "model.nemo", change=change))


@pytest.mark.parametrize(
    "change, message",
    [
        (
            lambda _, w: w["encoder.layers.1.conv.pointwise_conv2.bias"].fill_(torch.nan),
            "pointwise_conv2.bias holds NaN",
        ),
        (lambda config, _: config["encoder"].update(n_layers=3), "calls for encoder.layers.2"),
        (lambda config, _: config["encoder"].update(n_layers=1), "hold encoder.layers.1"),
        (lambda config, _: config["encoder"].update(use_bias=False), "bias, which its config does not call for"),
        (lambda config, _: config["encoder"].update(ff_expansion_factor=2), r"has shape \(128, 32\)"),
    ],
)
def test_weights_that_disagree_with_the_config_are_refused(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        Exported.of(write_tiny(tmp_path / "model.nemo", change=change))


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (lambda _: b"<!DOCTYPE html><html>Sign in</html>", "HTML page"),
        (lambda _: b"", "cut short"),
        (lambda data: data[: len(data) // 2], "cut short"),
    ],
)
@pytest.mark.parametrize("gzipped", [False, True])
def test_a_file_that_is_no_whole_checkpoint_is_named_for_what_it_is(tmp_path, damage, message, gzipped):
    path = write_tiny(tmp_path / "model.nemo", gzipped=gzipped)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=message):
        Exported.of(path)


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def test_pickled_code_does_not_run(tmp_path):
    path = write_tiny(tmp_path / "model.nemo", change=lambda _, weights: weights.update(x=Trap(tmp_path / "ran")))
    for load in (StateDict, restore):
        with pytest.raises(UserError, match="pickled"):
            load(path, tmp_path)
    assert not (tmp_path / "ran").exists()


def test_no_path_escapes_and_no_unknown_class_is_instantiated(tmp_path):
    def change(config, _):
        config["spec_augment"] = {"_target_": "builtins.open", "file": str(tmp_path / "ran"), "mode": "w"}

    (tmp_path / "inner").mkdir()
    path = write_tiny(tmp_path / "inner/model.nemo", change=change)
    with tarfile.open(path, "a") as archive:
        for name in ("../escaped", "../../escaped", str(tmp_path / "escaped")):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    assert Exported.of(path).model.layers == 2
    assert not list(tmp_path.rglob("escaped"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "family, overrides, tiers",
    [
        ("unified", {}, ["offline", *(f"{tier}ms{kind}" for tier in (1120, 560, 240) for kind in ("", "-cached"))]),
        ("unified", TDT, ["offline"]),
        ("eou", {}, ["160ms", "1280ms-six-port"]),
        ("nemotron", {}, ["320ms", "80ms", "560ms", "1120ms", "160ms"]),
    ],
)
def test_each_family_gets_its_published_tiers(tmp_path, family, overrides, tiers):
    assert list(preset_variants(describe(write_tiny(tmp_path / "model.nemo", family, overrides))[0])) == tiers
