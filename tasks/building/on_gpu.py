"""Builds a graph on a GPU of this process, and leaves it there.

These steps share an `EdgeStore`, not files. They give the very graph that the other steps do.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.arrow import as_numpy
from gimv.tasks.building import order, sort
from gimv.tasks.building.batches import Batch, EdgeBatch, Intake, Part
from gimv.tasks.building.context import AnyScratch, BuildContext
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.devices.gpu.build import build_module
from gimv.tasks.devices.gpu.device import GpuDevice
from gimv.tasks.devices.gpu.edge_store import EdgeStore, intake_module
from gimv.tasks.devices.gpu.ranking import rank_ids, ranked_chunks
from gimv.tasks.devices.protocol import Chunks, Device, Sorting, pass_arcs
from gimv.tasks.graph import id_table
from gimv.tasks.graph.edges import Generated, Listed, NumericRows, TextIntake
from gimv.tasks.graph.private_graph import PrivateGraph
from gimv.tasks.graph.store import weight_extremes
from gimv.tasks.worker.current import current_state

STORE_SHARE = 0.4  # of the free memory: the graph and its sorting need the rest
VERTEX_BYTES = 64


class _GpuIntake(Intake, TextIntake):
    """What the GPU cannot take, text ids above all, goes to batches as usual."""

    def __init__(self, context: BuildContext, folder: AnyScratch, store: EdgeStore) -> None:
        super().__init__(context, folder)
        self._store = store

    def add(self, batch: Batch) -> None:
        self.context.check()
        src, dst = map(_integers, batch[:2])
        is_text = src is None or (dst is None and batch.dst is not None)
        if len(batch.src) and (is_text or not self._store.add(src, dst, batch.weights)):
            super().add(batch)

    def parse(self, descriptor: int, span: Span, rows: NumericRows) -> int | None:
        self.context.check()
        try:
            return self._store.parse(descriptor, span, rows)
        except MemoryError:
            return None


def open_store(context: BuildContext, expected_edges: int) -> EdgeStore:
    device = _gpu(context)
    intake_module(device.gpu).start_compiling()
    build_module(device.gpu, None).start_compiling()
    return EdgeStore(
        device.gpu, device.empty_anywhere, expected_edges, int(STORE_SHARE * device.free_bytes())
    )


def scan(
    context: BuildContext, folder: str, part: Part, store: EdgeStore
) -> tuple[list[EdgeBatch], Any]:
    intake = _GpuIntake(context, context.folder(folder), store)
    return intake.edge_batches, part(intake)


def take_batches(
    context: BuildContext, name: str, edge_batches: Sequence[EdgeBatch], store: EdgeStore
) -> list[EdgeBatch]:
    """Add the edges that the CPU has read. Returns the batches for which there was no room."""
    folder = context.folder(name)

    def take(edge_batch: EdgeBatch) -> bool:
        context.check()
        ends = edge_batch.read(folder)
        src, dst = np.split(ends, 2) if edge_batch.edges else (ends, None)
        if taken := store.add(src, dst, edge_batch.weights(folder)):
            edge_batch.remove(folder)
        return taken

    taken = list(context.pool.map(take, edge_batches))
    return [edge_batch for edge_batch, gone in zip(edge_batches, taken, strict=True) if not gone]


def give_back(context: BuildContext, name: str, store: EdgeStore) -> list[EdgeBatch]:
    """Empty the store into batches."""
    intake = Intake(context, context.folder(name))
    context.pool.each(intake.add, (Batch(*columns) for columns in store.drain()))
    return intake.edge_batches


def describe(context: BuildContext, store: EdgeStore, recipe: Recipe) -> tuple[Listed, Chunks, Any]:
    """Rank the ids. Returns the edges' description, their chunks, and the ids on the GPU."""
    ids, lookup = rank_ids(store.gpu, store.slabs, recipe.ids)
    dtype = recipe.weight_dtype(store.slabs, store.edges)
    chunks = ranked_chunks(store.gpu, store.slabs, lookup, dtype, weighted=recipe.weighted)
    if ids is None:
        return Listed("", store.edges, len(recipe.ids or ()), dtype, "range", 0), chunks, None
    return Listed("", store.edges, len(ids), dtype, "integer", ids.nbytes), chunks, ids


