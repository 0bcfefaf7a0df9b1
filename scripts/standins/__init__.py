"""The recipe that trained the stand-in checkpoints and spoke the shipped clips."""

import nemo2onnx.standins  # noqa: F401  NeMo cannot be imported before this.
