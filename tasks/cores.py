"""How many cores this process may keep busy."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dask.system import cpu_count


def count_cores(root: Path = Path("/")) -> int:
    """Dask's count misses a limit on a parent cgroup, and most layouts of version 1."""
    return min([cpu_count(), *(math.ceil(limit) for limit in _limits(root))])


def _limits(root: Path) -> Iterator[float]:
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:
            mount, files = "", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):  # in a container, the top one is the container's
            folder = root / "sys/fs/cgroup" / mount / level
            with suppress(OSError, ValueError):  # ValueError: the quota is "max"
                text = " ".join((folder / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period


CPU_COUNT = count_cores()
