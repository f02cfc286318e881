"""The third step: count the ends at each vertex, and put the vertices in order of degree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.building.context import AnyScratch, BuildContext
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.devices.cpu import radix
from gimv.tasks.devices.protocol import Chunks
from gimv.tasks.errors import RunError
from gimv.tasks.graph import id_table
from gimv.tasks.graph.edges import Chunk, Generated, Listed

T = TypeVar("T")
VERTEX_BYTES = 32  # two counts, and a sort key twice
CHUNK_BYTES_PER_EDGE = 48
GPU_CHUNKS = 128  # a chunk has at most one edge for each this many free bytes of a GPU
LEAST_GPU_CHUNK = 1 << 10
GREATEST_DEGREE = 2**31 - 1  # that the order tells apart


@dataclass(frozen=True)
class Build:
    graph: str  # the folder to fill
    edges: Generated | Listed
    recipe: Recipe

    @property
    def sides(self) -> list[str]:
        return ["in", "out"] if self.recipe.directed else ["in"]

    @property
    def both_ways(self) -> bool:
        """Whether an edge gives the one side two arcs."""
        return not (self.recipe.directed or self.recipe.mirrored)

    def counted(self, side: str, leaving: T, entering: T) -> list[T]:
        """The counts that add up to the lengths of that side's rows."""
        return [leaving] if side == "out" else [entering, leaving][: 1 + self.both_ways]


def chunk_size(context: BuildContext) -> int:
    size, device = (
        context.piece(context.device.build.chunk_edges, CHUNK_BYTES_PER_EDGE),
        context.device,
    )
    if device.kind == "cpu":
        return size
    return min(size, max(device.free_bytes() // GPU_CHUNKS, LEAST_GPU_CHUNK))


def load_chunks(
    context: BuildContext, edges: Generated | Listed, me: int = 0, workers: int = 1, size: int = 0
) -> Chunks:
    """Of one worker's share. Shares go by edge number, because each worker sizes its own chunks."""
    device, first, end = context.device, *(edges.count * each // workers for each in (me, me + 1))
    parts = chunks(end - first, size or chunk_size(context))
    spans = [Span(first + start, first + stop) for start, stop in parts]
    if isinstance(edges, Generated):

        def generate(span: Span) -> Chunk:
            context.check()
            return device.build.generate(edges, span)

        return [partial(generate, span) for span in spans]

    folder = context.folder(edges.folder)
    columns = [folder.open("src", np.uint32), folder.open("dst", np.uint32)]
    columns += [folder.open("weights", edges.weight_dtype)] if edges.weight_dtype else []

    def load(span: Span) -> Chunk:
        context.done_with(*columns)
        return Chunk(*(device.upload(column[span.slice]) for column in columns))

    return [partial(load, span) for span in spans]


def order(
    context: BuildContext,
    build: Build,
    parts: Chunks | None = None,
    add_up: Callable[[HostArray], None] = lambda counts: None,
) -> int:
    """Write the ids, ``rank``, ``position``, and each side's ``starts``: offsets with repeats.

    Returns how many vertices have an edge. A host that has only some ``parts`` of the edges must
    ``add_up`` its counts with those of the others.
    """
    device, folder, vertices = context.device, context.folder(build.graph), build.edges.vertices
    if device.kind == "cpu" and (needed := VERTEX_BYTES * vertices) > device.free_bytes():
        raise RunError(
            f"building a graph of {vertices:,} vertices needs {needed:,} bytes of memory, and "
            f"{device.free_bytes():,} are available"
        )
    if isinstance(build.edges, Listed) and build.edges.folder != build.graph:
        for name in id_table.ARRAYS[build.edges.id_kind]:
            folder.write(name, [context.folder(build.edges.folder).open(name, np.uint8)])
    parts = load_chunks(context, build.edges) if parts is None else parts
    leaving, entering = device.build.count(parts, build.edges.count, vertices, context.memory)
    add_up(leaving)
    add_up(entering)
    rank, connected = by_degree(context, leaving, entering)
    device.read(rank, folder.allocate("rank", vertices, np.uint32, context.pool))

    for side in build.sides:
        _write_starts(
            context, folder, side, build.counted(side, leaving, entering), rank[:connected]
        )
    del leaving, entering

    position = device.xp.empty_like(rank)
    for part in _spans(context, vertices):
        position[rank[part.slice]] = device.xp.arange(*part, dtype=np.uint32)
    device.read(position, folder.allocate("position", vertices, np.uint32, context.pool))
    return connected


def _spans(context: BuildContext, count: int) -> list[Span]:
    return chunks(count, chunk_size(context))


def by_degree(
    context: BuildContext, leaving: DeviceArray, entering: DeviceArray
) -> tuple[DeviceArray, int]:
    """Rank by position, and how many have an edge. Ties keep their order, and any locality."""
    xp = context.device.xp
    keys = xp.add(leaving, entering, dtype=np.int64)
    greatest = min(int(keys.max()), GREATEST_DEGREE)
    for part in _spans(context, len(keys)):
        shortfall = greatest - xp.minimum(keys[part.slice], greatest)
        keys[part.slice] = shortfall << 32 | xp.arange(*part, dtype=np.int64)
    if context.device.kind == "cpu":
        keys = radix.sort(keys, greatest.bit_length(), 32)
    else:
        keys.sort()
    connected = int(keys.searchsorted(xp.asarray([greatest << 32]))[0])
    return keys.astype(np.uint32), connected


def _write_starts(
    context: BuildContext,
    folder: AnyScratch,
    side: str,
    counts: list[DeviceArray],
    rank: DeviceArray,
) -> None:
    starts = folder.allocate(f"{side}-starts", len(rank) + 1, np.int64, context.pool)
    for part in _spans(context, len(rank)):
        degrees: DeviceArray = sum(each[rank[part.slice]].astype(np.int64) for each in counts)
        context.device.read(degrees.cumsum() + int(starts[part.start]), starts[1:][part.slice])
