"""Ranks text ids: merges the batches' tables by hashing, and sorts only the distinct ids.

If any id is text, all are. Memory follows the distinct ids, because what grows with the batches
is in a scratch file: an *entry* for each code of each table, which ends up holding its rank.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.arrow import as_arrow
from gimv.tasks.building.batches import EdgeBatch, as_text
from gimv.tasks.building.context import AnyScratch, BuildContext
from gimv.tasks.building.ranking import Ranking, look_up_in
from gimv.tasks.devices.cpu import text_sort
from gimv.tasks.devices.cpu.text_table import TextTable
from gimv.tasks.graph import id_table
from gimv.tasks.graph.store import check_vertex_count

ENTRIES = "entries"
PIECE_IDS = 1 << 16


def rank_texts(
    context: BuildContext, folder: AnyScratch, edge_batches: Sequence[EdgeBatch]
) -> Ranking:
    sizes: dict[str, int] = {}
    for edge_batch in edge_batches:
        sizes[_table(edge_batch)] = sizes.get(_table(edge_batch), 0) + _stored(edge_batch).size
    *starts, total = accumulate(sizes.values(), initial=0)
    entries = folder.reserve(ENTRIES, total, np.uint32)
    context.callback(folder.remove, ENTRIES)
    tables = {
        name: entries[start : start + size]
        for (name, size), start in zip(sizes.items(), starts, strict=True)
    }

    ids = _merge(context, folder, edge_batches, tables)
    order = text_sort.argsort(
        ids, context.pool, context.piece(len(ids), text_sort.BYTES_PER_TEXT), context.check
    )
    ranks = np.empty(len(ids), np.uint32)
    context.pool.over(
        lambda part: ranks.put(order[part.slice], np.arange(*part, dtype=np.uint32)),
        Span(0, len(ids)),
        PIECE_IDS,
    )
    id_bytes = write_ids(context, folder, ids, order)

    def to_ranks(part: Span) -> None:
        look_up_in(ranks, 0, entries[part.slice], entries[part.slice])
        context.done_with(entries[part.slice])

    context.pool.over(to_ranks, Span(0, total), 4 * PIECE_IDS)

    def look_up(edge_batch: EdgeBatch, side: Span, target: HostArray) -> None:
        table = tables[_table(edge_batch)]
        if edge_batch.is_text:
            look_up_in(table, 0, edge_batch.read(folder)[side.slice], target)
        else:
            target[:] = table[side.slice]
        context.done_with(table)

    return Ranking(len(ids), id_bytes, look_up)


def _table(edge_batch: EdgeBatch) -> str:
    """A batch of integers is a table of its own, with a code for each end."""
    return edge_batch.table if edge_batch.is_text else edge_batch.name


def _stored(edge_batch: EdgeBatch) -> Span:
    return edge_batch.stored if edge_batch.is_text else Span(0, edge_batch.ends)


def _merge(
    context: BuildContext,
    folder: AnyScratch,
    edge_batches: Sequence[EdgeBatch],
    tables: dict[str, HostArray],
) -> pa.Array:
    """The distinct ids, in no order. Each entry gets its id's place among them."""
    merged = TextTable()

    def merge(edge_batch: EdgeBatch) -> None:
        entries = tables[_table(edge_batch)][_stored(edge_batch).slice]
        ids = edge_batch.names(folder) if edge_batch.is_text else edge_batch.read(folder)
        folder.commit(entries)
        for part in chunks(len(ids), PIECE_IDS):
            merged.encode(as_text(ids[part.slice]), entries[part.slice])
            check_vertex_count(len(merged))
        context.done_with(entries)

    context.pool.each(
        merge, [edge_batch for edge_batch in edge_batches if _stored(edge_batch).size]
    )
    return merged.take_new()[1]


def write_ids(context: BuildContext, folder: AnyScratch, ids: pa.Array, order: HostArray) -> int:
    """Returns how many bytes they take."""
    offsets = np.zeros(len(order) + 1, np.int64)
    parts = chunks(len(order), context.piece(PIECE_IDS, 4 * (ids.nbytes // len(ids))))

    def take(part: Span) -> dict[str, HostArray]:
        context.check()
        return id_table.flatten(ids.take(as_arrow(order[part.slice])))

    def texts() -> Iterator[HostArray]:
        for part, taken in zip(parts, context.pool.map(take, parts), strict=True):
            offsets[1:][part.slice] = offsets[part.start] + taken["ids"][1:]
            yield taken["ids-text"]

    folder.write("ids-text", texts())
    folder.write("ids", [offsets])
    return offsets.nbytes + int(offsets[-1])
