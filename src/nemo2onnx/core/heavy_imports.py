"""Import torch and NeMo quickly and quietly."""

import gc
import importlib
import logging
import sys
import warnings
from types import ModuleType


def import_quickly(name: str) -> ModuleType:
    """Import a large library with the garbage collector off. It makes millions of objects, so this halves the time."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def leave_out_nemo_telemetry() -> None:
    """Replace NeMo's telemetry callback with one that does nothing. Call this before importing NeMo.

    The real one needs a package that pip refuses on Python 3.14.
    """
    module = ModuleType("nemo.lightning.one_logger_callback")
    vars(module)["OneLoggerNeMoCallback"] = object
    sys.modules.setdefault(module.__name__, module)


def import_nemo() -> None:
    """Import NeMo and silence its logs, apart from errors."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    leave_out_nemo_telemetry()
    # Triton's GPU kernels are not needed. After `gc.freeze`, it would report all its objects as leaks on exit.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    if "nemo.collections.asr" not in sys.modules:
        import_quickly("nemo.collections.asr")
