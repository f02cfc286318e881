"""The last steps: sort each side's arcs into CSR, a range of rows to each worker.

Workers first deal the arcs into buckets of rows, in one pass over the edges, and then sort a few
buckets at a time. So the time is in proportion to the edges, whatever the memory. A bucket lies
where its sorted arcs will, so only the arcs' rows take extra space. GPUs that can sort all the arcs
in a pass or two need no buckets.
"""

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks, clip, cut_rows
from gimv.tasks.building.context import AnyScratch, BuildContext
from gimv.tasks.building.order import Build, chunk_size, load_chunks
from gimv.tasks.devices.cpu.build import BUCKET_ARCS, BUCKET_ROWS, SORT_BYTES_PER_ARC
from gimv.tasks.devices.protocol import Buckets, SortedRows, Sorting, pass_arcs
from gimv.tasks.graph.edges import Listed
from gimv.tasks.graph.store import VECTOR_BYTES, Manifest
from gimv.tasks.system.memory_scratch import MemoryScratch
from gimv.tasks.system.threads import one_behind

USUAL_BUCKETS = 4096  # more would scatter the writes too thinly, so buckets grow while they may
GPU_BUCKETS_IN_PASS = 4  # at least, so that whole buckets nearly fill a pass
NARROW_BUCKETS = 1024
MOVED_ARCS = 1 << 20
MAPPED_TOGETHER = 1 << 16  # bytes, by Linux
ROW = np.dtype(np.uint16)


class Side(NamedTuple):
    build: Build
    name: str
    spill: str | None  # the folder for the buckets' rows, if there are any


class Written(NamedTuple):
    """Rows whose arcs lie from where the first would start if no edge were repeated."""

    rows: Span
    arcs: int
    self_loops: int
    weights_differed: bool


def listed_arcs(build: Build) -> int:
    """Of one side, with the repeats."""
    return build.edges.count * (1 + build.both_ways)


def spill_bytes(build: Build) -> int:
    return listed_arcs(build) * ROW.itemsize


def graph_bytes(build: Build) -> int:
    arcs = build.edges.count * (len(build.sides) + build.both_ways)
    by_vertex = (8 + 16 * len(build.sides)) * build.edges.vertices
    return arcs * (4 + _weight_bytes(build)) + by_vertex + build.edges.id_bytes


def folder_bytes(build: Build) -> int:
    return graph_bytes(build) + VECTOR_BYTES * build.edges.vertices


def claim_ahead(side: Side) -> None:
    """For a GPU's buckets. Clearing their pages takes the cores as long as ordering takes it."""
    files = {side.spill: {"rows": ROW.name}, side.build.graph: _arc_files(side)}
    for folder, dtypes in files.items():
        for name, dtype in dtypes.items():
            if memory := MemoryScratch.find(folder or ""):
                memory.claim_ahead(name, listed_arcs(side.build) * np.dtype(dtype).itemsize)


