"""Twins: the real checkpoints' exact configs with random weights, for measuring speed, size and memory.

Timings are only fair if the predictor runs about as often as it does on speech. With purely random weights greedy
search emits either nothing or ten tokens a frame, whatever the blank's bias. So a few units of the predictor and joint
are wired as a toggle: one projection of the encoder frame calls for an even token when high and an odd one when low,
and the predictor mutes the kind that came last. Which token it is remains up to the random weights.
"""

from pathlib import Path

import numpy as np
import soundfile
import torch
from torch import Tensor

from nemo2onnx.speech.shipped import SHIPPED
from nemo2onnx.standins.model import Network, random_model
from nemo2onnx.standins.packing import write_nemo

TOKENS_PER_FRAME = 0.4  # at most five a second
EVEN_UNITS, ODD_UNITS = slice(0, 64), slice(64, 128)  # of the joint's hidden layer
MUTE = 4.0
HIGH_STATE = 0.73  # about what the predictor's first unit holds after an even token


def write_twin(family: str, path: Path) -> None:
    """Write a full-size .nemo whose greedy search emits nonsense at about the rate of speech."""
    config, tokenizer, network = random_model(family)
    with torch.no_grad():
        drifts = family == "nemotron"
        frames = torch.cat([(_encode_settled if drifts else _encode)(network, audio) for audio in _recordings()])
        _remember_parity(network)
        _wire_toggle(network, frames, gain=6 if drifts else 3)
        _set_blank_bias(network, frames)
    write_nemo(path, config, tokenizer, network.state_dict())


def _recordings() -> list[Tensor]:
    """Return a shipped clip over faint noise, loud and quiet. Real recordings vary in level and are never silent."""
    speech = soundfile.read(SHIPPED / "sample.flac", dtype="float32")[0]
    noise = np.random.default_rng(0).random(len(speech), dtype=np.float32) - 0.5
    return [torch.from_numpy(gain * (speech + 0.004 * noise)) for gain in (1.0, 0.15)]


def _encode(network: Network, audio: Tensor) -> Tensor:
    features, length = network.preprocessor(input_signal=audio[None], length=torch.tensor([len(audio)]))
    frames = network.encoder(audio_signal=features, length=length)[0].mT
    return network.prompted(frames, ["auto"])[0]


def _encode_settled(network: Network, audio: Tensor) -> Tensor:
    """Encode the audio three times over and drop the first, as Nemotron's frames drift until its context is full."""
    frames = _encode(network, audio.repeat(3))
    return frames[len(frames) // 3 :]


def _remember_parity(network: Network) -> None:
    """Make the predictor's first unit high after an even token and zero otherwise."""
    embedding = network.decoder.prediction["embed"].weight
    lstm = network.decoder.prediction["dec_rnn"].lstm
    embedding[:, 0] = 0.0
    embedding[:-1:2, 0] = 1.0
    input_gate, forget_gate, candidate, output_gate = range(0, 4 * lstm.hidden_size, lstm.hidden_size)
    for layer in lstm.all_weights:
        for tensor in layer:
            tensor[candidate] = 0.0
        input_weight, _, input_bias, _ = layer
        input_weight[candidate, 0] = 2.0
        input_bias[[input_gate, forget_gate, output_gate]] = torch.tensor([8.0, -8.0, 8.0])


def _wire_toggle(network: Network, frames: Tensor, gain: int) -> None:
    joint = network.joint
    projections = frames @ joint.enc.weight.T
    # Favour a projection that moves from frame to frame over one that drifts with level or speaker.
    liveliest = (projections.diff(dim=0).abs().mean(0) / projections.std(0).sqrt()).argmax()
    direction = gain * joint.enc.weight[liveliest]
    # Measured values are rounded coarsely, so that the file does not depend on the order of a sum.
    centre = round(16 * float((frames @ direction).mean())) / 16
    for parity, (units, sign) in enumerate([(EVEN_UNITS, 1.0), (ODD_UNITS, -1.0)]):
        joint.enc.weight[units] = sign * direction
        joint.enc.bias[units] = 1.0 - sign * centre
        joint.pred.weight[units] = 0.0
        joint.pred.weight[units, 0] = -sign * MUTE / HIGH_STATE
        joint.pred.bias[units] = -MUTE * parity
        joint.joint_net[-1].weight[:, units] = 0.0
        joint.joint_net[-1].weight[parity:-1:2, units] = 0.125


def _set_blank_bias(network: Network, frames: Tensor) -> None:
    """Bisect for the lowest bias, in halves, at which search stays within its budget of tokens."""
    bias = network.joint.joint_net[-1].bias
    low, high = 0.0, 32.0
    while high - low > 0.5:
        bias[-1] = middle = (low + high) / 2
        low, high = (middle, high) if _emits_more(network, frames, TOKENS_PER_FRAME * len(frames)) else (low, middle)
    bias[-1] = high


def _emits_more(network: Network, frames: Tensor, budget: float) -> bool:
    decoder, joint = network.decoder, network.joint
    prediction, state = decoder.predict(None, None, add_sos=False, batch_size=1)
    for frame in frames:
        while (token := joint.joint(frame[None, None], prediction).argmax()) != decoder.blank_idx:
            if (budget := budget - 1) < 0:
                return True
            prediction, state = decoder.predict(token.view(1, 1), state, add_sos=False)
    return False
