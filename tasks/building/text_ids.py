"""Ranks text ids: merges the shards' tables by hashing, and sorts only the distinct ids.

If any id is text, all are. Memory follows the distinct ids, because what grows with the shards
is in a scratch file: an *entry* for each code of each table, which ends up holding its rank.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from gimv.tasks import id_table
from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.arrow import as_arrow
from gimv.tasks.building.bench import Bench, Scratch
from gimv.tasks.building.ranking import Ranking, look_up_in
from gimv.tasks.building.shards import Shard, as_text
from gimv.tasks.cpu import text_sort
from gimv.tasks.cpu.text_table import TextTable
from gimv.tasks.store import check_vertex_count

ENTRIES = "entries"
PIECE_IDS = 1 << 16


def rank_texts(bench: Bench, folder: Scratch, shards: Sequence[Shard]) -> Ranking:
    sizes: dict[str, int] = {}
    for shard in shards:
        sizes[_table(shard)] = sizes.get(_table(shard), 0) + _stored(shard).size
    *starts, total = accumulate(sizes.values(), initial=0)
    entries = folder.reserve(ENTRIES, total, np.uint32)
    bench.callback(folder.remove, ENTRIES)
    tables = {
        name: entries[start : start + size]
        for (name, size), start in zip(sizes.items(), starts, strict=True)
    }

    ids = _merge(bench, folder, shards, tables)
    order = text_sort.argsort(
        ids, bench.pool, bench.piece(len(ids), text_sort.BYTES_PER_TEXT), bench.check
    )
    ranks = np.empty(len(ids), np.uint32)
    bench.pool.over(
        lambda part: ranks.put(order[part.slice], np.arange(*part, dtype=np.uint32)),
        Span(0, len(ids)),
        PIECE_IDS,
    )
    id_bytes = write_ids(bench, folder, ids, order)

    def to_ranks(part: Span) -> None:
        look_up_in(ranks, 0, entries[part.slice], entries[part.slice])
        bench.done_with(entries[part.slice])

    bench.pool.over(to_ranks, Span(0, total), 4 * PIECE_IDS)

    def look_up(shard: Shard, side: Span, target: HostArray) -> None:
        table = tables[_table(shard)]
        if shard.is_text:
            look_up_in(table, 0, shard.read(folder)[side.slice], target)
        else:
            target[:] = table[side.slice]
        bench.done_with(table)

    return Ranking(len(ids), id_bytes, look_up)


def _table(shard: Shard) -> str:
    """A shard of integers is a table of its own, with a code for each end."""
    return shard.table if shard.is_text else shard.name


def _stored(shard: Shard) -> Span:
    return shard.stored if shard.is_text else Span(0, shard.ends)


def _merge(
    bench: Bench, folder: Scratch, shards: Sequence[Shard], tables: dict[str, HostArray]
) -> pa.Array:
    """The distinct ids, in no order. Each entry gets its id's place among them."""
    merged = TextTable()

    def merge(shard: Shard) -> None:
        entries = tables[_table(shard)][_stored(shard).slice]
        ids = shard.names(folder) if shard.is_text else shard.read(folder)
        folder.commit(entries)
        for part in chunks(len(ids), PIECE_IDS):
            merged.encode(as_text(ids[part.slice]), entries[part.slice])
            check_vertex_count(len(merged))
        bench.done_with(entries)

    bench.pool.each(merge, [shard for shard in shards if _stored(shard).size])
    return merged.take_new()[1]


def write_ids(bench: Bench, folder: Scratch, ids: pa.Array, order: HostArray) -> int:
    """Returns how many bytes they take."""
    offsets = np.zeros(len(order) + 1, np.int64)
    parts = chunks(len(order), bench.piece(PIECE_IDS, 4 * (ids.nbytes // len(ids))))

    def take(part: Span) -> dict[str, HostArray]:
        bench.check()
        return id_table.flatten(ids.take(as_arrow(order[part.slice])))

    def texts() -> Iterator[HostArray]:
        for part, taken in zip(parts, bench.pool.map(take, parts), strict=True):
            offsets[1:][part.slice] = offsets[part.start] + taken["ids"][1:]
            yield taken["ids-text"]

    folder.write("ids-text", texts())
    folder.write("ids", [offsets])
    return offsets.nbytes + int(offsets[-1])