def build(
    context: BuildContext,
    plan: order.Build,
    chunks: Chunks | None = None,
    ids: DeviceArray | None = None,
) -> PrivateGraph | None:
    """Without ``chunks``, the edges are generated or in files. None if the GPU lacks the room."""
    device, xp, edges = context.device, context.device.xp, plan.edges
    if 2 * sort.graph_bytes(plan) + VERTEX_BYTES * edges.vertices > device.free_bytes():
        return None
    on_host: dict[str, HostArray] = {}
    if ids is not None:
        on_host["ids"] = _download(device, ids)
    if chunks is None:
        chunks = order.load_chunks(context, edges)
        on_host |= _id_arrays(context, edges)

    leaving, entering = device.build.count(chunks, edges.count, edges.vertices, context.memory)
    rank, connected = order.by_degree(context, leaving, entering)
    position = xp.empty_like(rank)
    position[rank] = xp.arange(len(rank), dtype=np.uint32)
    arrays = {"rank": rank, "position": position}
    for side in plan.sides:
        starts = xp.zeros(connected + 1, np.int64)
        for counts in plan.counted(side, leaving, entering):
            starts[1:] += counts[rank[:connected]]
        sorting = sort.sorting_of(plan, side, position, np.empty(0, np.int64))
        made, written = _sort(context, chunks, starts.cumsum(), sorting)
        arrays |= {f"{side}-{name}": array for name, array in made.items()}

    for name in ("rank", "position", *(f"{side}-offsets" for side in plan.sides)):
        on_host[name] = _download(device, arrays[name])
    outgoing = plan.sides[-1]
    if (weights := arrays.get(f"{outgoing}-weights")) is not None:
        totals = _gpu(context).build.total_rows(arrays[f"{outgoing}-offsets"], weights)
        on_host["out-totals"] = _download(device, totals)
        on_host["weight-extremes"] = np.array(weight_extremes(weights, 1 << 26))
    graph = PrivateGraph(plan.graph, sort.manifest_of(plan, written), on_host, device, arrays)
    current_state().built.add(graph)
    return graph


def _sort(
    context: BuildContext, chunks: Chunks, starts: DeviceArray, sorting: Sorting
) -> tuple[dict[str, DeviceArray], list[sort.Written]]:
    """One side, in as few passes as fit. ``starts`` are its offsets with repeats."""
    xp, rows, arcs = context.device.xp, len(starts) - 1, int(starts[-1])
    most = pass_arcs(context.device.free_bytes() // 2, sorting.weight_dtype)
    cuts = [0, rows]
    if arcs > most:
        cuts[1:1] = starts.searchsorted(xp.arange(most, arcs, most)).get().tolist()
    pieces, offsets, written = [], xp.zeros(rows + 1, np.int64), list[sort.Written]()
    for start, stop in pairwise(cuts):
        context.check()
        listed = int(starts[stop]) - int(starts[start])
        piece = _gpu(context).build.sort_rows(chunks, Span(start, stop), listed, sorting)
        offsets[start + 1 : stop + 1] = piece.ends + sum(each.arcs for each in written)
        pieces.append({"columns": piece.columns, "weights": piece.weights})
        written.append(
            sort.Written(piece.rows, len(piece.columns), piece.self_loops, piece.weights_differed)
        )
    made = {name: array for name, array in pieces[0].items() if array is not None}
    if len(pieces) > 1:
        made = {name: xp.concatenate([piece[name] for piece in pieces]) for name in made}
    return made | {"offsets": offsets}, written


def _gpu(context: BuildContext) -> GpuDevice:
    assert isinstance(context.device, GpuDevice)
    return context.device


def _download(device: Device, array: DeviceArray) -> HostArray:
    copy = np.empty(array.shape, array.dtype)
    device.read(array, copy)
    return copy


def _id_arrays(context: BuildContext, edges: Generated | Listed) -> dict[str, HostArray]:
    if isinstance(edges, Generated):
        return {}
    folder = context.folder(edges.folder)
    return {name: folder.open(name, np.uint8).copy() for name in id_table.ARRAYS[edges.id_kind]}


def _integers(column: Any) -> Any:
    """As a NumPy array, or None if the column is text or absent."""
    if isinstance(column, pa.Array):
        return as_numpy(column) if pa.types.is_integer(column.type) else None
    return column if column is not None and column.dtype.kind in "iu" else None
