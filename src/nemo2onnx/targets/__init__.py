"""The runtimes that archives are made for. A target is one module: its ports, file names and metadata."""

from nemo2onnx.targets.base import Target
from nemo2onnx.targets.onnx_asr import OnnxAsr
from nemo2onnx.targets.sherpa import Sherpa
from nemo2onnx.targets.six_port import SixPort

TARGETS: dict[str, Target] = {"sherpa-onnx": Sherpa(), "onnxruntime": SixPort(), "onnx-asr": OnnxAsr()}
