"""Remembers workers' rates between processes, so that a short run starts from a good plan.

A profile is a cache: one that is missing, damaged or from another release is ignored.
"""

import contextlib
import hashlib
import json
from dataclasses import replace
from pathlib import Path

from gimv.scheduler.planning.balancer import Knowledge
from gimv.scheduler.planning.costs import Rates
from gimv.scheduler.planning.workload import Workload
from gimv.tasks import VERSION
from gimv.tasks.system.cache import cache_folder, write_whole


def _path(device: str, workload: Workload) -> Path:
    needs = workload.needs
    key = f"{VERSION} {device} {needs.dtype} {needs.width} {needs.packed} {needs.weight_bytes}"
    return cache_folder() / "profiles" / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"


def _shape(workload: Workload) -> tuple[int, ...]:
    """Graphs of one shape have like rates: caches see the same sizes and the same skew."""
    dense, sparse = workload.work(workload.everything)
    arcs = workload.arcs(workload.everything)
    return (
        workload.connected.bit_length(),
        arcs.bit_length(),
        round(3 * sparse / (dense + sparse + 1)),
    )


def _read(path: Path) -> dict[tuple[int, ...], Knowledge]:
    try:
        entries = {
            tuple(map(int, shape.split())): Knowledge(
                Rates(**entry["rates"]), True, float(entry["idle"]), float(entry["patience"])
            )
            for shape, entry in json.loads(path.read_text()).items()
        }
        return {shape: known for shape, known in entries.items() if _is_sound(shape, known.rates)}
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return {}


def _is_sound(shape: tuple[int, ...], rates: Rates) -> bool:
    return (
        len(shape) == 3
        and rates.dense > 0
        and all(0 <= rate < 1e9 for rate in vars(rates).values())
    )


def recall(device: str, workload: Workload) -> Knowledge | None:
    """The rates for this shape of graph, or those of a near one as a first guess."""
    entries, shape = _read(_path(device, workload)), _shape(workload)
    if shape in entries:
        return entries[shape]

    def distance(other: tuple[int, ...]) -> int:
        return sum(abs(mine - theirs) for mine, theirs in zip(shape, other, strict=True))

    near = min((other for other in entries if distance(other) <= 4), key=distance, default=None)
    return None if near is None else replace(entries[near], measured=False)


def remember(device: str, workload: Workload, known: Knowledge) -> None:
    path = _path(device, workload)
    entries = {**_read(path), _shape(workload): known}
    with contextlib.suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        named = {
            " ".join(map(str, shape)): {**vars(entry), "rates": vars(entry.rates)}
            for shape, entry in entries.items()
        }
        write_whole(path, json.dumps(named))
