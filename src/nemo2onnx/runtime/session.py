"""Run one graph in ONNX Runtime, with its inputs given by position."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as bindings

from nemo2onnx.core.arrays import Array

DTYPES = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(int64)": np.int64}
# ONNX Runtime's exceptions share no base class.
RUNTIME_ERRORS: tuple[type[Exception], ...] = tuple(
    kind for kind in vars(bindings).values() if isinstance(kind, type) and issubclass(kind, Exception)
)


def _default_threads() -> int:
    """Return the number of cores that `taskset` or a container allows, or 0 for all.

    ONNX Runtime ignores such limits.
    """
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    return 0 if allowed == os.cpu_count() else allowed


class Session:
    def __init__(self, path: Path, threads: int = 0, any_length: bool = False) -> None:
        """Load a graph. If `threads` is 0, every core is used. Set `any_length` if the inputs' shapes rarely repeat."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or _default_threads()
        options.log_severity_level = 4
        # ONNX Runtime keeps a memory plan for every shape that it meets, which pays only if shapes repeat.
        options.enable_mem_pattern = not any_length
        # Several graphs take turns. A thread pool that kept spinning would hold the cores that the next one needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # The fallback would print a banner on standard output, and then try the same provider again.
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"], enable_fallback=False)
        self._ports = self._session.get_inputs()

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._session.get_modelmeta().custom_metadata_map)

    @property
    def output_names(self) -> list[str]:
        return [port.name for port in self._session.get_outputs()]

    def zeros(self, first: int, batch: int = 1) -> list[Array]:
        """Return zeros for the inputs from position `first` on, in the shapes that the graph declares."""
        return [
            np.zeros([size if isinstance(size, int) else batch for size in port.shape], DTYPES[port.type])
            for port in self._ports[first:]
        ]

    def run(self, *inputs: Array | Sequence[object]) -> list[Array]:
        ports = zip(self._ports, inputs, strict=True)
        outputs: list[Array] = self._session.run(
            None, {port.name: np.ascontiguousarray(value, DTYPES[port.type]) for port, value in ports}
        )
        return outputs
