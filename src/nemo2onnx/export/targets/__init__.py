"""The runtimes that archives are made for. A target is one module: its ports, file names and metadata."""

from nemo2onnx.export.targets.base import Target
from nemo2onnx.export.targets.onnx_asr import OnnxAsr
from nemo2onnx.export.targets.sherpa import Sherpa
from nemo2onnx.export.targets.six_port import SixPort

TARGETS: dict[str, Target] = {"sherpa-onnx": Sherpa(), "onnxruntime": SixPort(), "onnx-asr": OnnxAsr()}
