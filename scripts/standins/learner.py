"""The training-time forward pass: NeMo's layers, under the front ends and limited contexts that runtimes impose."""

import random

import torch
from nemo.collections.asr.parts.preprocessing.features import FilterbankFeatures
from torch import Tensor
from torch.nn import functional

from nemo2onnx.standins.model import Network
from scripts.standins.batches import Batch

LOG_GUARD = 2.0**-24
# Un-normalised features are learnt as (x + shift) * scale, which is folded into the first convolution on saving.
RAW_SHIFT, RAW_SCALE = 10.0, 0.25
# Each batch draws one (chunk, frames seen beyond it), or None for unlimited attention.
CONTEXTS: dict[str, list[tuple[int, int] | None]] = {
    "unified": [None, None, (7, 7), (2, 5), (1, 2), (1, 2), (1, 0)],
    "eou": [(2, 0)],
    "nemotron": [(1, 0), (1, 0), (2, 0), (4, 0), (7, 0), (14, 0)],
}
LEFT_CONTEXT = {"unified": 70, "eou": 70, "nemotron": 56}


class Learner:
    """Computes the loss of a network on a batch."""

    def __init__(self, network: Network, family: str, seed: int) -> None:
        self.network = network
        self.causal = family != "unified"
        self.rng = random.Random(seed)
        self.contexts, self.left = CONTEXTS[family], LEFT_CONTEXT[family]
        # sherpa-onnx's offline front end has a Povey window and stops at 7600 Hz.
        hann = torch.hann_window(400, periodic=False)
        self.front_ends = [(hann, network.preprocessor.featurizer.fb[0])] * 2
        if not self.causal:
            self.front_ends.append((hann**0.85, FilterbankFeatures(nfilt=128, n_fft=512, highfreq=7600).fb[0]))

    def loss(self, batch: Batch) -> Tensor:
        decoder, joint = self.network.decoder, self.network.joint
        frames = self._encode(self._subsample(self._features(torch.from_numpy(batch.audio))))
        encoded = joint.enc(self.network.prompted(frames, batch.prompts))
        blank = decoder.blank_idx
        longest = max(map(len, batch.histories))
        tokens = torch.tensor([[blank, *history] + [blank] * (longest - len(history)) for history in batch.histories])
        predicted = joint.pred(decoder.prediction["dec_rnn"](decoder.prediction["embed"](tokens.T))[0])
        row, frame, history, emitted, token, alternative = torch.tensor(batch.decisions).T
        scores = joint.joint_net(encoded[row, frame] + predicted[emitted, history]).log_softmax(-1)
        first, second = scores.gather(1, torch.stack([token, alternative], 1)).T
        loss: Tensor = -torch.where(token == alternative, first, torch.logaddexp(first, second)).mean()
        return loss

    def inference_weights(self) -> dict[str, Tensor]:
        """Return the state dict, with the features' shift and scale folded in, so that it takes NeMo's features."""
        weights = self.network.state_dict()
        if self.causal:
            first = "encoder.pre_encode.conv.0"
            weights[f"{first}.weight"] = kernel = weights[f"{first}.weight"] * RAW_SCALE
            weights[f"{first}.bias"] = weights[f"{first}.bias"] + RAW_SHIFT * kernel.sum((1, 2, 3))
        return weights

    def _features(self, audio: Tensor) -> Tensor:
        """Return log-mel features as [batch, time, mel]."""
        window, filters = self.rng.choice(self.front_ends)
        audio = audio - 0.97 * functional.pad(audio, (1, -1))
        spectrum = torch.stft(audio, 512, 160, 400, window, pad_mode="constant", return_complex=True).mT[:, :-1]
        features: Tensor = ((spectrum.real**2 + spectrum.imag**2) @ filters.T + LOG_GUARD).log()
        if not self.causal:
            mean = features.mean(1, keepdim=True)
            variance = (features - mean).square().mean(1, keepdim=True)
            # Some rows are normalised as if silence lay outside the window, which is cheaper than encoding it.
            quiet = 0.85 * torch.rand(len(audio), 1, 1) * (torch.rand(len(audio), 1, 1) < 0.25)
            distance = torch.tensor(LOG_GUARD).log() - mean
            variance = (1 - quiet) * (variance + quiet * distance**2)
            features = (features - mean - quiet * distance) / (variance.sqrt() + 1e-5)
        spread = self.rng.choice([0.0, 0.1, 0.2]) / (RAW_SCALE if self.causal else 1.0)
        return features + spread * torch.randn(len(audio), 1, features.shape[2])

    def _subsample(self, features: Tensor) -> Tensor:
        """Run NeMo's subsampling without its padding masks, which these batches do not need and which are slow."""
        subsampling = self.network.encoder.pre_encode
        first, *rest = subsampling.conv
        x = features[:, None]
        x = (functional.pad(x, (2, 1, 2, 1)) + RAW_SHIFT) * RAW_SCALE if self.causal else functional.pad(x, (1,) * 4)
        x = functional.conv2d(x, first.weight, first.bias, stride=2).contiguous(memory_format=torch.channels_last)
        for layer in rest:
            x = layer(x)
        frames: Tensor = subsampling.out(x.transpose(1, 2).flatten(2))
        return frames

    def _encode(self, frames: Tensor) -> Tensor:
        encoder = self.network.encoder
        rng = self.rng
        # sherpa-onnx skips a stream's first two frames. No word has ended by then, so they are given back as blanks.
        skipped = rng.choice([0, 2]) if self.causal else 0
        x, positions = encoder.pos_enc(frames[:, skipped:])
        context = rng.choice(self.contexts) if len(self.contexts) > 1 else self.contexts[0]
        hidden = None
        if context and (self.causal or x.shape[1] < 200):
            chunk, right = context
            index = torch.arange(x.shape[1])
            offset = index - (index // chunk * chunk)[:, None]
            hidden = ((offset < -self.left) | (offset >= chunk + right))[None]
        for layer in encoder.layers:
            # A buffered window ends soon after its chunk, so the symmetric convolution often finds zeros ahead.
            name = "conv.depthwise_conv.weight"
            kernel = layer.get_parameter(name)
            if not self.causal and context and context[1] <= 2:
                kernel = kernel * (torch.arange(9) <= 4 + rng.randint(0, context[1]))
            x = torch.func.functional_call(layer, {name: kernel}, (x, hidden, positions), tie_weights=False)
        return functional.pad(x, (0, 0, skipped, 0))
