"""Ranks ids across hosts, so that each lists its own edges by the ranks of the whole graph.

A hash gives each distinct id to one host, which drops its repeats and sends it to all. Every host
then ranks its own batches together with those lists, as if they were lists of vertices.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import HostArray, chunks
from gimv.tasks.arrow import as_arrow, as_numpy, pc
from gimv.tasks.building import renumber
from gimv.tasks.building.batches import Batch, EdgeBatch, Intake, as_text
from gimv.tasks.building.context import AnyScratch, BuildContext
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.compiler.jit import kernel
from gimv.tasks.exchange.hosts import Hosts
from gimv.tasks.graph import id_table
from gimv.tasks.graph.edges import IdKind, Listed

BATCH_IDS = 1 << 20
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def list_by_rank(
    context: BuildContext,
    hosts: Hosts,
    name: str,
    mine: Sequence[EdgeBatch],
    recipe: Recipe,
    weight_dtype: str | None,
) -> Listed:
    """The folder is left with the whole graph's sorted ids, and with none of the batches."""
    folder = context.folder(name)
    intake = Intake(context, folder)
    if recipe.ids is None:
        kind, sides = _own_ids(context, folder, mine, recipe)
        kind = "text" if "text" in hosts.tell(kind) else "integer"
        for side, ids in enumerate(sides):
            taker = intake.on_side(side) if recipe.bipartite else intake
            for theirs in _all_ids(hosts, kind, ids):
                for part in chunks(len(theirs), BATCH_IDS):
                    taker.add(Batch(theirs[part.slice]))
    everything = [*mine, *intake.edge_batches]
    listed = renumber.renumber(context, name, everything, recipe, weight_dtype)
    renumber.discard(context, name, everything)
    return listed


def _own_ids(
    context: BuildContext, folder: AnyScratch, mine: Sequence[EdgeBatch], recipe: Recipe
) -> tuple[IdKind, list[pa.Array]]:
    """Of each side, if the graph is bipartite."""
    kind, ranking = renumber.rank(context, folder, mine, recipe)
    ids, first = id_table.assemble(kind, folder.open), ranking.first_side or 0
    return kind, [ids[:first], ids[first:]] if recipe.bipartite else [ids]


def _all_ids(hosts: Hosts, kind: IdKind, mine: pa.Array) -> list[pa.Array]:
    """Lists that have every host's ids between them, each once."""

    def pack(ids: pa.Array) -> list[HostArray]:
        return list(id_table.flatten(ids).values())

    def unpack(arrays: list[HostArray]) -> pa.Array:
        named = dict(zip(id_table.ARRAYS[kind], arrays, strict=True))
        return id_table.assemble(kind, lambda name, _: named[name])

    mine = as_text(mine) if kind == "text" else mine
    takers = _hashes(mine) % np.uint64(hosts.count)
    parts = (as_arrow(np.flatnonzero(takers == host)) for host in range(hosts.count))
    given = hosts.swap([pack(mine.take(part)) for part in parts])
    distinct = pc.unique(pa.concat_arrays(list(map(unpack, given))))
    return list(map(unpack, hosts.swap([pack(distinct)] * hosts.count)))


def _hashes(ids: pa.Array) -> HostArray:
    if pa.types.is_integer(ids.type):
        numbers = as_numpy(ids).view(np.uint64)
    else:
        numbers = np.zeros(len(ids), np.uint64)
        offsets, text = id_table.flatten(ids).values()
        _fold_bytes(offsets, text, numbers)
    hashes: HostArray = numbers * SCRAMBLE >> np.uint64(32)
    return hashes


@kernel
def _fold_bytes(offsets: HostArray, text: HostArray, numbers: HostArray) -> None:
    for index in range(len(numbers)):
        for place in range(offsets[index], offsets[index + 1]):
            numbers[index] = numbers[index] * np.uint64(257) + np.uint64(text[place])
