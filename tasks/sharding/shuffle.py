"""Sends each arc to the host that will hold its row, where it lands in a bucket of rows.

The sender groups its arcs by bucket, so an arc travels as its column and 16 bits of its row.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.building.context import BuildContext
from gimv.tasks.compiler.jit import kernel
from gimv.tasks.devices.cpu.build import group_by_bucket
from gimv.tasks.devices.protocol import Buckets, Chunks, Sorting
from gimv.tasks.exchange.hosts import Hosts
from gimv.tasks.graph.edges import NO_VERTEX, Chunk

CHUNKS_EACH = 2  # for each thread, in one round


def shuffle(context: BuildContext, hosts: Hosts, edges: Chunks, sorting: Sorting) -> None:
    """Fill this host's ``sorting.buckets``. Arcs of rows that are in no host's stay behind."""
    buckets, pool = sorting.buckets, context.pool
    assert buckets is not None
    bounds = [each for (each,) in hosts.share(buckets.bounds)]
    firsts = [0, *accumulate(len(each) - 1 for each in bounds)]
    bucket_of = np.full(len(sorting.offsets) - 1, NO_VERTEX, np.uint32)
    for each, (first, end) in zip(bounds, pairwise(firsts), strict=True):
        bucket_of[each[0] : each[-1]] = np.arange(first, end, dtype=np.uint32).repeat(np.diff(each))

    def parcels_of(load: Callable[[], Chunk]) -> list[list[HostArray]]:
        starts, *arrays = group_by_bucket(load(), sorting, bucket_of, firsts[-1])
        return [
            [np.diff(starts[first : end + 1]), *(a[starts[first] : starts[end]] for a in arrays)]
            for first, end in pairwise(firsts)
        ]

    size = CHUNKS_EACH * pool.threads
    for start in range(0, max(hosts.tell(len(edges))), size):
        made = pool.across(parcels_of, edges[start : start + size])
        outgoing = [[a for each in made for a in each[host]] for host in range(hosts.count)]
        _store(context, buckets, [array for each in hosts.swap(outgoing) for array in each])


def _store(context: BuildContext, buckets: Buckets, arrays: Sequence[HostArray]) -> None:
    """``arrays`` are parcels end to end: each has its buckets' lengths, and then its arcs."""
    targets = [each for each in buckets[2:] if each is not None]
    runs = []
    for first in range(0, len(arrays), 1 + len(targets)):
        runs.append((buckets.filled.copy(), Span(first, first + 1 + len(targets))))
        buckets.filled[:] += arrays[first]

    def copy(run: tuple[HostArray, Span]) -> None:
        lengths, *sources = arrays[run[1].slice]
        for source, target in zip(sources, targets, strict=True):
            _copy_runs(source, lengths, run[0], target)

    context.pool.across(copy, runs)
    context.done_with(*targets)


@kernel
def _copy_runs(source: HostArray, lengths: HostArray, places: HostArray, target: HostArray) -> None:
    start = 0
    for bucket in range(len(lengths)):
        place = places[bucket]
        for index in range(lengths[bucket]):
            target[np.uint64(place + index)] = source[np.uint64(start + index)]
        start += lengths[bucket]
