"""Builds the stored graph from edges, a chunk at a time, on either device."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks, cut_rows
from gimv.tasks.device import Chunks, Device, Sorting
from gimv.tasks.edges import Chunk, Duplicates, Generated, Listed
from gimv.tasks.folder import Folder
from gimv.tasks.renumber import renumber
from gimv.tasks.store import Manifest

PASS_BYTES_PER_ARC = 64  # keys, weights, the sort's own copies, and a margin
MAX_PASS_ARCS = 1 << 28
MAX_PASSES = 256  # each reads every edge
VERTEX_BYTES = 64  # degree counts, the order, and the sort that finds it


@dataclass(frozen=True)
class Recipe:
    directed: bool
    duplicates: Duplicates = "min"
    pass_bytes: int | None = None  # for sorting; less means more passes over the edges


class _Written(NamedTuple):
    arcs: int
    self_loops: int
    weights_differed: bool


def scratch_bytes(edges: Generated | Listed) -> int:
    """The most that the folder holds once the graph is built, with room for a run's vectors."""
    vertices = edges.vertices or 2 * edges.count
    weights = edges.weights if isinstance(edges, Listed) else None
    return 2 * edges.count * (4 if weights is None else 4 + weights.itemsize) + 64 * vertices


def device_bytes(edges: Generated | Listed) -> int:
    """The least device memory in which building is worthwhile."""
    return VERTEX_BYTES * (edges.vertices or edges.count) + 8 * edges.count


def build(edges: Generated | Listed, recipe: Recipe, folder: Folder, device: Device) -> None:
    """Write the stored graph into ``folder``, with the file ``ids`` if it had to renumber."""
    if isinstance(edges, Listed) and edges.vertices is None:
        edges, ids = renumber(edges, device)
        device.pool.copy(ids, folder.allocate("ids", len(ids), np.int64, device.pool))
    if isinstance(edges, Listed) and recipe.duplicates == "sum":
        edges = replace(edges, weights=_summable(edges))
    vertices = edges.vertices or 0
    weights = edges.weights if isinstance(edges, Listed) else None
    weight_dtype = None if weights is None else weights.dtype.name
    parts = _chunks(edges, device)

    leaving, entering, listed = device.build.count(parts, vertices)
    degrees = leaving + entering
    rank, position = _order_by_degree(degrees, device)
    connected = int(device.xp.count_nonzero(degrees))
    for name, array in (("rank", rank), ("position", position)):
        device.read(array, folder.allocate(name, vertices, np.uint32, device.pool))

    sides = {"in": entering, "out": leaving} if recipe.directed else {"in": degrees}
    for side, counts in sides.items():
        offsets = np.zeros(connected + 1, np.int64)
        device.read(counts[rank[:connected]].cumsum(), offsets[1:])
        outgoing = side == "out" or not recipe.directed
        sorting = Sorting(
            position, offsets, side == "in", outgoing, recipe.duplicates, weight_dtype
        )
        written = _write_csr(side, parts, sorting, recipe, folder, device)

    manifest = Manifest(
        vertices=vertices,
        connected=connected,
        directed=recipe.directed,
        weight_dtype=weight_dtype,
        duplicates=0,
        **written._asdict(),
    )
    repeats = listed - manifest.edges if isinstance(edges, Listed) else 0
    replace(manifest, duplicates=repeats).write(folder)


def _summable(edges: Listed) -> HostArray:
    """The weights in a type whose sums cannot wrap round, or ones if there are none."""
    if edges.weights is None:
        return np.broadcast_to(np.int64(1), edges.count)
    if edges.weights.dtype.kind == "i":
        largest = max(int(edges.weights.max(initial=0)), -int(edges.weights.min(initial=0)))
        if largest * edges.count >= 2**63:
            return edges.weights.astype(np.float64)
    return edges.weights


def _chunks(edges: Generated | Listed, device: Device) -> Chunks:
    spans = chunks(edges.count, device.build.chunk_edges)
    if isinstance(edges, Generated):
        return [partial(device.build.generate, edges, span) for span in spans]

    def load(span: Span) -> Chunk:
        def upload(array: HostArray) -> DeviceArray:
            return device.upload(np.ascontiguousarray(array[span.slice]))

        weights = None if edges.weights is None else upload(edges.weights)
        return Chunk(upload(edges.src), upload(edges.dst), weights)

    return [partial(load, span) for span in spans]


def _order_by_degree(degrees: DeviceArray, device: Device) -> tuple[DeviceArray, DeviceArray]:
    """Rank by position, and position by rank. Ties keep their order, and with it any locality."""
    xp = device.xp
    most = 2**31 - 1
    keys = (most - xp.minimum(degrees, most)) << 32 | xp.arange(len(degrees), dtype=np.int64)
    keys.sort()
    rank = keys.astype(np.uint32)
    position = xp.empty_like(rank)
    position[rank] = xp.arange(len(rank), dtype=np.uint32)
    return rank, position


def _write_csr(
    side: str, parts: Chunks, sorting: Sorting, recipe: Recipe, folder: Folder, device: Device
) -> _Written:
    connected, most = len(sorting.offsets) - 1, int(sorting.offsets[-1])
    offsets = folder.allocate(f"{side}-offsets", connected + 1, np.int64, device.pool)
    targets = {"columns": folder.reserve(f"{side}-columns", most, np.uint32)}
    if sorting.weight_dtype:
        targets["weights"] = folder.reserve(f"{side}-weights", most, sorting.weight_dtype)

    arcs, self_loops, differed = 0, 0, False
    device.trim()
    memory = min(device.free_bytes(), recipe.pass_bytes or 2**63)
    pass_arcs = min(max(memory // PASS_BYTES_PER_ARC, most // MAX_PASSES, 1), MAX_PASS_ARCS)
    for rows in cut_rows(sorting.offsets, Span(0, connected), pass_arcs):
        for piece in device.build.sort(parts, rows, sorting):
            for name, target in targets.items():
                place = target[arcs : arcs + len(piece.columns)]
                folder.commit(place, device.pool)
                device.read(getattr(piece, name), place)
            ends = offsets[piece.rows.start + 1 : piece.rows.stop + 1]
            device.read(piece.ends, ends)
            np.maximum.accumulate(ends, out=ends)
            ends += arcs
            arcs += len(piece.columns)
            self_loops += piece.self_loops
            differed |= piece.weights_differed
    for name, target in targets.items():
        folder.resize(f"{side}-{name}", arcs * target.itemsize)
    return _Written(arcs, self_loops, differed)
