import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.quantization import QuantType, quantize_dynamic

from nemo2onnx.core.arrays import relative_error
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json
from nemo2onnx.core.installation import PACKAGE
from nemo2onnx.export.calibrate.trial import extra_errors
from nemo2onnx.export.checkpoint.nemo_file import StateDict, read_config, read_tokenizer
from nemo2onnx.export.graph.builder import Builder
from nemo2onnx.export.graph.frame_layout import FRAMES
from nemo2onnx.export.graph.save import save_whole
from nemo2onnx.export.graph.store import Weights, write_store
from nemo2onnx.export.quantize.apply import encode_layer, quantize_graph, quantize_weights
from nemo2onnx.export.quantize.formats import FORMATS
from nemo2onnx.export.quantize.model_files import model_paths
from nemo2onnx.export.quantize.plan import LayerPlan, Plan
from nemo2onnx.export.quantize.true_rounding import with_true_rounding
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.windows import cut
from nemo2onnx.speech.clips import Clip, read_clips
from nemo2onnx.speech.words import word_errors, words
from nemo2onnx.stages.context import Context
from nemo2onnx.stages.metadata import read_blueprint
from nemo2onnx.standins.packing import write_nemo

UNIFIED = PACKAGE / "standins/data/unified.nemo"
KEY = "unified-offline-int8"


def one_layer(folder, matrix, layer, axis):
    inputs, outputs = matrix.shape
    write_store(folder / "float.weights", [("layer.weight", matrix)])
    quantize_weights(Weights(folder), Plan(recipe="", layers={"q": {"layer.weight": layer}}), folder)
    g = Builder(weights := Weights(folder))
    x = g.declare(g.op("Identity", g.input("x", np.float32, 1, axis, inputs)), 1, axis, inputs)
    g.output(g.linear(x, "layer"), "y", np.float32, 1, axis, outputs)
    save_whole(quantize_graph(g.model("one"), weights, {"layer.weight": layer}, "q"), weights, folder / "one.onnx")
    onnx.checker.check_model(folder / "one.onnx")
    return folder / "one.onnx"


@pytest.mark.parametrize("form, limit", [("int8-frame", 0.03), ("int8-block", 0.02), ("int4-block", 0.2)])
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("axis", [FRAMES, "step"])
def test_the_kernels_compute_what_calibration_predicts(tmp_path, form, limit, seed, axis):
    rng = np.random.default_rng(seed)
    inputs, outputs = rng.choice([33, 64, 200]), rng.choice([17, 64])
    matrix, rows = rng.standard_normal((inputs, outputs), np.float32), rng.standard_normal((5, inputs), np.float32)
    matrix[:, 0], rows[0], rows[1] = 0, 0, rows[1] * 1e6  # a dead output, digital silence, and a huge frame
    layer = LayerPlan(format=form, zero_point=128 if seed % 2 else 100, outliers={2: "3 7"} if seed % 3 else {})
    ((actual,),) = Session(one_layer(tmp_path, matrix, layer, axis)).run(rows[None])
    assert not actual[0].any()
    stored = FORMATS[form].decode(encode_layer(matrix, layer))[:inputs]
    assert (
        relative_error(actual, FORMATS[form].round_input(rows / layer.channel_gains(inputs), layer) @ stored, axis=1)
        < 2e-3
    )
    assert relative_error(actual, rows @ matrix, axis=1) < limit


@pytest.mark.parametrize("rows", [15, 16])  # at 16 the matrix changes sides
def test_true_rounding_sums_in_float32_and_overflows_as_float16(tmp_path, rows):
    matrix, x = np.eye(8, 4, 1, np.float32) * 1000, np.full((1, rows, 8), 0.5, np.float32)
    x[0, 3, 1] = 100
    path = with_true_rounding(one_layer(tmp_path, matrix, LayerPlan(format="float16"), rows), tmp_path / "true.onnx")
    expected = x @ matrix
    expected[0, 3, 2] = np.inf
    assert np.array_equal(Session(path).run(x)[0], expected)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    assert [types[node.output[0]] for node in graph.node if node.op_type == "MatMul"] == [onnx.TensorProto.FLOAT]


def test_int4_scales_beat_plain_rounding():
    matrix = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    blocks = matrix.T.reshape(256, -1, FORMATS["int4-block"].block)
    step = np.abs(blocks).max(axis=2, keepdims=True) / 7
    plain = relative_error(np.rint(blocks / step) * step, blocks)
    assert relative_error(FORMATS["int4-block"].decode(FORMATS["int4-block"].encode(matrix)), matrix) < 0.87 * plain


def with_changed_weights(workspace, tmp_path, change, *overrides, request=()):
    config = read_config(UNIFIED)
    weights = {name: torch.tensor(values) for name, values in StateDict(UNIFIED, tmp_path).items()}
    change(weights, config["encoder"]["n_layers"])
    write_nemo(tmp_path / "changed.nemo", config, read_tokenizer(UNIFIED, config["tokenizer"]["model_path"]), weights)
    workspace.configure(f"checkpoints.unified.file='{tmp_path / 'changed.nemo'}'", *overrides, request=request)


