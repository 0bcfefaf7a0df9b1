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


def import_nemo() -> None:
    """NeMo logs pages on import and on every load. Errors still come through."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    if "nemo.collections.asr" not in sys.modules:
        import_quickly("nemo.collections.asr")
