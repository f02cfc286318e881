"""Builds a graph on a GPU of this process, and leaves it there.

These steps share an `EdgeStore`, not files. They give the very graph that the other steps do.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import cupy
import numpy as np
import pyarrow as pa

from gimv.tasks import id_table
from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.arrow import as_numpy
from gimv.tasks.building import order, sort
from gimv.tasks.building.bench import Bench, Scratch
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.building.shards import Batch, Intake, Part, Shard
from gimv.tasks.cuda.build import CudaBuild, build_module
from gimv.tasks.cuda.device import CudaDevice
from gimv.tasks.cuda.edge_store import EdgeStore, intake_module
from gimv.tasks.cuda.ranking import rank_ids, ranked_chunks
from gimv.tasks.device import Chunks, Device, Sorting, pass_arcs
from gimv.tasks.edges import Generated, Listed, NumericRows, TextIntake
from gimv.tasks.node import Node
from gimv.tasks.private_graph import PrivateGraph
from gimv.tasks.store import weight_extremes

STORE_SHARE = 0.4  # of the free memory: the graph and its sorting need the rest
VERTEX_BYTES = 64


class _GpuIntake(Intake, TextIntake):
    """What the GPU cannot take, text ids above all, goes to shards as usual."""

    def __init__(self, bench: Bench, folder: Scratch, store: EdgeStore) -> None:
        super().__init__(bench, folder)
        self._store = store

    def add(self, batch: Batch) -> None:
        self.bench.check()
        src, dst = map(_integers, batch[:2])
        is_text = src is None or (dst is None and batch.dst is not None)
        if len(batch.src) and (is_text or not self._store.add(src, dst, batch.weights)):
            super().add(batch)

    def parse(self, descriptor: int, span: Span, rows: NumericRows) -> int | None:
        self.bench.check()
        try:
            return self._store.parse(descriptor, span, rows)
        except MemoryError:
            return None


def open_store(bench: Bench, expected_edges: int) -> EdgeStore:
    device = bench.device
    assert isinstance(device, CudaDevice)
    intake_module.start_compiling()
    build_module(None).start_compiling()
    return EdgeStore(device.empty_anywhere, expected_edges, int(STORE_SHARE * device.free_bytes()))


def scan(bench: Bench, folder: str, part: Part, store: EdgeStore) -> tuple[list[Shard], Any]:
    intake = _GpuIntake(bench, bench.folder(folder), store)
    return intake.shards, part(intake)


def take_shards(bench: Bench, name: str, shards: Sequence[Shard], store: EdgeStore) -> list[Shard]:
    """Add the edges that the CPU has read. Returns the shards for which there was no room."""
    folder = bench.folder(name)

    def take(shard: Shard) -> bool:
        bench.check()
        ends = shard.read(folder)
        src, dst = np.split(ends, 2) if shard.edges else (ends, None)
        if taken := store.add(src, dst, shard.weights(folder)):
            shard.remove(folder)
        return taken

    taken = list(bench.pool.map(take, shards))
    return [shard for shard, gone in zip(shards, taken, strict=True) if not gone]


def give_back(bench: Bench, name: str, store: EdgeStore) -> list[Shard]:
    """Empty the store into shards."""
    intake = Intake(bench, bench.folder(name))
    bench.pool.each(intake.add, (Batch(*columns) for columns in store.drain()))
    return intake.shards


def describe(bench: Bench, store: EdgeStore, recipe: Recipe) -> tuple[Listed, Chunks, Any]:
    """Rank the ids. Returns the edges' description, their chunks, and the ids on the GPU."""
    ids, lookup = rank_ids(store.slabs, recipe.ids)
    dtype = recipe.weight_dtype(store.slabs, store.edges)
    chunks = ranked_chunks(store.slabs, lookup, dtype, weighted=recipe.weighted)
    if ids is None:
        return Listed("", store.edges, len(recipe.ids or ()), dtype, "range", 0), chunks, None
    return Listed("", store.edges, len(ids), dtype, "integer", ids.nbytes), chunks, ids


