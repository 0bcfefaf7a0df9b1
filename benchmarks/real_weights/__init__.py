"""Accuracy and speed of NVIDIA's real checkpoints: in float, in the stock int8 export, and in ours."""

import nemo2onnx  # noqa: F401  It turns telemetry off, so it must load before ONNX Runtime.
