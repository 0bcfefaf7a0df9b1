"""The six-port fp16 encoder beside NeMo's traced step, in plain ONNX Runtime on one thread."""

from pathlib import Path

from benchmarks.speed import goals
from benchmarks.speed.contenders import Entry
from benchmarks.speed.goals import Table
from benchmarks.speed.race import Decode, races
from nemo2onnx.core.arrays import Floats
from nemo2onnx.runtime.encoder import Stepper
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.windows import Cutter


def six_port(entries: list[Entry]) -> Table:
    table = Table(("Six-port fp16 encoder", "Traced", "Ours", "Ratio", "Goal"))
    for entry in entries:
        sides = [_stepping(entry, folder) for folder in (entry.stock("fp16"), entry.bundle)]
        ((_, r),) = races(sides, entry.audio, entry.geometry)
        table.add(
            entry.name, r.factor(0), r.factor(1), r.ratio(0, 1), goals.SIX_PORT, met=r.ratio(0, 1) >= goals.SIX_PORT
        )
    return table


def _stepping(entry: Entry, folder: Path) -> Decode:
    stepper = Stepper(Session(folder / entry.blueprint.model_files("fp16")["encoder"].name, threads=1))
    cutter = Cutter(entry.blueprint.model, entry.geometry)

    def step(samples: Floats) -> int:
        for window in cutter.push(samples):
            stepper.step(window)
        return 0

    return step
