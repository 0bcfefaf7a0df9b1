"""How much memory this process may use."""

import resource
from contextlib import suppress
from pathlib import Path


def memory_limit(root: Path = Path("/")) -> float:
    """Return the lowest limit in bytes that `ulimit`, a container or a job scheduler has set. psutil misses these."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    with suppress(FileNotFoundError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controller else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # The file is missing, or says "max".
                    limits.append(int(Path(f"{root}/sys/fs/cgroup/{controller}{folder}/{name}").read_text()))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=float("inf"))
