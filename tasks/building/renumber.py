"""The second step: find the sorted ids, and list every edge by the ranks of its ends."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gimv.tasks import id_table
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_arrow
from gimv.tasks.building.bench import Bench
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.building.shards import Shard
from gimv.tasks.cpu.jit import kernel
from gimv.tasks.edges import IdKind, Listed
from gimv.tasks.folder import Folder
from gimv.tasks.store import MAX_VERTICES, check_vertex_count

TABLE_SLOTS_PER_END = 2  # a lookup table is used while it is no larger than the ids as listed
TABLE_BYTES_PER_SLOT = 8
LEAST_MERGED = 1 << 18  # ids: fewer are not worth a call
Lookup = Callable[[HostArray], HostArray]
Lookups = Iterator[tuple[Shard, Lookup]]


def renumber(bench: Bench, name: str, shards: Sequence[Shard], recipe: Recipe) -> Listed:
    folder = bench.folder(name)
    kind: IdKind = "text" if any(shard.is_text for shard in shards) else "integer"
    if (declared := recipe.ids) is not None:
        kind, vertices, id_bytes = "range", len(declared), 0
        lookups: Lookups = ((shard, lambda ends: ends - declared.start) for shard in shards)
    else:
        ids, lookups = (_rank_text if kind == "text" else _rank_integers)(bench, folder, shards)
        check_vertex_count(vertices := len(ids))
        for file, data in id_table.flatten(ids).items():
            folder.write(file, [data])
        id_bytes = ids.nbytes
        del ids

    *starts, count = accumulate((shard.edges for shard in shards), initial=0)
    start_of = {shard.name: start for shard, start in zip(shards, starts, strict=True)}
    weight_dtype = _weight_dtype(shards, recipe, count)
    src, dst = (folder.reserve(file, count, np.uint32) for file in ("src", "dst"))
    weights = folder.reserve("weights", count, weight_dtype) if weight_dtype else None

    def rewrite(work: tuple[Shard, Lookup]) -> None:
        shard, lookup = work
        if not shard.edges:
            return
        place = slice(start_of[shard.name], start_of[shard.name] + shard.edges)
        ranks, given = lookup(shard.read(folder)), shard.weights(folder)
        for target, values in (
            (src, ranks[: shard.edges]),
            (dst, ranks[shard.edges :]),
            (weights, given if recipe.weighted and given is not None else 1),
        ):
            if target is not None:
                folder.commit(target[place])
                target[place] = values
                bench.done_with(target[place])

    bench.pool.each(rewrite, lookups)
    return Listed(name, count, vertices, weight_dtype, kind, id_bytes)


def discard(bench: Bench, name: str, shards: Sequence[Shard]) -> None:
    folder = bench.folder(name)
    bench.pool.each(lambda shard: shard.remove(folder), shards)


def _weight_dtype(shards: Sequence[Shard], recipe: Recipe, count: int) -> str | None:
    """A type that holds every weight, and in which sums cannot wrap round."""
    summed = recipe.duplicates == "sum"
    if not recipe.weighted:
        return "int64" if summed else None
    dtypes = {shard.weight_dtype for shard in shards if shard.weight_dtype} or {"int64"}
    heaviest = max((shard.heaviest for shard in shards), default=0)
    return "float64" if len(dtypes) > 1 or (summed and heaviest * count >= 2**63) else dtypes.pop()


def _rank_integers(
    bench: Bench, folder: Folder, shards: Sequence[Shard]
) -> tuple[pa.Array, Lookups]:
    low = min((shard.low for shard in shards), default=0)
    slots = max((shard.high for shard in shards), default=0) - low + 1
    ends = sum(shard.ends for shard in shards)
    if slots <= min(TABLE_SLOTS_PER_END * ends, bench.memory // TABLE_BYTES_PER_SLOT, MAX_VERTICES):
        ids, lookup = _by_table(bench, folder, shards, low, slots)
    else:
        ids, lookup = _by_search(bench, folder, shards)
    return as_arrow(ids), ((shard, lookup) for shard in shards)


@kernel
def _mark(ends: HostArray, low: int, present: HostArray) -> None:
    for end in ends:
        if not present[end - low]:  # a write would take the line from every other core's cache
            present[end - low] = True


@kernel
def _fill_ranks(ends: HostArray, low: int, table: HostArray, ranks: HostArray) -> None:
    for index in range(len(ends)):
        ranks[index] = table[ends[index] - low]


def _look_up(ends: HostArray, low: int, table: HostArray) -> HostArray:
    ranks = np.empty(len(ends), np.uint32)
    _fill_ranks(ends, low, table, ranks)
    return ranks


def _by_table(
    bench: Bench, folder: Folder, shards: Sequence[Shard], low: int, slots: int
) -> tuple[HostArray, Lookup]:
    present = np.zeros(slots, np.bool_)

    def mark(shard: Shard) -> None:
        bench.check()
        _mark(shard.read(folder), low, present)

    bench.pool.each(mark, shards)
    ids, table = np.flatnonzero(present), present.astype(np.uint32)
    ids += low
    table.cumsum(out=table)
    table -= 1
    return ids, lambda ends: _look_up(ends, low, table)


def _by_search(bench: Bench, folder: Folder, shards: Sequence[Shard]) -> tuple[HostArray, Lookup]:
    def distinct(arrays: list[HostArray]) -> HostArray:
        bench.check()
        ids = np.concatenate(arrays, dtype=np.int64)
        arrays.clear()
        ids.sort()
        first = np.ones(len(ids), np.bool_)
        np.not_equal(ids[1:], ids[:-1], out=first[1:])
        return ids[first]

    held, waiting = [np.empty(0, np.int64)], 0
    for ids in bench.pool.map(lambda shard: distinct([shard.read(folder)]), shards):
        held.append(ids)
        if (waiting := waiting + len(ids)) > len(held[0]):  # so that each id is sorted few times
            held, waiting = [distinct(held)], 0
    found = distinct(held)

    def lookup(ends: HostArray) -> HostArray:
        order = ends.argsort()  # searches in order stay in the cache
        ranks = np.empty(len(ends), np.uint32)
        ranks[order] = found.searchsorted(ends[order].astype(np.int64))
        return ranks

    return found, lookup


def _rank_text(bench: Bench, folder: Folder, shards: Sequence[Shard]) -> tuple[pa.Array, Lookups]:
    """If any id is text, all are. An integer was written plainly, so it spells itself again."""

    def names(shard: Shard) -> pa.Array:
        bench.check()
        if shard.is_text:
            return shard.names(folder)
        return pa.array(np.unique(shard.read(folder))).cast(pa.large_string())

    found = pa.array([], pa.large_string())

    def groups() -> Iterator[tuple[Sequence[Shard], list[pa.Array]]]:
        """Arrow hashes all that was found in every call, so each call gets as much again."""
        first, tables, size = 0, [], 0
        for end, shard in enumerate(shards, 1):
            tables.append(pa.concat_arrays([names(shard)]))  # a copy, which keeps no file open
            size += len(tables[-1])
            if size >= max(len(found), LEAST_MERGED) or end == len(shards):
                yield shards[first:end], tables
                first, tables, size = end, [], 0

    for _, tables in groups():
        found = pc.unique(pa.chunked_array([found, *tables]))
    found = found.take(pc.sort_indices(found))

    def lookup(shard: Shard, ranks: HostArray, ends: HostArray) -> HostArray:
        return ranks.take(ends if shard.is_text else np.unique(ends, return_inverse=True)[1])

    def lookups() -> Lookups:
        for group, tables in groups():
            ranks = pc.index_in(pa.chunked_array(tables), found).to_numpy()
            own = np.split(ranks, np.cumsum([len(table) for table in tables[:-1]], dtype=np.int64))
            for shard, table in zip(group, own, strict=True):
                yield shard, partial(lookup, shard, table)

    return found, lookups()
