import random
from collections import Counter

import numpy as np
import pytest
import torch
from tiny import SAMPLE, TDT, Exported, write_tiny

from nemo2onnx.core.arrays import relative_error
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.export.graph.full_context import BLOCK
from nemo2onnx.export.parity import reference
from nemo2onnx.runtime.encoder import encode, encode_batch
from nemo2onnx.runtime.features import log_mel
from nemo2onnx.runtime.windows import Window, cut
from nemo2onnx.speech.clips import Clip

OFFLINE = Geometry("offline")
SIX_PORT = Geometry.from_context("six-port", (70, 1))


@pytest.fixture(scope="module")
def unified(tmp_path_factory):
    return Exported.of(write_tiny(tmp_path_factory.mktemp("unified") / "model.nemo"))


@pytest.fixture(scope="module")
def eou(tmp_path_factory):
    return Exported.of(write_tiny(tmp_path_factory.mktemp("eou") / "model.nemo", "eou"))


def add_ctc_head(config, weights):
    config["target"] = "nemo.collections.asr.models.hybrid_rnnt_ctc_bpe_models.EncDecHybridRNNTCTCBPEModel"
    config["aux_ctc"] = {"decoder": {"_target_": "nemo.collections.asr.modules.ConvASRDecoder"}}
    weights["ctc_decoder.decoder_layers.0.weight"] = torch.ones(3, 3, 1)


@pytest.mark.parametrize("seed", range(28))
def test_random_configs_match_nemo(seed, tmp_path):
    rng = random.Random(seed)
    mode = ("offline", "buffered", "cache-aware", "six-port", "offline", "prompted", "cached")[seed % 7]
    family = {"offline": "unified", "buffered": "unified", "cached": "unified", "prompted": "nemotron"}.get(mode, "eou")
    heads, chunk = rng.choice([1, 2, 3, 4]), rng.choice([1, 2, 4, 8] if mode == "six-port" else [1, 2, 3, 7])
    overrides = {
        "preprocessor.features": rng.choice([80, 128]),
        "encoder.n_layers": rng.randint(1, 3),
        "encoder.n_heads": heads,
        "encoder.d_model": heads * rng.choice([6, 8, 16]),
        "encoder.ff_expansion_factor": rng.choice([2, 4]),
        "encoder.subsampling_conv_channels": rng.choice([-1, 5, 16]),
        "encoder.use_bias": rng.random() < 0.5,
        "encoder.xscaling": rng.random() < 0.5,
        "encoder.untie_biases": rng.random() < 0.7,
        "encoder.conv_kernel_size": rng.choice([3, 9, 15]),
        "encoder.conv_norm_type": rng.choice(["batch_norm", "layer_norm"]),
        "decoder.prednet.pred_rnn_layers": rng.randint(1, 3),
        "decoder.prednet.pred_hidden": rng.choice([8, 33]),
        "joint.jointnet.dropout": rng.choice([0.0, 0.2]),
    }
    left, language, target = chunk * rng.randint(1, 9), "auto", None
    if mode == "offline":
        geometry, target = OFFLINE, rng.choice(["sherpa-onnx", "onnx-asr"])
        overrides |= {"encoder.causal_downsampling": rng.random() < 0.3} | (TDT if seed % 7 else {})
        overrides["encoder.conv_context_size"] = rng.choice([None, "causal"])
    elif mode in ("buffered", "cached"):
        geometry = Geometry.from_context(mode, (left + rng.randint(0, 2), chunk, rng.randint(0, 5)))
    else:
        geometry = Geometry.from_context("cache-aware" if mode == "prompted" else mode, (left, chunk - 1))
        overrides |= {"encoder.att_context_size": [left, chunk - 1], "encoder.att_context_probs": None}
        language = rng.choice(["auto", "de-DE", "ja-JP"])
    path = write_tiny(
        tmp_path / "model.nemo",
        family,
        overrides,
        seed,
        change=add_ctc_head if family != "nemotron" and rng.random() < 0.3 else None,
        dtype=rng.choice([torch.float32, torch.float16, torch.bfloat16]),
        gzipped=rng.random() < 0.3,
    )
    exported, samples = Exported.of(path), SAMPLE[: rng.randint(40_000, 70_000)]
    exported.assert_matches_nemo(geometry, samples, language, target)
    features = log_mel(samples, exported.model.mels, exported.model.normalize)
    assert np.abs(features - reference._features(exported.nemo, samples)).max() < 0.01


