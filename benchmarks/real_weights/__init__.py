"""The project's quantizer on trained speech encoders, which have the outliers that stand-ins lack."""

import nemo2onnx  # noqa: F401  It turns telemetry off, so it must load before ONNX Runtime.
