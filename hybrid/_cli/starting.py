"""What a command does before it imports anything that takes time."""

import os
import re
import warnings
from typing import Any

from gimv._files.locations import locate
from gimv._files.urls import is_remote
from gimv.scheduler.cluster import gpus

BYTES_PER_ARC = 8  # of a file, at a guess
SWEEPING = "pagerank", "rwr", "hits", "eigenvector", "katz"


def prepare(name: str, options: dict[str, Any], algorithm: str) -> None:
    """Refuse an input that is not there, and let a GPU that will be wanted wake meanwhile."""
    unbuilt, stored = _guess_arcs(name)
    work, devices = gpus.BUILDING_WORK * unbuilt, options["devices"]
    if algorithm in SWEEPING and not (options.get("iterations") or options["gpu_memory"]):
        work += stored
    is_awaited = devices == "gpu" or options["cpu_share"] not in (None, 1)
    wanted = devices != "cpu" and (is_awaited or gpus.is_worth_a_gpu(work))
    in_process = not (options["scheduler"] or options.get("hold") or options.get("dashboard"))
    if wanted and in_process and not os.environ.get("DASK_GIMV__SCHEDULER"):
        gpus.wake(options["gpu_backend"])


def _guess_arcs(name: str) -> tuple[int, int]:
    """Those that are yet to be built into a graph, and those of a stored one."""
    if re.match(r"(rmat|uniform|grid):", name) and not os.path.lexists(name):
        scale = re.fullmatch(r"(?:rmat|uniform):([0-9]{1,2})(?::([0-9]{1,9}))?", name)
        return 2 * int(scale[2] or 16) << int(scale[1]) if scale else 0, 0
    if is_remote(name):
        return 0, 0
    with warnings.catch_warnings(action="ignore"):  # reading gives them
        files = locate(name)
    stored = sum(each.size or 0 for each in files if each.suffix == ".gimv") // BYTES_PER_ARC
    return sum(each.size or 0 for each in files) // BYTES_PER_ARC - stored, stored