def build(
    bench: Bench, plan: order.Build, chunks: Chunks | None = None, ids: DeviceArray | None = None
) -> PrivateGraph | None:
    """Without ``chunks``, the edges are generated or in files. None if the GPU lacks the room."""
    device, edges = bench.device, plan.edges
    if 2 * sort.graph_bytes(plan) + VERTEX_BYTES * edges.vertices > device.free_bytes():
        return None
    on_host: dict[str, HostArray] = {}
    if ids is not None:
        on_host["ids"] = _download(device, ids)
    if chunks is None:
        chunks = order.load_chunks(bench, edges)
        on_host |= _id_arrays(bench, edges)

    leaving, entering = device.build.count(chunks, edges.count, edges.vertices, bench.memory)
    rank, connected = order.by_degree(bench, leaving, entering)
    position = cupy.empty_like(rank)
    position[rank] = cupy.arange(len(rank), dtype=np.uint32)
    arrays = {"rank": rank, "position": position}
    for side in plan.sides:
        starts = cupy.zeros(connected + 1, np.int64)
        for counts in plan.counted(side, leaving, entering):
            starts[1:] += counts[rank[:connected]]
        sorting = sort.sorting_of(plan, side, position, np.empty(0, np.int64))
        made, written = _sort(bench, chunks, starts.cumsum(), sorting)
        arrays |= {f"{side}-{name}": array for name, array in made.items()}

    for name in ("rank", "position", *(f"{side}-offsets" for side in plan.sides)):
        on_host[name] = _download(device, arrays[name])
    outgoing = plan.sides[-1]
    if (weights := arrays.get(f"{outgoing}-weights")) is not None:
        totals = CudaBuild().total_rows(arrays[f"{outgoing}-offsets"], weights)
        on_host["out-totals"] = _download(device, totals)
        on_host["weight-extremes"] = np.array(weight_extremes(weights, 1 << 26))
    graph = PrivateGraph(plan.graph, sort.manifest_of(plan, written), on_host, device, arrays)
    Node.here().built.add(graph)
    return graph


def _sort(
    bench: Bench, chunks: Chunks, starts: DeviceArray, sorting: Sorting
) -> tuple[dict[str, DeviceArray], list[sort.Written]]:
    """One side, in as few passes as fit. ``starts`` are its offsets with repeats."""
    rows, arcs = len(starts) - 1, int(starts[-1])
    most = pass_arcs(bench.device.free_bytes() // 2, sorting.weight_dtype)
    cuts = [0, rows]
    if arcs > most:
        cuts[1:1] = starts.searchsorted(cupy.arange(most, arcs, most)).get().tolist()
    pieces, offsets, written = [], cupy.zeros(rows + 1, np.int64), list[sort.Written]()
    for start, stop in pairwise(cuts):
        bench.check()
        listed = int(starts[stop]) - int(starts[start])
        piece = CudaBuild().sort_rows(chunks, Span(start, stop), listed, sorting)
        offsets[start + 1 : stop + 1] = piece.ends + sum(each.arcs for each in written)
        pieces.append({"columns": piece.columns, "weights": piece.weights})
        written.append(
            sort.Written(piece.rows, len(piece.columns), piece.self_loops, piece.weights_differed)
        )
    made = {name: array for name, array in pieces[0].items() if array is not None}
    if len(pieces) > 1:
        made = {name: cupy.concatenate([piece[name] for piece in pieces]) for name in made}
    return made | {"offsets": offsets}, written


def _download(device: Device, array: DeviceArray) -> HostArray:
    copy = np.empty(array.shape, array.dtype)
    device.read(array, copy)
    return copy


def _id_arrays(bench: Bench, edges: Generated | Listed) -> dict[str, HostArray]:
    if isinstance(edges, Generated):
        return {}
    folder = bench.folder(edges.folder)
    return {name: folder.open(name, np.uint8).copy() for name in id_table.ARRAYS[edges.id_kind]}


def _integers(column: Any) -> Any:
    """As a NumPy array, or None if the column is text or absent."""
    if isinstance(column, pa.Array):
        return as_numpy(column) if pa.types.is_integer(column.type) else None
    return column if column is not None and column.dtype.kind in "iu" else None
