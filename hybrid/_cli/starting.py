"""What a command does before it imports anything that takes time."""

import os
import re
import warnings
from typing import Any

from gimv._files.locations import locate
from gimv._files.urls import is_remote
from gimv.scheduler.cluster import gpus

BYTES_PER_ARC = 8  # of a file, at a guess


def prepare(name: str, options: dict[str, Any]) -> None:
    """Refuse an input that is not there, and let a GPU that will be wanted wake meanwhile."""
    arcs = _guess_arcs(name)
    devices = options["devices"]
    wanted = (
        gpus.is_worth_a_gpu(gpus.BUILDING_WORK * arcs) if devices == "auto" else devices != "cpu"
    )
    in_process = not (options["scheduler"] or options.get("hold") or options.get("dashboard"))
    if wanted and in_process and not os.environ.get("DASK_GIMV__SCHEDULER"):
        gpus.wake(options["gpu_backend"])


def _guess_arcs(name: str) -> int:
    if re.match(r"(rmat|uniform|grid):", name) and not os.path.lexists(name):
        scale = re.fullmatch(r"(?:rmat|uniform):([0-9]{1,2})(?::([0-9]{1,9}))?", name)
        return 2 * int(scale[2] or 16) << int(scale[1]) if scale else 0
    if is_remote(name):
        return 0
    with warnings.catch_warnings(action="ignore"):  # reading gives them
        files = [each for each in locate(name) if each.suffix != ".gimv"]
    return sum(each.size or 0 for each in files) // BYTES_PER_ARC
