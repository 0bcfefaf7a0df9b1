"""Checkpoints that take the place of the real ones: small trained stand-ins and full-size random twins."""

from nemo2onnx.heavy_imports import leave_out_nemo_telemetry

leave_out_nemo_telemetry()
