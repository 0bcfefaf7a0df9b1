"""Refuse work that the disk or the memory cannot hold, before it starts."""

import os
import resource
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from nemo2onnx.config.settings import Params
from nemo2onnx.errors import Unavailable
from nemo2onnx.guard.needs import Need, build_needs
from nemo2onnx.workspace import Workspace

# How `nemo2onnx build` tells its stages what it was asked for.
TARGETS_VARIABLE = "NEMO2ONNX_TARGETS"
IGNORE_VARIABLE = "NEMO2ONNX_IGNORE_ESTIMATES"
MOST_NAMED = 4
# Any other option of `dvc repro` may narrow what it runs.
PLAIN_OPTIONS = {"-f", "--force", "-k", "--keep-going", "-q", "--quiet", "-v", "--verbose", "--pull"}


def run_targets(command_line: Sequence[str], params: Params) -> list[str]:
    """The stages that this run is to reach, as far as its driver shows them."""
    if TARGETS_VARIABLE in os.environ:
        return os.environ[TARGETS_VARIABLE].split()
    if "repro" not in command_line:
        return []
    words = [word for word in command_line[command_line.index("repro") + 1 :] if word not in PLAIN_OPTIONS]
    if any(word.startswith("-") for word in words):
        return []
    return words or [f"{'package' if key in params.packages else 'evaluate'}@{key}" for key in params.builds]


def work_to_do(workspace: Workspace, params: Params, stage: str, targets: Sequence[str]) -> dict[str, Need]:
    """This stage, and each one before the targets that has no output. One that has may well give the same again."""
    work = {}
    for key in params.builds:
        is_packed = f"package@{key}" in targets
        is_wanted = is_packed or f"evaluate@{key}" in targets or f"parity@{key}" in targets
        for name, need in build_needs(workspace, params, key).items():
            if name == stage or (
                (is_packed if name.startswith("package@") else is_wanted) and not need.output.exists()
            ):
                work[name] = need
    return work


def disk_needed(work: dict[str, Need]) -> float:
    return sum(need.kept for need in work.values()) + max((need.scratch for need in work.values()), default=0)


def refuse_without_room(workspace: Workspace, params: Params, stage: str, targets: Sequence[str]) -> None:
    if os.environ.get(IGNORE_VARIABLE) == "1":
        return
    work = work_to_do(workspace, params, stage, targets)
    memory, swap, limit = psutil.virtual_memory(), psutil.swap_memory(), memory_limit()
    for name, need in work.items():
        # What other programs hold now, they may have let go before a later stage.
        there = min(limit, memory.available + swap.free if name == stage else memory.total + swap.total)
        if need.memory > there:
            advice = _advice(workspace, params, {name})
            raise Unavailable(
                f"{name} needs about {_size(need.memory)} of memory, and can have {_size(there)}.\n{advice}"
            )
    needed, free = disk_needed(work), shutil.disk_usage(workspace.output()).free
    if needed > free:
        advice = _advice(workspace, params, set(work))
        raise Unavailable(
            f"The work still to do needs about {_size(needed)} of disk, and {_size(free)} is free.\n{advice}"
        )


def _advice(workspace: Workspace, params: Params, refused: set[str]) -> str:
    """A build once asked for stays in the pipeline, where it would have every plain build refused too."""
    stages = {key: refused & build_needs(workspace, params, key).keys() for key in params.builds}
    extras = stages.keys() & {*params.requested, *params.swept}
    by_default = {name for key in stages.keys() - extras for name in stages[key]}
    way_out = "ask for fewer builds"
    if keys := sorted(key for key in extras if stages[key] - by_default):
        named = " ".join(keys) if len(keys) <= MOST_NAMED else "PATTERN"
        way_out = f"drop what was asked for with `nemo2onnx configure --forget {named}`"
    return f"Free some, or {way_out}. To try all the same, set {IGNORE_VARIABLE}=1."


def memory_limit(root: Path = Path("/")) -> float:
    """The lowest that `ulimit`, a container or a job scheduler has set. psutil sees only the whole machine."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    with suppress(FileNotFoundError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controller else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no such limit, or "max"
                    limits.append(int(Path(f"{root}/sys/fs/cgroup/{controller}{folder}/{name}").read_text()))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=float("inf"))


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
