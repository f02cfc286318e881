"""Parts the vertices of a bipartite graph, once the ids of both sides have been ranked together.

An id that both sides use becomes two vertices. The first side's come first, each side in order.
"""

from collections.abc import Sequence

import numpy as np

from gimv.tasks import id_table
from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.building.bench import Bench, Scratch
from gimv.tasks.building.ranking import Ranking, look_up_in
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.building.shards import Shard
from gimv.tasks.building.text_ids import PIECE_IDS, write_ids
from gimv.tasks.edges import IdKind
from gimv.tasks.errors import InputError
from gimv.tasks.store import check_vertex_count


def separate(
    bench: Bench,
    folder: Scratch,
    shards: Sequence[Shard],
    recipe: Recipe,
    kind: IdKind,
    joint: Ranking,
) -> Ranking:
    assert kind != "range", "a format that numbers its own vertices has one kind of them"
    source_sides = {shard.name: _side_of(shard, recipe) for shard in shards}
    used = np.zeros((2, joint.vertices), np.bool_)

    def side_at(shard: Shard, ends: Span) -> int:
        return source_sides[shard.name] ^ (ends.start > 0)

    def mark(shard: Shard) -> None:
        for ends in chunks(shard.ends, shard.edges or shard.ends):
            bench.check()
            joint.look_up(shard, ends, ranks := np.empty(ends.size, np.uint32))
            used[side_at(shard, ends)][ranks] = True

    bench.pool.each(mark, shards)
    first_side, vertices = int(np.count_nonzero(used[0])), int(np.count_nonzero(used))
    check_vertex_count(vertices)
    id_bytes = _repeat_ids(bench, folder, kind, used)
    tables = used.astype(np.uint32)
    tables.ravel().cumsum(out=tables.ravel())
    tables -= 1

    def look_up(shard: Shard, ends: Span, ranks: HostArray) -> None:
        joint.look_up(shard, ends, ranks)
        look_up_in(tables[side_at(shard, ends)], 0, ranks, ranks)

    return Ranking(vertices, id_bytes, look_up, first_side)


def _side_of(shard: Shard, recipe: Recipe) -> int:
    if shard.side is None and not shard.edges:
        raise InputError("the graph is bipartite, so --vertices must say which side its ids are on")
    if not isinstance(shard.side, str):
        return shard.side or 0
    if shard.side not in recipe.side_names:
        raise InputError(
            f"--vertices names the side {shard.side!r}, and the sides are "
            + " and ".join(recipe.side_names)
        )
    return recipe.side_names.index(shard.side)


def _repeat_ids(bench: Bench, folder: Scratch, kind: IdKind, used: HostArray) -> int:
    """Replace the sorted ids with those of each side in turn. Returns how many bytes they take."""
    if kind == "text":
        order = np.concatenate([np.flatnonzero(side).astype(np.uint32) for side in used])
        return write_ids(bench, folder, id_table.assemble(kind, folder.open), order)
    ids = folder.open("ids", np.int64)
    parts = chunks(len(ids), PIECE_IDS)
    folder.write("ids", (ids[part.slice][side[part.slice]] for side in used for part in parts))
    return ids.itemsize * int(np.count_nonzero(used))
