"""Replaces 64-bit ids by their ranks, a chunk at a time, on either device."""

from collections.abc import Callable

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, chunks
from gimv.tasks.device import Device
from gimv.tasks.edges import Listed
from gimv.tasks.store import MAX_VERTICES, check_vertex_count

TABLE_SLOTS_PER_ID = 2  # a lookup table is used while it is no larger than the ids as listed
Lookup = Callable[[DeviceArray], DeviceArray]


def renumber(edges: Listed, device: Device) -> tuple[Listed, HostArray]:
    """The same edges between ranks, and the sorted ids."""
    columns = [edges.src, edges.dst, *([] if edges.declared is None else [edges.declared])]
    size = device.build.chunk_edges
    parts = [column[span.slice] for column in columns for span in chunks(len(column), size)]
    extremes = list(device.pool.map(lambda part: (int(part.min()), int(part.max())), parts))
    low = min((least for least, _ in extremes), default=0)
    slots = max((greatest for _, greatest in extremes), default=0) - low + 1
    if slots <= min(TABLE_SLOTS_PER_ID * sum(map(len, parts)), MAX_VERTICES):
        found, lookup = _by_table(parts, low, slots, device)
    else:
        found, lookup = _by_search(parts, device)
    check_vertex_count(len(found))

    def ranks(column: HostArray) -> HostArray:
        result = np.empty(len(column), np.uint32)
        for span in chunks(len(column), size):
            device.read(lookup(device.upload(column[span.slice])), result[span.slice])
        return result

    ids = np.empty(len(found), np.int64)
    device.read(found, ids)
    return Listed(ranks(edges.src), ranks(edges.dst), edges.weights, len(ids)), ids


def _by_table(
    parts: list[HostArray], low: int, slots: int, device: Device
) -> tuple[DeviceArray, Lookup]:
    xp = device.xp
    present = xp.zeros(slots, np.bool_)
    for part in parts:
        present[device.upload(part) - low] = True
    table = present.cumsum(dtype=np.uint32) - np.uint32(1)
    return xp.flatnonzero(present) + low, lambda ids: table[ids - low]


def _by_search(parts: list[HostArray], device: Device) -> tuple[DeviceArray, Lookup]:
    xp = device.xp

    def distinct(arrays: list[DeviceArray]) -> DeviceArray:
        ids = xp.concatenate(arrays)
        ids.sort()
        return xp.concatenate([ids[:1], ids[1:][ids[1:] != ids[:-1]]])

    found, waiting = xp.empty(0, np.int64), []
    for part in parts:
        waiting.append(distinct([device.upload(part)]))
        if sum(map(len, waiting)) > len(found):  # so that each id is sorted only a few times
            found, waiting = distinct([found, *waiting]), []
    found = distinct([found, *waiting])

    def lookup(ids: DeviceArray) -> DeviceArray:
        order = ids.argsort()  # searches in order stay in the cache
        ranks = xp.empty(len(ids), np.uint32)
        ranks[order] = found.searchsorted(ids[order])
        return ranks

    return found, lookup
