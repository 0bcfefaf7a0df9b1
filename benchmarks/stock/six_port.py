"""The six-port baseline: NeMo's streaming step, traced and converted to float16.

python -m benchmarks.stock.six_port WORKSPACE VARIANT FOLDER
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.transformers.float16 import convert_float_to_float16

from nemo2onnx.core.geometry import SIX_PORT_OVERLAP_MELS
from nemo2onnx.export.parity.nemo_model import restore
from nemo2onnx.export.targets.base import ModelFile
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.workspace import Workspace


class Step(torch.nn.Module):
    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, features: Any, length: Any, overlap: Any, attention: Any, convolution: Any, filled: Any) -> Any:
        window, length = torch.cat([overlap, features], dim=2), length.long() + SIX_PORT_OVERLAP_MELS
        frames, count, attention, convolution, filled = self.encoder.cache_aware_stream_step(
            window, length, attention, convolution, filled.long()
        )
        return frames, count.int(), window[:, :, -SIX_PORT_OVERLAP_MELS:], attention, convolution, filled.int()


def trace_step(workspace: Workspace, key: str, folder: Path) -> None:
    variant = read_params(workspace.params).variants[key]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        encoder, mels = restore(workspace.nemo_file(variant.checkpoint), Path(name)).encoder, variant.geometry.step_mels
        encoder.set_default_att_context_size(list(variant.context))
        attention, convolution, filled = encoder.get_initial_cache_state()
        features, overlap = (torch.zeros(1, encoder._feat_in, count) for count in (mels, SIX_PORT_OVERLAP_MELS))
        inputs = features, torch.tensor([mels]).int(), overlap, attention, convolution, filled.int()
        from nemo.core.classes import typecheck

        with typecheck.disable_checks():
            torch.onnx.export(Step(encoder).eval(), inputs, f"{name}/step.onnx", opset_version=17, dynamo=False)
        halved = convert_float_to_float16(onnx.load(f"{name}/step.onnx"), keep_io_types=True)
    folder.mkdir()
    onnx.save(halved, folder / ModelFile.at("streaming_encoder", "fp16").name)


if __name__ == "__main__":
    trace_step(Workspace(Path(sys.argv[1])), sys.argv[2], Path(sys.argv[3]))