@torch.inference_mode()
def test_a_chunk_that_does_not_divide_the_left_context_still_starts_on_the_masks_grid(unified):
    geometry = Geometry.from_context("buffered", (70, 13, 2))
    assert {window.first for window in cut(SAMPLE, unified.model, geometry)} == set(range(0, 79, 13))
    unified.assert_matches_nemo(geometry)


@pytest.mark.parametrize("context", [(70, 1, 2), (70, 7, 7), (4, 7, 0)])
def test_a_cached_tier_starts_as_the_buffered_one_and_then_only_approximates_it(unified, context):
    cached, buffered = (Geometry.from_context(mode, context) for mode in ("cached", "buffered"))
    clip = Clip("", SAMPLE[:48_000], "", "auto")
    (ours,), (exact,) = (unified.recognizer(geometry).frames(clip) for geometry in (cached, buffered))
    assert relative_error(ours[: cached.chunk], exact[: cached.chunk]) < 2e-3
    assert relative_error(ours[:30], exact[:30]) > 2e-3
    unified.assert_matches_nemo(cached, clip.samples)


@pytest.mark.parametrize("mode, context", [("cached", (6, 2, 3)), ("cache-aware", (6, 1))])
def test_streams_that_started_at_different_times_share_a_batch(unified, eou, mode, context):
    exported, geometry = unified if mode == "cached" else eou, Geometry.from_context(mode, context)
    encoder, windows = exported.recognizer(geometry).encoder, cut(SAMPLE[:40_000], exported.model, geometry)
    states, frames = [encoder.zeros(2)], []
    for window in windows:
        out, _, *state = encoder.run(window.features[None], [window.length], *states[-1])
        states.append(state)
        frames.append(out[0])
    stacked = [np.concatenate(parts) for parts in zip(*states[:-1], strict=True)]
    out, _, *state = encoder.run(np.stack([w.features for w in windows]), [w.length for w in windows], *stacked)
    assert relative_error(out, np.stack(frames)) < 1e-5
    for ours, parts in zip(state, zip(*states[1:], strict=True), strict=True):
        assert relative_error(ours.astype(np.float32), np.concatenate(parts).astype(np.float32)) < 1e-5


def test_up_to_ten_tokens_on_one_frame_match_nemo(unified):
    decisions = unified.assert_matches_nemo(OFFLINE)
    assert max(Counter(frame for frame, token, _ in decisions if token != unified.model.blank).values()) == 10


@torch.inference_mode()
def test_a_clip_is_encoded_alike_alone_and_beside_others_of_any_length_or_size(unified):
    rng, encoder = np.random.default_rng(0), unified.recognizer(OFFLINE, "onnx-asr").encoder
    lengths = [1, 2, 7, 8, 9, 15, 16, 17, 100, 131]
    clips = [[Window(rng.standard_normal((128, length), np.float32), length)] for length in lengths]
    huge = [Window(np.full((128, 140), 1e6, np.float32), 140)]
    for clip, (together,) in zip(clips, encode_batch(encoder, [*clips, huge]), strict=False):
        assert relative_error(together, reference.encode(unified.nemo, OFFLINE, clip)[0], axis=1) < 1e-4


