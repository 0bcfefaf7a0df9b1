"""Compute NeMo's own outputs for a variant's cases. Nothing here shares code with the graph builder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from nemo2onnx.core.architecture import END_OF_TURN, Architecture
from nemo2onnx.core.arrays import Array, Floats
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import write_json
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.export.calibrate.replay import predictor_inputs
from nemo2onnx.export.parity.cached_scheme import cached_scheme
from nemo2onnx.export.parity.cases import MOST_COMPARED_FRAMES, Case, sketch
from nemo2onnx.runtime.windows import Window, new_frames


@torch.inference_mode()
def write_reference(nemo: Any, model: Architecture, geometry: Geometry, cases: list[Case], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for case in tqdm(cases, "NeMo", leave=False, disable=None):
        if model.prompts:
            nemo.set_inference_prompt(case.clip.language)  # without this, NeMo silently skips the prompt layers
        with _layer_sketches(nemo, geometry.step if geometry.mode == "cached" else None) as layers:
            outputs = encode(nemo, geometry, case.windows)
        frames = np.concatenate(outputs)
        arrays: dict[str, Array] = {
            "features": _features(nemo, case.clip.samples),
            "frames": frames[:MOST_COMPARED_FRAMES],
            "layers": np.stack([np.concatenate(sketches)[:MOST_COMPARED_FRAMES] for sketches in layers]),
        }
        if case.whole:
            frames = new_frames(case.windows, outputs) if geometry.mode == "buffered" else frames
            arrays["decisions"] = np.array(greedy(nemo, frames), np.int64)
        if case.clip.name == "long" and not model.is_ctc:
            arrays |= _heads(nemo, *predictor_inputs(model, arrays["frames"]))
        for name, values in arrays.items():
            np.save(folder / f"{case.clip.name}.{name}.npy", values)
    write_json(folder / "facts.json", _facts(nemo))


def encode(nemo: Any, geometry: Geometry, windows: list[Window]) -> list[Floats]:
    encoder = nemo.encoder
    encoder.set_default_att_context_size(list(geometry.context) or [-1] * len(encoder.att_context_size))
    if geometry.mode == "six-port":
        # Its steps must add up to NeMo's pass over the whole stream under the same mask, from the very first frame.
        whole = Window(np.concatenate([w.features for w in windows], axis=1), sum(w.length for w in windows))
        return [_forward(encoder, whole)[: geometry.step * len(windows)]]
    if geometry.mode == "cached":
        return cached_scheme(encoder, geometry, windows, nemo.preprocessor.featurizer.normalize == "per_feature")
    if geometry.mode != "cache-aware":
        outputs = [_forward(encoder, window) for window in windows]
        if hasattr(nemo, "joint"):
            return outputs
        return [nemo.decoder(encoder_output=torch.tensor(frames.T[None]))[0].numpy() for frames in outputs]
    steps = encoder.streaming_cfg
    shift = steps.shift_size[1]
    if shift != geometry.step_mels or shift + steps.pre_encode_cache_size[1] != geometry.window_mels:
        raise UserError(f"NeMo steps this checkpoint differently from the export: {steps}")
    state = encoder.get_initial_cache_state()
    outputs = []
    for window in windows:
        frames, _, *state = encoder.cache_aware_stream_step(*_tensors(window), *state, keep_all_outputs=False)
        outputs.append(nemo._apply_prompt_to_encoded(frames)[0].T.numpy())
    return outputs


def greedy(nemo: Any, frames: Floats) -> list[tuple[int, int, int]]:
    """Return the frame, token and duration of every decision of NeMo's greedy search. It restarts after each turn."""
    from nemo.collections.asr.parts.submodules.rnnt_greedy_decoding import GreedyRNNTInfer, GreedyTDTInfer

    if not hasattr(nemo, "joint"):
        (hypothesis,) = nemo.decoding.decoding(
            decoder_output=torch.tensor(frames[None]), decoder_lengths=torch.tensor([len(frames)])
        )[0]
        return [(frame, int(token), 0) for frame, token in enumerate(hypothesis.y_sequence)]
    pieces, durations = list(nemo.joint.vocabulary), list(nemo.cfg.decoding.durations)
    common = {
        "decoder_model": nemo.decoder,
        "joint_model": nemo.joint,
        "blank_index": len(pieces),
        "max_symbols_per_step": 10,
    }
    infer = GreedyTDTInfer(**common, durations=durations) if durations else GreedyRNNTInfer(**common)
    whole = torch.tensor(np.ascontiguousarray(frames))
    joint_step = infer._joint_step
    decisions: list[tuple[int, int, int]] = []

    def record(frame: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        scores = joint_step(frame, *args, **kwargs)
        row = scores[0, 0, 0]
        token = row[: len(pieces) + 1].argmax()
        duration = row[len(pieces) + 1 :].argmax() if durations else 0
        decision = (int(frame.storage_offset()) // whole.shape[1], int(token), int(duration))
        # On a blank of no duration, the TDT search asks the same question until it runs out of symbols.
        if token != len(pieces) or decisions[-1:] != [decision]:
            decisions.append(decision)
        if token != len(pieces) and pieces[token] in END_OF_TURN:
            raise _TurnEnded
        return scores

    infer._joint_step = record
    start = 0
    while start < len(whole):
        try:
            infer(encoder_output=whole[start:].T[None], encoded_lengths=torch.tensor([len(whole) - start]))
            break
        except _TurnEnded:
            start = decisions[-1][0] + max(decisions[-1][2], 1)
    return decisions


class _TurnEnded(Exception):
    pass


def _tensors(window: Window) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor(window.features[None]), torch.tensor([window.length])


def _forward(encoder: Any, window: Window) -> Floats:
    features, length = _tensors(window)
    frames, length = encoder(audio_signal=features[:, :, : window.length], length=length)
    valid: Floats = frames[0, :, : length[0]].T.numpy()
    return valid


def _features(nemo: Any, samples: Floats) -> Floats:
    features, length = nemo.preprocessor(input_signal=torch.tensor(samples[None]), length=torch.tensor([len(samples)]))
    valid: Floats = features[0, :, : length[0]].numpy()
    return valid


def _heads(nemo: Any, tokens: list[int], frames: Floats) -> dict[str, Array]:
    state = None
    states = []
    logits = []
    for token, frame in zip([None, *tokens], torch.tensor(frames), strict=True):
        label = None if token is None else torch.tensor([[token]])
        prediction, state = nemo.decoder.predict(label, state, add_sos=False, batch_size=1)
        states.append(torch.cat([part.ravel() for part in state]))
        # `joint()` is avoided because on a CPU it adds a log-softmax, which the runtimes apply themselves.
        logits.append(nemo.joint.joint_net(nemo.joint.enc(frame) + nemo.joint.pred(prediction[0, 0])))
    return {"decoder": torch.stack(states).numpy(), "joiner": torch.stack(logits).numpy()}


def _facts(nemo: Any) -> dict[str, object]:
    """Read from NeMo's loaded modules the facts that a bundle gives its runtime."""
    facts = {
        "pieces": nemo.tokenizer.ids_to_tokens(list(range(nemo.tokenizer.vocab_size))),
        "mels": nemo.preprocessor.featurizer.nfilt,
        "normalize": nemo.preprocessor.featurizer.normalize == "per_feature",
    }
    if not hasattr(nemo, "joint"):
        return facts
    return facts | {
        "durations": nemo.joint.num_extra_outputs,
        "prompts": dict(nemo.cfg.model_defaults.prompt_dictionary) if hasattr(nemo, "prompt_kernel") else {},
        "predictor_layers": nemo.decoder.pred_rnn_layers,
        "predictor_width": nemo.decoder.pred_hidden,
    }


@contextmanager
def _layer_sketches(nemo: Any, kept: int | None) -> Iterator[list[list[Floats]]]:
    """Collect the first layer's input and each layer's output, call by call, up to `kept` frames of each."""
    layers = nemo.encoder.layers
    seen: list[list[Floats]] = [[] for _ in range(len(layers) + 1)]

    def record(layer: Any, args: Any, kwargs: dict[str, Any], output: Any) -> None:
        index = list(layers).index(layer)
        if index == 0:
            seen[0].append(sketch(kwargs["x"].numpy())[:kept])
        seen[index + 1].append(sketch((output[0] if isinstance(output, tuple) else output).numpy())[:kept])

    hooks = [layer.register_forward_hook(record, with_kwargs=True) for layer in layers]
    yield seen
    for hook in hooks:
        hook.remove()
