"""Each gate can fail: damage a bundle in the way that it guards against, and packaging is refused."""

import re
import shlex
import shutil

import numpy as np
import onnx
import pytest
import soxr
from damaging import refused, rewrite, tensor
from onnx import numpy_helper
from tiny import write_tiny
from workspaces import command

from nemo2onnx.api import Model
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json
from nemo2onnx.core.settings import WordBudget
from nemo2onnx.export.calibrate.checks import compare_texts, logit_error
from nemo2onnx.export.parity.against_nemo import features
from nemo2onnx.runtime import pieces
from nemo2onnx.speech.audio import read_audio, write_wav
from nemo2onnx.speech.clips import Clip
from nemo2onnx.stages.context import Context
from nemo2onnx.stages.parity import read_candidate


def replace_input(name):
    """Feed the graph zeros where it reads the input `name`."""

    def apply(model):
        for node in model.graph.node:
            node.input[:] = ["zeroed" if value == name else value for value in node.input]
        model.graph.node.insert(0, onnx.helper.make_node("Sub", [name, name], ["zeroed"]))

    return apply


def test_a_transposed_float_weight_is_traced_to_its_layer(sandbox):
    rewrite(sandbox, "unified-offline-fp32", "encoder.onnx", tensor("layers.1.attention.out.weight", np.transpose))
    failed, diagnosis = refused(sandbox, "unified-offline-fp32")
    assert {"fp32 encoder, absolute", "fp32 encoder, relative"} <= failed
    assert diagnosis["first_diverging_layer"] == "layers.1"
    assert diagnosis["figure"] > diagnosis["limit"]
    assert diagnosis["clip"]


def test_a_transposed_int8_weight(sandbox):
    change = tensor("layers.1.attention.out.weight.int8.values", np.transpose)
    rewrite(sandbox, "unified-1120ms-int8", "encoder.int8.onnx", change)
    failed, diagnosis = refused(sandbox, "unified-1120ms-int8")
    assert "int8 weights" in failed
    assert "layers.1.attention.out.weight" in diagnosis["note"]


@pytest.mark.parametrize(
    "key, file, port, check",
    [
        ("eou-160ms-int8", "encoder.int8.onnx", "cache_last_channel", "int8 encoder"),
        ("eou-160ms-int8", "encoder.int8.onnx", "cache_last_time", "int8 encoder"),
        ("eou-1280ms-fp16", "streaming_encoder.fp16.onnx", "pre_cache", "fp16 encoder"),
        ("eou-1280ms-fp32", "streaming_encoder.onnx", "cache_last_channel", "fp32 tokens"),
        ("unified-offline-fp32", "decoder.onnx", "cell", "fp32 decoder, relative"),
        ("unified-offline-int8", "decoder.int8.onnx", "cell", "int8 decoder"),
        ("unified-offline-fp32", "joiner.onnx", "decoder_outputs", "fp32 joiner, absolute"),
        ("unified-offline-int8", "joiner.int8.onnx", "encoder_outputs", "int8 text"),
        ("unified-offline-int8", "joiner.int8.onnx", "decoder_outputs", "int8 joiner"),
        ("eou-1280ms-fp16", "streaming_encoder.fp16.onnx", "cache_last_channel", "fp16 text, decoder held fixed"),
        ("nemotron-560ms-int8", "encoder.int8.onnx", "prompt_index", "int8 prompt layers"),
    ],
)
def test_a_dropped_cache_state_or_prompt(sandbox, key, file, port, check):
    rewrite(sandbox, key, file, replace_input(port))
    assert check in refused(sandbox, key)[0]


def test_a_shifted_token_table(sandbox):
    path = sandbox.artifact("bundles", "unified-offline-int8", "tokens.txt")
    *pieces, blank = (line.split()[0] for line in path.read_text("utf-8").splitlines())
    shifted = [*pieces[1:], pieces[0], blank]
    path.write_text("".join(f"{piece} {index}\n" for index, piece in enumerate(shifted)), "utf-8")
    assert refused(sandbox, "unified-offline-int8")[0] == {"token table", "example text"}


@pytest.mark.parametrize(
    "key, file, change, also",
    [
        ("eou-160ms-int8", "encoder.int8.onnx", {"chunk_shift": "24"}, set()),
        ("unified-offline-int8", "encoder.int8.onnx", {"normalize_type": ""}, {"example text"}),
        ("unified-1120ms-int8", "decoder.int8.onnx", {"streaming_model_type": ""}, {"example runs"}),
    ],
)
def test_a_wrong_metadata_value(sandbox, key, file, change, also):
    def apply(model):
        onnx.helper.set_model_props(model, {entry.key: entry.value for entry in model.metadata_props} | change)

    rewrite(sandbox, key, file, apply)
    assert {"metadata", *also} <= refused(sandbox, key)[0]


