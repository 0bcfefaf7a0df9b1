"""Record what flows through each matrix of a float graph while it runs."""

from pathlib import Path

import numpy as np
import onnx

from nemo2onnx.core.arrays import Array, Floats
from nemo2onnx.export.calibrate.probe import Probe
from nemo2onnx.export.quantize.apply import matrix_uses

SAMPLE_ROWS = 256


class InputStatistics:
    """Each channel's largest magnitude, and a uniform sample of whole frames."""

    def __init__(self, channels: int) -> None:
        self.peaks: Floats = np.zeros(channels, np.float32)
        self._rows: Floats = np.zeros((SAMPLE_ROWS, channels), np.float32)
        self._seen = 0
        self._random = np.random.default_rng(0)

    @property
    def rows(self) -> Floats:
        return self._rows[: self._seen]

    def add(self, values: Array) -> None:
        rows = values.reshape(-1, len(self.peaks))
        self.peaks = np.maximum(self.peaks, np.maximum(rows.max(axis=0), -rows.min(axis=0)))
        counts = self._seen + np.arange(len(rows))
        slots = np.where(counts < SAMPLE_ROWS, counts, self._random.integers(0, counts + 1))  # reservoir sampling
        self._rows[slots[slots < SAMPLE_ROWS]] = rows[slots < SAMPLE_ROWS]
        self._seen += len(rows)


class Observer:
    """Watches a graph. Once `session` has run on speech, `inputs` and `output_peaks` describe each matrix by name."""

    def __init__(self, path: Path, scratch: Path) -> None:
        graph = onnx.load(path, load_external_data=False).graph
        uses = matrix_uses(graph)
        self.lookups = [use.weight for use in uses if use.is_lookup]
        self._products = [use for use in uses if not use.is_lookup]
        channels = {tensor.name: tensor.dims[0] for tensor in graph.initializer if tensor.dims}
        self._by_value = {use.input: InputStatistics(channels[use.weight]) for use in self._products}
        self.inputs = {use.weight: self._by_value[use.input] for use in self._products}
        self.output_peaks = dict.fromkeys(self.inputs, 0.0)
        nodes = [onnx.helper.make_node("Identity", [value], [f"{value}/seen"]) for value in self._by_value]
        for use in self._products:
            nodes.append(onnx.helper.make_node("Abs", [use.output], [f"{use.output}/size"]))
            nodes.append(onnx.helper.make_node("ReduceMax", [f"{use.output}/size"], [f"{use.output}/peak"], axes=[-1]))
        names = [node.output[0] for node in nodes if node.op_type != "Abs"]
        self.session = Probe(path, names, self._record, scratch, nodes)

    def _record(self, values: dict[str, Array]) -> None:
        for value, statistics in self._by_value.items():
            statistics.add(values[f"{value}/seen"])
        for use in self._products:
            peak = float(values[f"{use.output}/peak"].max())
            self.output_peaks[use.weight] = max(self.output_peaks[use.weight], peak)
