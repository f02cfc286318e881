"""The second step: find the sorted ids, and list every edge by the ranks of its ends."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.building.batches import EdgeBatch
from gimv.tasks.building.bipartite import separate
from gimv.tasks.building.context import AnyScratch, BuildContext
from gimv.tasks.building.ranking import Ranking, look_up_in
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.building.text_ids import rank_texts
from gimv.tasks.compiler.jit import kernel
from gimv.tasks.devices.cpu.integer_index import IntegerIndex
from gimv.tasks.errors import InputError
from gimv.tasks.graph.edges import IdKind, Listed
from gimv.tasks.graph.store import MAX_VERTICES, check_vertex_count

TABLE_SLOTS_PER_END = 2  # a lookup table is used while it is no larger than the ids as listed
TABLE_BYTES_PER_SLOT = 8
LEAST_MERGED = 1 << 14  # ids: fewer are not worth a call
Find = Callable[[HostArray, HostArray], None]  # writes the ranks of some ids


def rank(
    context: BuildContext, folder: AnyScratch, edge_batches: Sequence[EdgeBatch], recipe: Recipe
) -> tuple[IdKind, Ranking]:
    kind: IdKind
    if recipe.ids is not None:
        kind, ranking = "range", _rank_range(folder, recipe.ids)
    elif any(edge_batch.is_text for edge_batch in edge_batches):
        kind, ranking = "text", rank_texts(context, folder, edge_batches)
    else:
        kind, ranking = "integer", _rank_integers(context, folder, edge_batches)
    if recipe.bipartite and edge_batches:
        ranking = separate(context, folder, edge_batches, recipe, kind, ranking)
    elif any(edge_batch.side is not None for edge_batch in edge_batches):
        raise InputError("--vertices names a side, and only a graph read with --bipartite has any")
    return kind, ranking


def renumber(
    context: BuildContext,
    name: str,
    edge_batches: Sequence[EdgeBatch],
    recipe: Recipe,
    weight_dtype: str | None = None,
) -> Listed:
    """``weight_dtype`` is given if other hosts have batches too."""
    folder = context.folder(name)
    kind, ranking = rank(context, folder, edge_batches, recipe)
    *starts, count = accumulate((edge_batch.edges for edge_batch in edge_batches), initial=0)
    start_of = {
        edge_batch.name: start for edge_batch, start in zip(edge_batches, starts, strict=True)
    }
    weight_dtype = weight_dtype or recipe.weight_dtype(edge_batches, count)
    src, dst = (folder.reserve(file, count, np.uint32) for file in ("src", "dst"))
    weights = folder.reserve("weights", count, weight_dtype) if weight_dtype else None

    def rewrite(edge_batch: EdgeBatch) -> None:
        place = slice(start_of[edge_batch.name], start_of[edge_batch.name] + edge_batch.edges)
        for target, side in (
            (src, Span(0, edge_batch.edges)),
            (dst, Span(edge_batch.edges, edge_batch.ends)),
        ):
            folder.commit(target[place])
            ranking.look_up(edge_batch, side, target[place])
            context.done_with(target[place])
        if weights is not None:
            given = edge_batch.weights(folder) if recipe.weighted else None
            folder.commit(weights[place])
            weights[place] = 1 if given is None else given
            context.done_with(weights[place])

    context.pool.each(rewrite, [edge_batch for edge_batch in edge_batches if edge_batch.edges])
    return Listed(
        name, count, ranking.vertices, weight_dtype, kind, ranking.id_bytes, ranking.first_side
    )


def discard(context: BuildContext, name: str, edge_batches: Sequence[EdgeBatch]) -> None:
    folder = context.folder(name)
    context.pool.each(lambda edge_batch: edge_batch.remove(folder), edge_batches)


def _rank_range(folder: AnyScratch, ids: range) -> Ranking:
    def look_up(edge_batch: EdgeBatch, side: Span, ranks: HostArray) -> None:
        np.subtract(edge_batch.read(folder)[side.slice], ids.start, out=ranks, casting="unsafe")

    return Ranking(len(ids), 0, look_up)


def _rank_integers(
    context: BuildContext, folder: AnyScratch, edge_batches: Sequence[EdgeBatch]
) -> Ranking:
    low = min((edge_batch.low for edge_batch in edge_batches), default=0)
    slots = max((edge_batch.high for edge_batch in edge_batches), default=0) - low + 1
    ends = sum(edge_batch.ends for edge_batch in edge_batches)
    if slots <= min(
        TABLE_SLOTS_PER_END * ends, context.memory // TABLE_BYTES_PER_SLOT, MAX_VERTICES
    ):
        ids, find = _by_table(context, folder, edge_batches, low, slots)
    else:
        ids, find = _by_sorting(context, folder, edge_batches)
    folder.write("ids", [ids])

    def look_up(edge_batch: EdgeBatch, side: Span, ranks: HostArray) -> None:
        find(edge_batch.read(folder)[side.slice], ranks)

    return Ranking(len(ids), ids.nbytes, look_up)


@kernel
def _mark(ends: HostArray, low: int, present: HostArray) -> None:
    for end in ends:
        if not present[end - low]:  # a write would take the line from every other core's cache
            present[end - low] = True


def _by_table(
    context: BuildContext,
    folder: AnyScratch,
    edge_batches: Sequence[EdgeBatch],
    low: int,
    slots: int,
) -> tuple[HostArray, Find]:
    present = np.zeros(slots, np.bool_)

    def mark(edge_batch: EdgeBatch) -> None:
        context.check()
        _mark(edge_batch.read(folder), low, present)

    context.pool.each(mark, edge_batches)
    ids, table = np.flatnonzero(present), present.astype(np.uint32)
    ids += low
    table.cumsum(out=table)
    table -= 1
    return ids, lambda ends, ranks: look_up_in(table, low, ends, ranks)


def _by_sorting(
    context: BuildContext, folder: AnyScratch, edge_batches: Sequence[EdgeBatch]
) -> tuple[HostArray, Find]:
    def distinct(arrays: list[HostArray]) -> HostArray:
        context.check()
        ids = np.concatenate(arrays, dtype=np.int64)
        arrays.clear()
        ids.sort()
        first = np.ones(len(ids), np.bool_)
        np.not_equal(ids[1:], ids[:-1], out=first[1:])
        return ids[first]

    held, waiting = [np.empty(0, np.int64)], 0
    for ids in context.pool.map(
        lambda edge_batch: distinct([edge_batch.read(folder)]), edge_batches
    ):
        held.append(ids)
        waiting += len(ids)
        if waiting > max(len(held[0]), LEAST_MERGED):  # so that each id is sorted few times
            held, waiting = [distinct(held)], 0
    found = distinct(held)
    check_vertex_count(len(found))
    return found, IntegerIndex(found, context.pool).find
