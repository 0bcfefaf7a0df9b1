"""Compute a cached tier in plain torch, with NeMo's own layers. This is the reference for its graph."""

from typing import Any

import torch

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.geometry import SUBSAMPLING, Geometry
from nemo2onnx.runtime.windows import Window


def cached_scheme(encoder: Any, geometry: Geometry, windows: list[Window], normalize: bool) -> list[Floats]:
    """Return each step's chunk of frames. A step encodes its chunk and look-ahead, with caches of earlier chunks."""
    chunk = geometry.chunk
    new_count = geometry.chunk + geometry.right
    taps = encoder.conv_context_size[0]
    attention = [torch.zeros(1, 0, encoder.d_model) for _ in encoder.layers]
    convolution = [torch.zeros(1, encoder.d_model, taps) for _ in encoder.layers]
    mels = torch.zeros(len(windows[0].features), 0)
    outputs = []
    for window in windows:
        buffer = torch.cat([mels, torch.tensor(window.features)], dim=1)
        mels = buffer[:, : mels.shape[1] + geometry.step_mels][:, -geometry.window_left * SUBSAMPLING :]
        if normalize:
            buffer = (buffer.double() - buffer.double().mean(1, keepdim=True)).float()
            buffer /= buffer.std(1, keepdim=True) + 1e-5
        recent = buffer[:, -(new_count + 2) * SUBSAMPLING :]
        x = encoder.pre_encode(x=recent.T[None], lengths=torch.tensor([recent.shape[1]]))[0]
        count = recent.shape[1] // SUBSAMPLING
        cached = attention[0].shape[1]
        x, positions = encoder.pos_enc(x=x[:, count - new_count : count], cache_len=cached)
        offsets = torch.arange(-cached, new_count) - (torch.arange(new_count) // chunk * chunk)[:, None]
        hidden = ((offsets < -geometry.left) | (offsets >= new_count))[None]
        for index, layer in enumerate(encoder.layers):
            inputs: list[torch.Tensor] = []
            with _noting_input(layer.self_attn.linear_k, inputs), _noting_input(layer.conv.depthwise_conv, inputs):
                layer.self_attn.cache_drop_size = layer.conv.depthwise_conv.cache_drop_size = 0
                caches = {"cache_last_channel": attention[index], "cache_last_time": convolution[index]}
                x = layer(x=x, att_mask=hidden, pos_emb=positions, **caches)[0]
            attention[index] = inputs[0][:, : cached + chunk][:, -geometry.left :]
            convolution[index] = torch.cat([convolution[index], inputs[1][:, :, :chunk]], dim=2)[:, :, -taps:]
        outputs.append(x[0, :chunk].numpy())
    return outputs


def _noting_input(module: Any, inputs: list[torch.Tensor]) -> Any:
    return module.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