def test_an_example_without_its_model_type(sandbox):
    sandbox.edit("artifacts/bundles/unified-offline-fp32/example.py", 'model_type="nemo_transducer",', "")
    assert refused(sandbox, "unified-offline-fp32")[0] == {"example runs"}


def test_a_runtime_that_hears_nothing(sandbox):
    write_wav(sandbox.artifact("bundles", "unified-offline-fp32", "test_wavs/0.wav"), np.zeros(16000, np.float32))
    failed, diagnosis = refused(sandbox, "unified-offline-fp32")
    assert failed == {"example text"}
    assert "no text where" in diagnosis["note"]


def test_a_file_cut_short(sandbox):
    path = sandbox.artifact("bundles", "eou-160ms-int8", "encoder.int8.onnx")
    path.write_bytes(path.read_bytes()[:100_000])
    assert refused(sandbox, "eou-160ms-int8")[0] == {"graphs run"}


def test_features_that_differ_from_nemos(sandbox):
    path = sandbox.artifact("reference", "eou-1280ms", "sample.features.npy")
    np.save(path, np.roll(np.load(path), 1, axis=1))
    assert refused(sandbox, "eou-1280ms-fp32")[0] == {"features"}


def test_a_float16_overflow_that_the_cpu_kernels_hide(sandbox):
    """The same function, with one product's input scaled past float16's range and its output scaled back.

    It is a product with the matrix on the right: for those, a CPU rounds nothing.
    """

    def apply(model):
        nodes, make = list(model.graph.node), onnx.helper.make_node
        index = next(i for i, n in enumerate(nodes) if "layers.1.attention.key_value" in "".join(n.input))
        before = nodes[index - 1]
        after = next(node for node in nodes[index:] if node.op_type == "Cast")
        model.graph.initializer.append(numpy_helper.from_array(np.float32(2**20), "gain"))
        nodes.insert(nodes.index(after) + 1, make("Div", ["wide", "gain"], after.output))
        nodes.insert(index - 1, make("Mul", [before.input[0], "gain"], ["scaled"]))
        before.input[0], after.output[0] = "scaled", "wide"
        model.graph.CopyFrom(
            onnx.helper.make_graph(nodes, "g", model.graph.input, model.graph.output, model.graph.initializer)
        )

    rewrite(sandbox, "eou-1280ms-fp16", "streaming_encoder.fp16.onnx", apply)
    assert refused(sandbox, "eou-1280ms-fp16")[0] == {"fp16 arithmetic", "fp16 arithmetic, worst clip"}


def test_a_bundle_changed_after_its_gates_is_not_packed(sandbox):
    sandbox.artifact("bundles", "eou-160ms-int8", "tokens.txt").write_text("")
    with pytest.raises(UserError, match="have not passed"):
        sandbox.stage("package", "eou-160ms-int8")


def test_a_model_that_says_nothing_does_not_pass_by_agreeing_with_nemo(fresh, tmp_path):
    write_tiny(tmp_path / "mute.nemo", change=lambda _, weights: weights["joint.joint_net.2.bias"][-1].fill_(99))
    fresh.configure(f"checkpoints.unified.file='{tmp_path / 'mute.nemo'}'")
    with pytest.raises(UserError, match="NeMo itself gives no text"):
        fresh.make("unified-offline-fp32")
    assert read_json(fresh.parity("unified-offline-fp32"))["checks"]["example text"]["verdict"] == "failed"


@pytest.mark.slow
def test_a_correct_build_passes_with_logits_past_1000_and_a_twins_text_is_not_applicable(fresh, tmp_path):
    def change(_, weights):
        weights["joint.joint_net.2.weight"] *= 2000
        weights["joint.joint_net.2.bias"][-1] = 1500

    write_tiny(tmp_path / "loud.nemo", overrides={"joint.jointnet.joint_hidden": 640}, change=change)
    fresh.configure(f"checkpoints.unified.file='{tmp_path / 'loud.nemo'}'", "checkpoints.unified.kind=twin")
    fresh.make("unified-offline-fp32")
    checks = read_json(fresh.parity("unified-offline-fp32"))["checks"]
    assert np.abs(np.load(fresh.artifact("reference", "unified-offline", "long.joiner.npy"))).max() > 1000
    assert [checks[name]["verdict"] for name in ("fp32 tokens", "example text")] == ["not applicable"] * 2
    assert [path.name[-13:] for path in fresh.artifact("release").glob("*.bz2")] == ["-twin.tar.bz2"]


