"""Named tensors in one flat file, which doubles as ONNX external data. Graphs refer to it instead of copying it."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from nemo2onnx.core.arrays import Array
from nemo2onnx.core.files import read_json, write_json

ALIGNMENT = 64


def write_store(path: Path, tensors: Iterable[tuple[str, Array]]) -> None:
    index = {}
    with path.open("wb") as file:
        for name, values in tensors:
            file.write(bytes(-file.tell() % ALIGNMENT))
            index[name] = {"dtype": values.dtype.name, "shape": values.shape, "offset": file.tell()}
            file.write(np.ascontiguousarray(values).data)
    write_json(path.with_suffix(".json"), index)


class Weights:
    """Every store in the given folders, memory-mapped."""

    def __init__(self, *folders: Path) -> None:
        self.files = {path.name: path for folder in folders for path in sorted(folder.glob("[!.]*.weights"))}
        self._arrays: dict[str, Array] = {}
        self._places: dict[str, tuple[str, int]] = {}
        for file_name, path in self.files.items():
            mapped = np.memmap(path, np.uint8, "r")
            for name, entry in read_json(path.with_suffix(".json")).items():
                self._arrays[name] = np.ndarray(entry["shape"], entry["dtype"], mapped, entry["offset"])
                self._places[name] = file_name, entry["offset"]

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def reference(self, name: str) -> TensorProto:
        values = self._arrays[name]
        location, offset = self._places[name]
        tensor = TensorProto(name=name, dims=values.shape, data_type=helper.np_dtype_to_tensor_dtype(values.dtype))
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in (("location", location), ("offset", offset), ("length", values.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        return tensor