def plant_outliers(weights, layers, gain=300.0):
    """Three channels of each norm grow, and the weights that read them shrink alike: the function stays the same."""
    readers = {
        "norm_feed_forward1": ["feed_forward1.linear1"],
        "norm_self_att": [f"self_attn.linear_{part}" for part in "qkv"],
        "norm_conv": ["conv.pointwise_conv1"],
        "norm_feed_forward2": ["feed_forward2.linear1"],
    }
    for layer in range(layers):
        for norm, linears in readers.items():
            for part in ("weight", "bias"):
                weights[f"encoder.layers.{layer}.{norm}.{part}"][[5, 40, 99]] *= gain
            for linear in linears:
                weights[f"encoder.layers.{layer}.{linear}.weight"][:, [5, 40, 99]] /= gain


def blueprint_of(workspace, key):
    return read_blueprint(Context(workspace, workspace.settings, key, workspace.root))


def error_rate(recognizer, clips):
    errors = sum(word_errors(clip.text, recognizer.text(*recognizer.frames(clip))) for clip in clips)
    return errors / sum(len(words(clip.text)) for clip in clips)


@pytest.mark.slow
def test_planted_outliers_break_stock_int8_and_not_ours(fresh, tmp_path):
    with_changed_weights(fresh, tmp_path, plant_outliers)
    fresh.make(KEY)
    blueprint, clips = blueprint_of(fresh, KEY), read_clips(fresh.artifact("speech", "unified", "trial"))[:20]
    floats = blueprint.write_models("fp32", tmp_path / "float")
    onnx_model = tmp_path / "whole.onnx"
    save_whole(blueprint.graphs["encoder"], blueprint.weights, onnx_model)
    quantize_dynamic(onnx_model, tmp_path / "stock.onnx", op_types_to_quantize=["MatMul"], weight_type=QuantType.QUInt8)
    sets = (
        floats,
        floats | {"encoder": tmp_path / "stock.onnx"},
        model_paths(blueprint.target, blueprint.model, "int8", fresh.artifact("bundles", KEY)),
    )
    exact, stock, ours = (
        error_rate(Recognizer.load(blueprint.model, blueprint.geometry, paths), clips) for paths in sets
    )
    print(f"WER: float {exact:.1%}, stock int8 {stock:.1%}, ours {ours:.1%}")
    assert (exact, ours) == (0, 0)
    assert stock > 0.5
    layers = blueprint.plan.layers["int8"]
    assert {layer.format for name, layer in layers.items() if name.startswith("layers.")} == {"int8-frame"}
    assert layers["layers.0.feed_forward1.up.weight"].channel_gains(128)[[5, 40, 99]].min() >= 64


@pytest.mark.slow
def test_a_fast_plan_that_fails_gives_way_to_the_safer_one_and_then_to_none(sandbox, capsys):
    trials = sandbox.artifact("plans", "unified-int8", "measurements.json")
    fast = read_json(trials)["trials"]["fast"]["encoder"]["figure"]
    sandbox.configure(f"gates.int8.encoder={fast}")
    sandbox.make(KEY, start="calibrate", stop="metadata")
    assert "Moving to the safer plan: blockwise" in capsys.readouterr().out
    plan = read_json(sandbox.artifact("bundles", KEY, "manifest.json"))["quantization"]
    assert plan["recipe"] == "blockwise"
    assert plan["trial_seconds"] > 200 > plan["calibration_seconds"] > 20
    assert {layer["format"] for name, layer in plan["layers"]["int8"].items() if name.startswith("layers")} == {
        "int8-block"
    }

    sandbox.configure(f"gates.int8.encoder={0.1 * fast}")
    with pytest.raises(UserError, match="no int8 archive"):
        sandbox.stage("calibrate", "unified-int8")
    assert not list(sandbox.artifact("release").glob("*unified*int8*"))


def test_the_trial_is_apart_from_calibration_and_holds_the_hard_clips(demo):
    calibration, trial = (read_clips(demo.artifact("speech", "unified", name)) for name in ("calibration", "trial"))
    assert {clip.text for clip in calibration} & {clip.text for clip in trial} == {""}
    by_name = {clip.name: clip for clip in trial}
    assert by_name["long"].seconds >= 60
    assert np.abs(by_name["quiet"].samples).max() < 0.06
    assert not by_name["silence"].samples.any()
    assert len(by_name["one-word"].text.split()) == 1


