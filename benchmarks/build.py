"""Run `dvc repro` in a workspace, and report each stage's time and peak anonymous memory (Linux).

    python -m benchmarks.build WORKSPACE [STAGE...] [--stock]

A stage's time runs until the next one starts, so it includes DVC's hashing. Pages of a mapped file can be dropped at
will, so they do not count. With --stock, the stock scripts and `tar cjf` then make each int8 archive that was packed.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.speed import goals
from benchmarks.speed.contenders import Entry
from benchmarks.speed.goals import Table
from nemo2onnx.workspace import Workspace

# The stages that do what the stock scripts do. They neither calibrate nor check.
MAKING = ("check", "convert", "export", "quantize", "metadata", "package")


@dataclass
class Cost:
    seconds: float = 0.0
    gigabytes: float = 0.0


def watch(command: list[str], folder: Path) -> dict[str, Cost]:
    """By pipeline stage. What comes before the first is "start"."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = psutil.Popen(command, cwd=folder, env={**os.environ, "PATH": path}, stdout=subprocess.DEVNULL)
    costs, stage, last = {"start": Cost()}, "start", time.monotonic()
    while process.poll() is None:
        time.sleep(0.1)
        costs[stage].seconds += -last + (last := time.monotonic())
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            for words in (member.cmdline()[1:] for member in family):
                if words and words[0].startswith("stages/"):
                    stage = " ".join([Path(words[0]).stem, *words[1:]])
            cost, sizes = costs.setdefault(stage, Cost()), (member.memory_info() for member in family)
            cost.gigabytes = max(cost.gigabytes, sum(size.rss - size.shared for size in sizes) / 1e9)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed.")
    return costs


def together(costs: Iterable[Cost]) -> Cost:
    costs = list(costs)
    return Cost(sum(cost.seconds for cost in costs), max(cost.gigabytes for cost in costs))


def stock_cost(entry: Entry) -> Cost:
    with TemporaryDirectory(dir=entry.workspace.artifact()) as name:
        made = watch(entry.stock_command(Path(name, "made"), "int8"), Path.cwd())
        packed = watch(["tar", "cjf", "made.tar.bz2", "made"], Path(name))
    return together([*made.values(), *packed.values()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("stages", nargs="*")
    parser.add_argument("--stock", action="store_true")
    arguments = parser.parse_args()
    workspace, command = Workspace(arguments.workspace.absolute()), ["dvc", "repro", "--quiet", *arguments.stages]
    costs, table = watch(command, workspace.root), Table(("Stage", "Seconds", "GB"))
    ours = together(cost for stage, cost in costs.items() if stage.startswith(("start", *MAKING)))
    idle = together(watch(command, workspace.root).values())
    for stage, cost in (*costs.items(), (", ".join(MAKING), ours), ("Again, with nothing to do", idle)):
        table.add(stage, cost.seconds, cost.gigabytes)
    packed = [stage.split()[1] for stage in costs if stage.startswith("package") and stage.endswith("int8")]
    if arguments.stock and packed:
        stock = {key: stock_cost(Entry(workspace, key)) for key in packed}
        for key, cost in stock.items():
            table.add(f"Stock {key}", cost.seconds, cost.gigabytes)
        print(f"\n{(ratio := together(stock.values()).seconds / ours.seconds):.1f} times as fast as stock")
        sys.exit(f"Short of the goal of {goals.BUILD}." if ratio < goals.BUILD else 0)


if __name__ == "__main__":
    main()
