"""The second step: find the sorted ids, and list every edge by the ranks of its ends."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.building.bench import Bench, Scratch
from gimv.tasks.building.bipartite import separate
from gimv.tasks.building.ranking import Ranking, look_up_in
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.building.shards import Shard
from gimv.tasks.building.text_ids import rank_texts
from gimv.tasks.cpu.integer_index import IntegerIndex
from gimv.tasks.cpu.jit import kernel
from gimv.tasks.edges import IdKind, Listed
from gimv.tasks.errors import InputError
from gimv.tasks.store import MAX_VERTICES, check_vertex_count

TABLE_SLOTS_PER_END = 2  # a lookup table is used while it is no larger than the ids as listed
TABLE_BYTES_PER_SLOT = 8
LEAST_MERGED = 1 << 14  # ids: fewer are not worth a call
Find = Callable[[HostArray, HostArray], None]  # writes the ranks of some ids


def renumber(bench: Bench, name: str, shards: Sequence[Shard], recipe: Recipe) -> Listed:
    folder = bench.folder(name)
    kind: IdKind
    if recipe.ids is not None:
        kind, ranking = "range", _rank_range(folder, recipe.ids)
    elif any(shard.is_text for shard in shards):
        kind, ranking = "text", rank_texts(bench, folder, shards)
    else:
        kind, ranking = "integer", _rank_integers(bench, folder, shards)
    if recipe.bipartite and shards:
        ranking = separate(bench, folder, shards, recipe, kind, ranking)
    elif any(shard.side is not None for shard in shards):
        raise InputError("--vertices names a side, and only a graph read with --bipartite has any")

    *starts, count = accumulate((shard.edges for shard in shards), initial=0)
    start_of = {shard.name: start for shard, start in zip(shards, starts, strict=True)}
    weight_dtype = recipe.weight_dtype(shards, count)
    src, dst = (folder.reserve(file, count, np.uint32) for file in ("src", "dst"))
    weights = folder.reserve("weights", count, weight_dtype) if weight_dtype else None

    def rewrite(shard: Shard) -> None:
        place = slice(start_of[shard.name], start_of[shard.name] + shard.edges)
        for target, side in (src, Span(0, shard.edges)), (dst, Span(shard.edges, shard.ends)):
            folder.commit(target[place])
            ranking.look_up(shard, side, target[place])
            bench.done_with(target[place])
        if weights is not None:
            given = shard.weights(folder) if recipe.weighted else None
            folder.commit(weights[place])
            weights[place] = 1 if given is None else given
            bench.done_with(weights[place])

    bench.pool.each(rewrite, [shard for shard in shards if shard.edges])
    return Listed(
        name, count, ranking.vertices, weight_dtype, kind, ranking.id_bytes, ranking.first_side
    )


def discard(bench: Bench, name: str, shards: Sequence[Shard]) -> None:
    folder = bench.folder(name)
    bench.pool.each(lambda shard: shard.remove(folder), shards)


def _rank_range(folder: Scratch, ids: range) -> Ranking:
    def look_up(shard: Shard, side: Span, ranks: HostArray) -> None:
        np.subtract(shard.read(folder)[side.slice], ids.start, out=ranks, casting="unsafe")

    return Ranking(len(ids), 0, look_up)


def _rank_integers(bench: Bench, folder: Scratch, shards: Sequence[Shard]) -> Ranking:
    low = min((shard.low for shard in shards), default=0)
    slots = max((shard.high for shard in shards), default=0) - low + 1
    ends = sum(shard.ends for shard in shards)
    if slots <= min(TABLE_SLOTS_PER_END * ends, bench.memory // TABLE_BYTES_PER_SLOT, MAX_VERTICES):
        ids, find = _by_table(bench, folder, shards, low, slots)
    else:
        ids, find = _by_sorting(bench, folder, shards)
    folder.write("ids", [ids])

    def look_up(shard: Shard, side: Span, ranks: HostArray) -> None:
        find(shard.read(folder)[side.slice], ranks)

    return Ranking(len(ids), ids.nbytes, look_up)


@kernel
def _mark(ends: HostArray, low: int, present: HostArray) -> None:
    for end in ends:
        if not present[end - low]:  # a write would take the line from every other core's cache
            present[end - low] = True


def _by_table(
    bench: Bench, folder: Scratch, shards: Sequence[Shard], low: int, slots: int
) -> tuple[HostArray, Find]:
    present = np.zeros(slots, np.bool_)

    def mark(shard: Shard) -> None:
        bench.check()
        _mark(shard.read(folder), low, present)

    bench.pool.each(mark, shards)
    ids, table = np.flatnonzero(present), present.astype(np.uint32)
    ids += low
    table.cumsum(out=table)
    table -= 1
    return ids, lambda ends, ranks: look_up_in(table, low, ends, ranks)


def _by_sorting(bench: Bench, folder: Scratch, shards: Sequence[Shard]) -> tuple[HostArray, Find]:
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
        waiting += len(ids)
        if waiting > max(len(held[0]), LEAST_MERGED):  # so that each id is sorted few times
            held, waiting = [distinct(held)], 0
    found = distinct(held)
    check_vertex_count(len(found))
    return found, IntegerIndex(found, bench.pool).find