@pytest.mark.parametrize("rate", [0.015, 0.03, 0.1])
def test_twenty_minutes_tell_noise_from_a_doubled_error_rate(fresh, rate):
    """3,200 words. Noise mends or breaks a word in 200, which is more than int8 changes on real weights."""
    settings, rng = compose(fresh.conf, []).calibration, np.random.default_rng(0)
    clips = [Clip(str(index), np.zeros(1), " ".join(f"w{n}" for n in range(32)), "de") for index in range(100)]

    def texts(wrong):
        return {
            c.name: " ".join("x" if bad else f"w{n}" for n, bad in enumerate(row))
            for c, row in zip(clips, wrong, strict=True)
        }

    for _ in range(25):
        wrong = rng.random((100, 32)) < rate
        noisy = wrong ^ (rng.random(wrong.shape) < np.where(wrong, 0.0025 / rate, 0.0025))
        doubled = wrong.copy()
        doubled.ravel()[rng.choice(np.flatnonzero(~wrong), wrong.sum(), replace=False)] = True
        assert extra_errors("", clips, texts(wrong), texts(noisy), settings).verdict == "passed"
        assert extra_errors("", clips, texts(wrong), texts(doubled), settings).verdict == "failed"


class MatMul(OpRun):
    """As the least forgiving GPU does it: every partial sum is rounded to the operands' own type."""

    def _run(self, left, right):
        if left.dtype != np.float16:
            return (left @ right,)
        total = np.zeros((*left.shape[:-1], right.shape[1]), np.float16)
        for index, row in enumerate(right):
            total += left[..., index, None] * row
        return (total,)


class QuickGelu(OpRun):
    op_domain = "com.microsoft"

    def _run(self, x, alpha):
        return (x * torch.sigmoid(torch.tensor(alpha * x)).numpy(),)


class MultiHeadAttention(OpRun):
    op_domain = "com.microsoft"

    def _run(self, query, keys, values, biases, _, scores, num_heads=None, scale=None):
        by_head = (query + biases[: query.shape[2]]).reshape(*query.shape[:2], num_heads, -1).transpose(0, 2, 1, 3)
        weights = torch.tensor(by_head @ keys.swapaxes(2, 3) + scores).softmax(-1).numpy()
        return ((weights @ values).transpose(0, 2, 1, 3).reshape(query.shape),)


@pytest.mark.slow
def test_what_could_overflow_float16_stays_float32(fresh, tmp_path):
    def change(weights, layers):
        plant_outliers(weights, 1, gain=2.0**16)

    key = "unified-offline-fp16"
    with_changed_weights(fresh, tmp_path, change, request=[key])
    fresh.make(key)
    blueprint = blueprint_of(fresh, key)
    formats = {name: layer.format for name, layer in blueprint.plan.layers["fp16"].items()}
    assert formats["layers.0.feed_forward1.up.weight"] != "float16"
    assert formats["layers.1.feed_forward1.up.weight"] == "float16"

    paths = model_paths(blueprint.target, blueprint.model, "fp16", fresh.artifact("bundles", key))
    model = onnx.load(paths["encoder"])
    values = onnx.shape_inference.infer_shapes(model).graph.value_info
    halves = {value.name for value in values if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    assert {node.op_type for node in model.graph.node if halves & {*node.input, *node.output}} == {"Cast", "MatMul"}
    clip = read_clips(fresh.artifact("speech", "unified", "gates"))[1]
    (window,) = cut(clip.samples, blueprint.model, blueprint.geometry)
    feed = {"audio_signal": window.features[None], "length": np.int64([window.length])}
    frames = ReferenceEvaluator(model, new_ops=[MatMul, QuickGelu, MultiHeadAttention]).run(None, feed)[0][0].T
    recognizer = Recognizer.load(blueprint.model, blueprint.geometry, paths)
    assert 0 < relative_error(frames, recognizer.frames(clip)[0]) < 0.01
    assert recognizer.text(frames) == clip.text


@pytest.mark.parametrize("key", ["unified-offline-int4", "eou-160ms-fp16"])
@pytest.mark.slow
def test_other_precisions_are_built_on_request_behind_the_same_gates(sandbox, key):
    sandbox.configure(request=[key])
    sandbox.make(key, start="calibrate")
    report = read_json(sandbox.parity(key))
    assert report["sample_text"] == read_json(sandbox.artifact("bundles", key, "manifest.json"))["sample"]["text"]
    assert report["checks"][f"{key[-4:]} encoder"]["figure"] > 0
    assert sandbox.archive(sandbox.settings.builds[key].archive).exists()


@pytest.mark.parametrize("precision", ["int8", "fp16"])
@pytest.mark.slow
def test_a_joint_whose_logits_share_an_offset_past_1000_keeps_its_words(fresh, tmp_path, precision):
    def change(weights, layers):
        weights["joint.joint_net.2.weight"] += 12  # the same for every token, so the best one stays the best

    key = f"unified-offline-{precision}"
    with_changed_weights(fresh, tmp_path, change, request=[key])
    fresh.make(key)
    assert np.load(fresh.artifact("reference", "unified-offline", "long.joiner.npy")).max() > 1000
    assert read_json(fresh.parity(key))["checks"][f"{precision} text"]["figure"] == 0
