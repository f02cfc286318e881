"""How many cores this process may keep busy."""

import math
import os
from pathlib import Path

from gimv.tasks.system.cgroups import read_limits


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_cores(root: Path = Path("/")) -> int:
    """`dask.system` misses a parent cgroup's limit and most of version 1, and loads all Dask."""
    limits = read_limits("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"], root)
    return min([cpu_count(), *(math.ceil(quota / period) for quota, period in limits if quota > 0)])


CPU_COUNT = count_cores()
