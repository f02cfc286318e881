"""Finds the sorted ids of the edges on the GPU, and lists those edges by rank."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.edge_store import ID_TYPES, Slab, intake_module
from gimv.tasks.devices.gpu.transfer import upload
from gimv.tasks.devices.protocol import Chunks
from gimv.tasks.graph.edges import Chunk
from gimv.tasks.graph.store import MAX_VERTICES, check_vertex_count

TABLE_SLOTS_PER_END = 2  # a lookup table is used while it is no larger than the ids as listed
BOUNDING_THREADS = 1 << 18
Lookup = Callable[[DeviceArray], DeviceArray]


def rank_ids(
    gpu: Backend, slabs: Sequence[Slab], declared: range | None
) -> tuple[DeviceArray | None, Lookup]:
    """The ids in order, unless the format has ``declared`` them, and the way to their ranks."""
    if declared is not None:
        return None, partial(_look_up, gpu, "rank_by_table", declared.start, None)
    columns = [ids for slab in slabs for ids in slab.ids]
    bounds = upload(gpu, np.array([2**63 - 1, -(2**63)]))
    for ids in columns:
        intake_module(gpu).launch("bound_ids", BOUNDING_THREADS, *_listed(ids), bounds)
    low, high = bounds.get().tolist()
    slots = high - low + 1
    if slots > min(TABLE_SLOTS_PER_END * sum(map(len, columns)), MAX_VERTICES):
        found = _distinct(gpu, columns)
        check_vertex_count(len(found))
        return found, partial(_look_up, gpu, "rank_by_search", len(found), found)

    present = gpu.xp.zeros(slots, np.bool_)
    for ids in columns:
        intake_module(gpu).launch("mark_ids", len(ids), *_listed(ids), low, present)
    totals = present.cumsum(dtype=np.int32)
    found = gpu.xp.empty(int(totals[-1]), np.int64)
    intake_module(gpu).launch("list_ids", slots, present, totals, slots, low, found)
    return found, partial(_look_up, gpu, "rank_by_table", low, totals)


def ranked_chunks(
    gpu: Backend, slabs: Sequence[Slab], lookup: Lookup, weight_dtype: str | None, *, weighted: bool
) -> Chunks:
    """The slabs stay as they are, so that the CPU can still take them if the GPU runs short."""

    def load(slab: Slab) -> Chunk:
        src, dst, weights = slab.columns
        if weight_dtype is None:
            weights = None
        elif weighted and weights is not None:
            weights = weights.astype(weight_dtype, copy=False)
        else:
            weights = gpu.xp.ones(slab.size, weight_dtype)
        return Chunk(lookup(src), lookup(dst), weights)

    return [partial(load, slab) for slab in slabs if slab.edges]


def _listed(ids: DeviceArray) -> tuple[DeviceArray, int, int]:
    return ids, ID_TYPES.index(ids.dtype.name), len(ids)


def _look_up(gpu: Backend, kernel: str, number: int, table: Any, ids: DeviceArray) -> DeviceArray:
    ranks = gpu.xp.empty(len(ids), np.uint32)
    intake_module(gpu).launch(kernel, len(ids), *_listed(ids), number, table, ranks)
    return ranks


def _distinct(gpu: Backend, columns: Sequence[DeviceArray]) -> DeviceArray:
    found = gpu.xp.empty(0, np.int64)
    for ids in columns:
        found = gpu.xp.unique(gpu.xp.concatenate([found, ids.astype(np.int64, copy=False)]))
    return found