def divide(context: BuildContext, side: Side, workers: int) -> list[Span]:
    """Make the side's files, and give each worker rows with about as many arcs."""
    folder = context.folder(side.build.graph)
    starts = folder.open(f"{side.name}-starts", np.int64)
    rows, most = Span(0, len(starts) - 1), int(starts[-1])
    folder.allocate(f"{side.name}-offsets", len(starts), np.int64, context.pool)
    for name, dtype in _arc_files(side).items():
        if side.spill:
            folder.claim(name, most * np.dtype(dtype).itemsize, context.pool)
        else:
            folder.reserve(name, most, dtype)
    bounds: HostArray | None = None
    if side.spill:
        spill = context.folder(side.spill)
        bounds = bucket_bounds(context, side.build, starts, rows)
        spill.write("bounds", [bounds])
        spill.write("filled", [starts[bounds]])
        if not spill.has("rows"):  # else the other side has left it
            spill.claim("rows", most * ROW.itemsize, context.pool)
    cuts = starts.searchsorted([most * share // workers for share in range(workers)])
    cuts = cuts if bounds is None else bounds[bounds.searchsorted(cuts)]
    return [Span(*pair) for pair in pairwise([*cuts.tolist(), rows.stop])]


def bucket_bounds(context: BuildContext, build: Build, starts: HostArray, rows: Span) -> HostArray:
    """The first row of each bucket of these rows, and the end of the last."""
    arcs = int(starts[rows.stop] - starts[rows.start])
    size = context.piece(max(BUCKET_ARCS, arcs // USUAL_BUCKETS), SORT_BYTES_PER_ARC)
    if context.device.kind == "gpu":
        room = context.device.free_bytes() - 4 * build.edges.vertices
        size = pass_arcs(room // GPU_BUCKETS_IN_PASS, build.edges.weight_dtype)
    stretches = clip(chunks(rows.stop, _bucket_rows(context, build, len(starts) - 1)), rows)
    ends = (bucket.stop for each in stretches for bucket in cut_rows(starts, each, size))
    return np.array([rows.start, *ends])


def fill_buckets(context: BuildContext, side: Side, me: int, workers: int) -> None:
    sorting = _sorting(context, side)
    assert sorting.buckets is not None
    filled = sorting.buckets[2:]
    if not context.is_frugal and graph_bytes(side.build) < context.memory:
        # A read maps its page's neighbours too, and a write would fault on every one.
        context.pool.each(_map_pages, [each for each in filled if each is not None])
    parts = load_chunks(context, side.build.edges, me, workers, size := chunk_size(context))
    for _ in context.device.build.deal(parts, size, sorting, _memory(context)):
        context.done_with(*filled)
        _trim(context)


def sort(context: BuildContext, side: Side, rows: Span) -> Written:
    device, folder = context.device, context.folder(side.build.graph)
    sorting = _sorting(context, side)
    offsets = folder.open(f"{side.name}-offsets", np.int64, writable=True)
    buckets = sorting.buckets
    targets = [buckets.columns, buckets.weights] if buckets else _open_arcs(folder, side)
    first = end = int(sorting.offsets[rows.start])
    self_loops, differed = 0, False

    def store(piece: SortedRows, start: int) -> None:
        for target, values in zip(targets, (piece.columns, piece.weights), strict=False):
            if target is not None:
                place = target[start : start + len(piece.columns)]
                if not buckets:
                    folder.commit(place, context.pool)
                device.read(values, place)
        device.read(piece.ends, offsets[1:][piece.rows.slice])
        context.done_with(*targets, buckets.rows if buckets else None)

    pieces = device.build.sort(
        load_chunks(context, side.build.edges), rows, sorting, _memory(context)
    )
    with one_behind() as behind:
        call = behind if device.kind == "gpu" else operator.call  # it sorts the next meanwhile
        for piece in pieces:
            call(store, piece._replace(ends=piece.ends + end), end)
            end += len(piece.columns)
            self_loops += piece.self_loops
            differed |= piece.weights_differed
            del piece
            _trim(context)
    return Written(rows, end - first, self_loops, differed)


def close_gaps(context: BuildContext, side: Side, written: Sequence[Written]) -> None:
    """Move each worker's arcs down to where those before them end, and trim the files."""
    folder = context.folder(side.build.graph)
    starts = folder.open(f"{side.name}-starts", np.int64)
    offsets = folder.open(f"{side.name}-offsets", np.int64, writable=True)
    end = 0
    for each in written:
        start = int(starts[each.rows.start])
        if start > end:
            offsets[1:][each.rows.slice] -= start - end
            for target in _open_arcs(folder, side):
                _move(context, folder, target[start:][: each.arcs], target[end:][: each.arcs])
                del target  # Windows cannot trim a file that is mapped
        end += each.arcs
    for name, dtype in _arc_files(side).items():
        folder.resize(name, end * np.dtype(dtype).itemsize)


def finish(context: BuildContext, build: Build, written: Sequence[Written]) -> Manifest:
    folder, manifest = context.folder(build.graph), manifest_of(build, written)
    for side in build.sides:
        folder.remove(f"{side}-starts")
    manifest.write(folder)
    return manifest


def manifest_of(build: Build, written: Sequence[Written]) -> Manifest:
    """``written`` is of either side."""
    edges, recipe = build.edges, build.recipe
    arcs, loops = sum(each.arcs for each in written), sum(each.self_loops for each in written)
    repeats = edges.count - ((arcs + loops) // 2 if build.both_ways else arcs)
    return Manifest(
        vertices=edges.vertices,
        connected=written[-1].rows.stop,
        arcs=arcs,
        directed=recipe.directed,
        weight_dtype=edges.weight_dtype,
        self_loops=loops,
        duplicates=-(-repeats // (1 + recipe.mirrored)) if isinstance(edges, Listed) else 0,
        weights_differed=any(each.weights_differed for each in written),
        id_kind=edges.id_kind,
        first_id=recipe.ids.start if recipe.ids else 0,
        first_side=edges.first_side,
    )


def sorting_of(
    build: Build,
    side: str,
    position: DeviceArray,
    starts: HostArray,
    buckets: Buckets | None = None,
) -> Sorting:
    return Sorting(
        position=position,
        offsets=starts,
        incoming=side == "in",
        outgoing=side == "out" or build.both_ways,
        duplicates=build.recipe.duplicates,
        weight_dtype=build.edges.weight_dtype,
        buckets=buckets,
    )


def _bucket_rows(context: BuildContext, build: Build, rows: int) -> int:
    """Few enough that a CPU's keys fit 32 bits and sort twice as fast, if buckets stay few."""
    narrow = 2**32 >> (rows - 1).bit_length()
    helps = context.device.kind == "cpu" and not build.edges.weight_dtype
    return min(narrow, BUCKET_ROWS) if helps and rows // narrow < NARROW_BUCKETS else BUCKET_ROWS


def _trim(context: BuildContext) -> None:
    """Or a GPU would cut small arrays from the last piece's large ones, and subrow the rest."""
    if context.device.kind == "gpu":
        context.device.trim()


def _memory(context: BuildContext) -> int:
    _trim(context)
    return context.device.free_bytes() if context.device.kind == "gpu" else context.memory


def _map_pages(array: HostArray) -> None:
    array.view(np.uint8)[::MAPPED_TOGETHER].sum()


def _move(context: BuildContext, folder: AnyScratch, source: HostArray, target: HostArray) -> None:
    for part in chunks(len(source), context.piece(MOVED_ARCS, source.itemsize)):
        folder.commit(target[part.slice])
        target[part.slice] = source[part.slice]
        context.done_with(source, target)


def _weight_bytes(build: Build) -> int:
    return np.dtype(build.edges.weight_dtype).itemsize if build.edges.weight_dtype else 0


def arc_files(side: str, build: Build) -> dict[str, str]:
    dtype = build.edges.weight_dtype
    return {f"{side}-columns": "uint32", **({f"{side}-weights": dtype} if dtype else {})}


def _arc_files(side: Side) -> dict[str, str]:
    return arc_files(side.name, side.build)


def _open_arcs(folder: AnyScratch, side: Side) -> list[HostArray]:
    return [folder.open(name, dtype, writable=True) for name, dtype in _arc_files(side).items()]


def _sorting(context: BuildContext, side: Side) -> Sorting:
    build, buckets = side.build, None
    folder = context.folder(build.graph)
    if side.spill:
        spill, (columns, *weights) = context.folder(side.spill), _open_arcs(folder, side)
        buckets = Buckets(
            spill.open("bounds", np.int64),
            spill.open("filled", np.int64, writable=True),
            spill.open("rows", ROW, writable=True),
            columns,
            weights[0] if weights else None,
        )
    position = context.device.upload(folder.open("position", np.uint32))
    starts = folder.open(f"{side.name}-starts", np.int64)
    return sorting_of(build, side.name, position, starts, buckets)
