"""The Dask tasks that find a host's shard of a graph, and change the rows that it holds."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.graph import shard
from gimv.tasks.graph.store import Manifest, StoredGraph
from gimv.tasks.system.mapped import FileLink
from gimv.tasks.system.scratch import Scratch, available_memory, largest_room
from gimv.tasks.worker.attaching import copy_here, graph_here, keep_folder, write_copy
from gimv.tasks.worker.current import current_state

READ_BYTES = 16 << 20
NO_ROWS = Span(0, 0)
Read = Callable[[str, Span | None], HostArray]  # those bytes of an array, or all of them


@dataclass(frozen=True)
class Sighting:
    """What a worker finds on its host."""

    host: str
    incarnation: str
    rows: Span | None  # None until it has the per-vertex arrays
    room: int  # for one more folder, in scratch space and in memory
    spare: int  # in this folder
    passes: bool  # the test that it was given


def look(name: str, nbytes: int, on_disk: bool, test: Callable[[], bool]) -> Sighting:
    """Find or make the folder. It is kept while this task is remembered."""
    folder, graph = keep_folder(name, nbytes, on_disk, guessed=True), StoredGraph.find(name)
    rows, room = graph.held_rows if graph else None, min(largest_room(), available_memory())
    return Sighting(folder.host, current_state().incarnation, rows, room, folder.room(), test())


def sees(name: str, link: FileLink | None) -> bool:
    """Whether this host has that whole graph already."""
    return bool(StoredGraph.find(name) or (link and link.sections()))


def divide(parts: Sequence[float], graph: StoredGraph) -> list[Span]:
    return shard.divide_rows([graph.offsets(side) for side in graph.manifest.sides], parts)


def bytes_of_rows(rows: Span, graph: StoredGraph) -> dict[str, Span]:
    return shard.bytes_of_rows(graph.manifest, graph.offsets, rows)


def size_files(name: str, sizes: dict[str, int]) -> None:
    for file, size in sizes.items():
        copy_here(name).resize(file, size)


def begin_shard(name: str, manifest: Manifest, rows: Span = NO_ROWS) -> None:
    """Once the per-vertex arrays are written, and these rows."""
    folder = copy_here(name)
    for file, (_, size) in shard.arc_arrays(manifest).items():
        folder.hollow(file, size * manifest.arcs)
    _record(folder, rows, 0)
    manifest.write(folder)


def take_rows(name: str, manifest: Manifest, rows: Span, read: Read) -> None:
    """Write those rows, and the per-vertex arrays if this host lacks them. `hold` must follow."""
    if StoredGraph.find(name) is None:
        for file in shard.vertex_arrays(manifest):
            copy_here(name).write(file, [read(file, None)])
        begin_shard(name, manifest)
    with current_state().task() as check:
        for file, (first, end) in bytes_of_rows(rows, graph_here(name)).items():
            for start, stop in chunks(end - first, READ_BYTES):
                check()
                write_copy(name, file, first + start, read(file, Span(first + start, first + stop)))


def hold(name: str, rows: Span, edition: int) -> None:
    """Say that the host has these rows, and free its others. A stale task changes nothing."""
    graph = graph_here(name)
    folder = graph.folder
    if json.loads((folder.path / shard.SHARD).read_text())["edition"] >= edition:
        return
    _record(folder, rows, edition)
    for file, kept in bytes_of_rows(rows, graph).items():
        data = folder.open(file, "uint8", writable=True)
        folder.free(data[: kept.start])
        folder.free(data[kept.stop :])


def _record(folder: Scratch, rows: Span, edition: int) -> None:
    folder.write(shard.SHARD, [json.dumps({"rows": rows, "edition": edition}).encode()])
