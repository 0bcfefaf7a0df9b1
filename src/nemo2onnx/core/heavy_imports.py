"""Import torch and NeMo quickly and quietly."""

import gc
import importlib
import logging
import sys
import warnings
from types import ModuleType


def import_quickly(name: str) -> ModuleType:
    """They make millions of objects that live for good. Keeping the collector off those halves the time."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def leave_out_nemo_telemetry() -> None:
    """Call this before importing NeMo, which otherwise needs a package for timing training runs.

    pip refuses that package on Python 3.14. Nothing here reports to it, so NeMo gets a callback that does nothing.
    """
    module = ModuleType("nemo.lightning.one_logger_callback")
    vars(module)["OneLoggerNeMoCallback"] = object
    sys.modules.setdefault(module.__name__, module)


def import_nemo() -> None:
    """NeMo logs pages on import and on every load. Errors still come through."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    leave_out_nemo_telemetry()
    # Its GPU kernels are not needed, and with its objects frozen it would list them all as leaks on exit.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    if "nemo.collections.asr" not in sys.modules:
        import_quickly("nemo.collections.asr")
