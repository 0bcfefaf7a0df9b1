"""Run `dvc repro` in a workspace, and report each stage's time and peak anonymous memory (Linux).

    python -m benchmarks.build WORKSPACE [STAGE...]

Pages of a mapped file can be dropped at will, so they do not count. Memory is sampled ten times a second.
"""

import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil
from tabulate import tabulate


def anonymous_bytes(process: psutil.Process) -> int:
    memory = process.memory_info()
    return int(memory.rss - memory.shared)


def main() -> None:
    root, start = Path(sys.argv[1]), time.monotonic()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    dvc = subprocess.Popen(["dvc", "repro", "--quiet", *sys.argv[2:]], cwd=root, env={**os.environ, "PATH": path})
    seen: dict[str, list[tuple[float, int]]] = defaultdict(list)
    while dvc.poll() is None:
        time.sleep(0.1)
        with suppress(psutil.Error):
            family = psutil.Process(dvc.pid).children(recursive=True)
            commands = (process.cmdline()[1:] for process in family)
            if command := next((words for words in commands if words and words[0].startswith("stages/")), None):
                stage = " ".join([Path(command[0]).stem, *command[1:]])
                seen[stage].append((time.monotonic() - start, sum(map(anonymous_bytes, family))))
    rows = [[stage, s[-1][0] - s[0][0], max(size for _, size in s) / 1e9, s[-1][0] / 60] for stage, s in seen.items()]
    print(tabulate(rows, ["stage", "seconds", "GB", "done at minute"], "github", floatfmt=("", ".0f", ".2f", ".1f")))
    sys.exit(dvc.returncode)


if __name__ == "__main__":
    main()
