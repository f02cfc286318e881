"""Parts the vertices of a bipartite graph, once the ids of both sides have been ranked together.

An id that both sides use becomes two vertices. The first side's come first, each side in order.
"""

from collections.abc import Sequence

import numpy as np

from gimv.tasks.arrays import DType, HostArray, Span, chunks
from gimv.tasks.building.batches import EdgeBatch
from gimv.tasks.building.context import AnyScratch, BuildContext
from gimv.tasks.building.ranking import Ranking, look_up_in
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.building.text_ids import PIECE_IDS, write_ids
from gimv.tasks.errors import InputError
from gimv.tasks.graph import id_table
from gimv.tasks.graph.edges import IdKind
from gimv.tasks.graph.store import check_vertex_count
from gimv.tasks.system.mapped import replaceable


def separate(
    context: BuildContext,
    folder: AnyScratch,
    edge_batches: Sequence[EdgeBatch],
    recipe: Recipe,
    kind: IdKind,
    joint: Ranking,
) -> Ranking:
    assert kind != "range", "a format that numbers its own vertices has one kind of them"
    source_sides = {edge_batch.name: _side_of(edge_batch, recipe) for edge_batch in edge_batches}
    used = np.zeros((2, joint.vertices), np.bool_)

    def side_at(edge_batch: EdgeBatch, ends: Span) -> int:
        return source_sides[edge_batch.name] ^ (ends.start > 0)

    def mark(edge_batch: EdgeBatch) -> None:
        for ends in chunks(edge_batch.ends, edge_batch.edges or edge_batch.ends):
            context.check()
            joint.look_up(edge_batch, ends, ranks := np.empty(ends.size, np.uint32))
            used[side_at(edge_batch, ends)][ranks] = True

    context.pool.each(mark, edge_batches)
    first_side, vertices = int(np.count_nonzero(used[0])), int(np.count_nonzero(used))
    check_vertex_count(vertices)
    id_bytes = _repeat_ids(context, folder, kind, used)
    tables = used.astype(np.uint32)
    tables.ravel().cumsum(out=tables.ravel())
    tables -= 1

    def look_up(edge_batch: EdgeBatch, ends: Span, ranks: HostArray) -> None:
        joint.look_up(edge_batch, ends, ranks)
        look_up_in(tables[side_at(edge_batch, ends)], 0, ranks, ranks)

    return Ranking(vertices, id_bytes, look_up, first_side)


def _side_of(edge_batch: EdgeBatch, recipe: Recipe) -> int:
    if edge_batch.side is None and not edge_batch.edges:
        raise InputError("the graph is bipartite, so --vertices must say which side its ids are on")
    if not isinstance(edge_batch.side, str):
        return edge_batch.side or 0
    if edge_batch.side not in recipe.side_names:
        raise InputError(
            f"--vertices names the side {edge_batch.side!r}, and the sides are "
            + " and ".join(recipe.side_names)
        )
    return recipe.side_names.index(edge_batch.side)


def _repeat_ids(context: BuildContext, folder: AnyScratch, kind: IdKind, used: HostArray) -> int:
    """Replace the sorted ids with those of each side in turn. Returns how many bytes they take."""

    def read(name: str, dtype: DType) -> HostArray:
        return replaceable(folder.open(name, dtype))

    if kind == "text":
        order = np.concatenate([np.flatnonzero(side).astype(np.uint32) for side in used])
        return write_ids(context, folder, id_table.assemble(kind, read), order)
    ids = read("ids", np.int64)
    parts = chunks(len(ids), PIECE_IDS)
    folder.write("ids", (ids[part.slice][side[part.slice]] for side in used for part in parts))
    return ids.itemsize * int(np.count_nonzero(used))
