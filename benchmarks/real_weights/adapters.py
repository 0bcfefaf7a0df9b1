"""Each model as three parts: float features, the encoder that gets quantized, and a float decoder."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput

from nemo2onnx.arrays import Floats
from nemo2onnx.speech.audio import SAMPLE_RATE
from nemo2onnx.speech.clips import Clip

HOP = 320  # samples to an encoder frame, in both models


@dataclass(frozen=True)
class Window:
    """One run of the encoder, and which of its output frames belong to each clip."""

    features: Floats
    text: str
    spans: dict[str, slice]


class Adapter(Protocol):
    name: str
    any_length: bool

    def windows(self, clips: list[Clip]) -> list[Window]: ...
    def encoder(self) -> torch.nn.Module: ...
    def texts(self, frames: list[Floats]) -> list[str]: ...


class _Chain(torch.nn.Module):
    """Modules in a row, keeping only the first of each one's outputs."""

    def __init__(self, **stages: torch.nn.Module) -> None:
        super().__init__()
        for name, stage in stages.items():
            self.add_module(name, stage)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        for stage in self.children():
            values = stage(values)[0]
        return values


class Wav2Vec2:
    """The convolutions over the waveform stand where other models have mel features, and stay float throughout."""

    name = "facebook/wav2vec2-base-960h"
    any_length = True

    @cached_property
    def _model(self) -> Any:
        return transformers.Wav2Vec2ForCTC.from_pretrained(self.name, attn_implementation="eager").eval()

    @cached_property
    def _processor(self) -> Any:
        return transformers.Wav2Vec2Processor.from_pretrained(self.name)

    def windows(self, clips: list[Clip]) -> list[Window]:
        return [Window(self._features(clip), clip.text, {clip.name: slice(None)}) for clip in clips]

    def _features(self, clip: Clip) -> Floats:
        samples = self._processor.feature_extractor(clip.samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return self._model.wav2vec2.feature_extractor(samples.input_values).transpose(1, 2).contiguous().numpy()

    def encoder(self) -> torch.nn.Module:
        body = self._model.wav2vec2
        convolution = body.encoder.pos_conv_embed.conv
        if torch.nn.utils.parametrize.is_parametrized(convolution):  # or the graph would renormalise it on every run
            torch.nn.utils.parametrize.remove_parametrizations(convolution, "weight")
        return _Chain(projection=body.feature_projection, encoder=body.encoder).eval()

    def texts(self, frames: list[Floats]) -> list[str]:
        tokens = (self._model.lm_head(torch.from_numpy(values)).argmax(-1).tolist() for values in frames)
        return list(map(self._processor.tokenizer.decode, tokens))


class Whisper:
    name = "openai/whisper-small"
    any_length = False
    WINDOW, GAP = 30 * SAMPLE_RATE, 10 * HOP
    BATCH, MOST_TOKENS = 12, 160

    @cached_property
    def _model(self) -> Any:
        return transformers.WhisperForConditionalGeneration.from_pretrained(self.name, dtype=torch.float32).eval()

    @cached_property
    def _processor(self) -> Any:
        return transformers.WhisperProcessor.from_pretrained(self.name)

    def windows(self, clips: list[Clip]) -> list[Window]:
        """A window costs the same however empty it is, so clips share them: longest first, wherever they fit."""
        packs: list[list[Clip]] = []
        for clip in sorted(clips, key=lambda clip: -clip.seconds):
            pack = next((p for p in packs if sum(map(self._room, p)) + len(clip.samples) <= self.WINDOW), None)
            if pack is None:
                packs.append(pack := [])
            pack.append(clip)
        return list(map(self._window, packs))

    def _room(self, clip: Clip) -> int:
        return len(clip.samples) // HOP * HOP + self.GAP

    def _window(self, clips: list[Clip]) -> Window:
        samples, spans, start = np.zeros(self.WINDOW, np.float32), {}, 0
        for clip in clips:
            samples[start : start + len(clip.samples)] = clip.samples
            spans[clip.name] = slice(start // HOP, (start + len(clip.samples)) // HOP)
            start += self._room(clip)
        features = self._processor.feature_extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="np")
        return Window(features.input_features, " ".join(clip.text for clip in clips), spans)

    def encoder(self) -> torch.nn.Module:
        return _Chain(encoder=self._model.model.encoder).eval()

    def texts(self, frames: list[Floats]) -> list[str]:
        texts = []
        for first in range(0, len(frames), self.BATCH):
            batch = BaseModelOutput(torch.from_numpy(np.stack(frames[first : first + self.BATCH])))
            tokens = self._model.generate(
                encoder_outputs=batch, language="en", task="transcribe", num_beams=1, max_new_tokens=self.MOST_TOKENS
            )
            texts += self._processor.batch_decode(tokens, skip_special_tokens=True)
        return texts


ADAPTERS: dict[str, type[Adapter]] = {"wav2vec2": Wav2Vec2, "whisper": Whisper}