@pytest.mark.parametrize(
    "expected, actual, verdict",
    [
        (["", ""], ["", ""], "failed"),
        (["Red, fox! Runs", "over the hill"], ["red fox runs", "over the hill"], "passed"),
        (["red fox runs", "over the hill"], ["red box runs", "over the hill"], "passed"),
        (["red fox runs", "over the hill"], ["red fox runs", ""], "failed"),
        (["red fox runs", "over the hill"], ["bed box guns", "over a mill"], "failed"),
    ],
)
def test_texts_are_compared_by_the_word_and_an_emptied_clip_always_fails(expected, actual, verdict):
    clips = [Clip(name, np.zeros(1), "three spoken words") for name in "ab"]
    expected, actual = (dict(zip("ab", texts, strict=True)) for texts in (expected, actual))
    assert compare_texts("text", clips, expected, actual, WordBudget(share=0, floor=3)).verdict == verdict


def test_a_runtime_that_loses_words_only_in_long_recordings(sandbox, monkeypatch):
    hear = pieces.PieceListener._hear
    monkeypatch.setattr(pieces.PieceListener, "_hear", lambda *a: [] if 70 * 50 < a[2] < 90 * 50 else hear(*a))
    assert refused(sandbox, "unified-offline-int8", with_long_recordings=True)[0] == {"long recordings"}


def test_every_streaming_tiers_text_gate_covers_the_long_clip_and_100_words(demo):
    for report in map(read_json, demo.artifact("parity").glob("*ms-*.json")):
        assert "long" not in report["sampled_clips"]
        assert sum(map(int, re.findall(r"of (\d+) words", report["checks"]["example text"]["note"]))) >= 100


def test_a_logit_that_is_always_far_down_does_not_hide_the_error_of_the_others():
    rng = np.random.default_rng(0)
    exact = rng.normal(0, 3, (32, 100)).astype(np.float32)
    noise = rng.normal(0, 1, exact.shape).astype(np.float32)
    plain = logit_error(exact + noise, exact, 100)
    exact[:, 7] = -1000
    assert logit_error(exact + noise, exact, 100) == pytest.approx(plain, rel=0.05)
    risen = exact.copy()
    risen[:, 7] = 20
    assert logit_error(risen, exact, 100) > 0.9


def test_a_quiet_recording_without_high_frequencies_passes_the_features_gate(sandbox):
    clip = sandbox.artifact("speech", "unified", "gates", "quiet.wav")
    write_wav(clip, soxr.resample(soxr.resample(read_audio(clip), 16000, 4000), 4000, 16000) / 30)
    sandbox.stage("reference", "unified-offline")
    candidate = read_candidate(Context(sandbox, sandbox.settings, "unified-offline-fp32", sandbox.root))
    (case,) = (case for case in candidate.cases if case.clip.name == "quiet")
    assert np.abs(case.windows[0].features - candidate.expected(case, "features")).max() > 0.002
    assert features(candidate).figure < 0.001


@pytest.mark.slow
def test_a_tier_that_fails_with_the_fast_plan_names_the_command_for_the_safer_one(sandbox):
    key = "unified-1120ms-int8"
    figure = read_json(sandbox.parity(key))["checks"]["int8 encoder"]["figure"]
    sandbox.configure(f"gates.int8.encoder={0.97 * figure}")
    with pytest.raises(UserError, match="needs the safer plan") as failure:
        sandbox.stage("parity", key)
    program, verb, build, *overrides = shlex.split(re.search("with: (.*)", str(failure.value))[1])
    assert (program, verb, build) == ("nemo2onnx", "build", key)
    sandbox.configure(*overrides)
    sandbox.make(key, start="calibrate")
    assert read_json(sandbox.artifact("plans", "unified-int8", "plan.json"))["recipe"] == "blockwise"


def test_a_bundle_whose_gates_failed_or_never_ran_is_run_only_on_request(sandbox, tmp_path):
    key = "unified-offline-int8"
    bundle = sandbox.artifact("bundles", key)
    sample = bundle / "test_wavs/0.wav"
    text = Model(bundle).transcribe(sample).text
    with pytest.raises(UserError, match="no record that its gates ran"):
        Model(shutil.copytree(bundle, tmp_path / "copy"))
    sandbox.edit(f"artifacts/bundles/{key}/example.py", 'model_type="nemo_transducer",', "")
    with pytest.raises(UserError, match="changed since its gates ran"):
        Model(bundle)
    refused(sandbox, key)
    assert (
        "failed the gate `example runs`" in command(bundle, "nemo2onnx", "transcribe", ".", sample, check=False).stdout
    )
    assert command(bundle, "nemo2onnx", "transcribe", ".", sample, "--allow-unverified").stdout == f"{text}\n"


@pytest.mark.slow
def test_int4s_wider_limits_still_refuse_a_broken_encoder(sandbox):
    sandbox.configure(request=[key := "eou-160ms-int4"])
    sandbox.make(key, start="calibrate")
    rewrite(sandbox, key, "encoder.int4.onnx", replace_input("cache_last_time"))
    assert "int4 encoder" in refused(sandbox, key)[0]