@torch.inference_mode()
@pytest.mark.parametrize("frames", [BLOCK, BLOCK + 1, 2 * BLOCK + 1, 3 * BLOCK - 1])
def test_blocks_of_queries_leave_no_seam(unified, frames):
    rng, encoder = np.random.default_rng(frames), unified.recognizer(OFFLINE, "onnx-asr").encoder
    clips = [[Window(rng.standard_normal((128, mels), np.float32), mels)] for mels in (8 * frames, 5 * frames + 3)]
    for clip, (ours,) in zip(clips, encode_batch(encoder, clips), strict=True):
        assert relative_error(ours, reference.encode(unified.nemo, OFFLINE, clip)[0], axis=1) < 1e-4


@torch.inference_mode()
def test_no_length_limit_hides_at_nemos_5000_positions(tmp_path):
    exported = Exported.of(write_tiny(tmp_path / "model.nemo", overrides={"encoder.n_heads": 1, "encoder.n_layers": 1}))
    windows = [Window(np.random.default_rng(0).standard_normal((128, 40_200), np.float32), 40_200)]
    (ours,) = encode(exported.recognizer(OFFLINE).encoder, windows)
    assert len(ours) == 5025
    assert relative_error(ours, reference.encode(exported.nemo, OFFLINE, windows)[0], axis=1) < 1e-4


@torch.inference_mode()
def test_a_buffered_graph_takes_windows_longer_than_its_own(unified):
    geometry = Geometry.from_context("buffered", (14, 7, 2))
    windows = [Window(np.random.default_rng(0).standard_normal((128, 501), np.float32), 500)]
    (ours,) = encode(unified.recognizer(geometry).encoder, windows)
    assert relative_error(ours, reference.encode(unified.nemo, geometry, windows)[0], axis=1) < 1e-4


@torch.inference_mode()
def test_a_six_port_step_is_eight_of_nemos_own_and_keeps_nemos_caches(eou):
    encoder, nemo = eou.recognizer(SIX_PORT).encoder, eou.nemo.encoder
    nemo.set_default_att_context_size([70, 1])
    mel = np.tile(log_mel(SAMPLE, 128, False), 2)[None]
    state, theirs = encoder.zeros(2), nemo.get_initial_cache_state()
    for step in range(11):
        frames, length, *state = encoder.run(mel[:, :, 128 * step : 128 * (step + 1)], [128], *state)
        expected = []
        for end in range(128 * step + 9, 128 * (step + 1), 16):
            window = torch.tensor(mel[:, :, max(end - 25, 0) : end])
            new, _, *theirs = nemo.cache_aware_stream_step(
                window, torch.tensor([window.shape[2]]), *theirs, False, drop_extra_pre_encoded=2 * (end > 9)
            )
            expected.append(new[0].T.numpy())
        assert length.tolist() == [16]
        assert relative_error(frames[0].T, np.concatenate(expected), axis=1) < 1e-4
        for ours, nemos in zip(state[1:], theirs, strict=True):
            assert relative_error(ours, nemos.numpy()) < 1e-4


def test_streams_of_different_languages_share_a_batch(tmp_path):
    exported = Exported.of(write_tiny(tmp_path / "model.nemo", "nemotron"))
    recognizer = exported.recognizer(Geometry.from_context("cache-aware", (56, 3)))
    clips = [Clip("", SAMPLE[: 20_000 + 5000 * n], "", language) for n, language in enumerate(["de", "auto", "en_us"])]
    together = recognizer.frames(*clips)
    for clip, frames in zip(clips, together, strict=True):
        assert relative_error(frames, recognizer.frames(clip)[0]) < 1e-5
    assert relative_error(together[0][:8], together[2][:8]) > 0.01


@pytest.mark.parametrize("mode, context", [("buffered", (70, 7, 7)), ("cache-aware", (70, 1)), ("six-port", (70, 1))])
def test_the_windows_reach_past_the_last_sample(eou, mode, context):
    geometry = Geometry.from_context(mode, context)
    for length in (1, 159, 12_800, 20_479, 20_481):
        assert len(cut(SAMPLE[:length], eou.model, geometry)) * geometry.step * 1280 >= length
