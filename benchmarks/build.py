"""Run `dvc repro` in a workspace, and report each stage's time and peak anonymous memory (Linux).

    python -m benchmarks.build WORKSPACE [STAGE...] [--stock]

A stage's time runs until the next one starts, so it includes DVC's hashing. Pages of a mapped file can be dropped at
will, so they do not count. With --stock, the stock scripts and `tar cjf` then make each int8 archive that was packed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.speed import goals
from benchmarks.speed.contenders import Entry
from benchmarks.speed.goals import Table
from nemo2onnx.pipeline.workspace import Workspace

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
    """The export stays where the speed benchmarks look for it."""
    shutil.rmtree(folder := entry.stock_folder(), ignore_errors=True)
    made = watch(entry.stock_command("int8"), Path.cwd())
    with TemporaryDirectory(dir=entry.workspace.artifact()) as name:
        packed = watch(["tar", "cjf", f"{name}/stock.tar.bz2", folder.name], folder.parent)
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
    for stage, cost in costs.items():
        table.add(stage, cost.seconds, cost.gigabytes)
    table.add(", ".join(MAKING), ours.seconds, ours.gigabytes, met=ours.gigabytes <= goals.BUILD_GB)
    table.add("Again, with nothing to do", idle.seconds, idle.gigabytes, met=idle.seconds <= goals.IDLE_SECONDS)
    packed = [stage.split()[1] for stage in costs if stage.startswith("package") and stage.endswith("int8")]
    for previous, key in pairwise(packed):
        if Entry(workspace, key).blueprint.checkpoint != Entry(workspace, previous).blueprint.checkpoint:
            continue
        own = f"export {key.removesuffix('-int8')}", f"metadata {key}", f"package {key}"
        tier = together([idle, *(costs[stage] for stage in own if stage in costs)])  # as a run of its own
        table.add(f"One more tier: {key}", tier.seconds, tier.gigabytes, met=tier.seconds <= goals.NEXT_TIER_SECONDS)
    usage = subprocess.check_output(["du", "-sb", "--exclude=stock", workspace.root])  # counts a hard link once
    table.add("Disk", "", disk := int(usage.split()[0]) / 1e9, met=disk <= goals.DISK_GB)
    if arguments.stock:
        if not packed:
            sys.exit("Nothing was packed, so there is nothing to compare. Start from a new workspace.")
        stock = {key: stock_cost(Entry(workspace, key)) for key in packed}
        for key, cost in stock.items():
            table.add(f"Stock {key}", cost.seconds, cost.gigabytes)
        ratio = together(stock.values()).seconds / ours.seconds
        table.add("Times as fast as stock", ratio, "", met=ratio >= goals.BUILD)
    if table.missed:
        sys.exit("\nShort of a goal:\n" + "\n".join(table.missed))


if __name__ == "__main__":
    main()
