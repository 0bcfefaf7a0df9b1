"""Checkpoints that take the place of the real ones: small trained stand-ins and full-size random twins."""

from pathlib import Path

from nemo2onnx.core.heavy_imports import leave_out_nemo_telemetry

leave_out_nemo_telemetry()


def standin_file(family: str) -> Path:
    """Return the path of the trained stand-in that ships with the package."""
    return Path(__file__).parent / "data" / f"{family}.nemo"
