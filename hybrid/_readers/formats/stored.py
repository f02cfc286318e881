"""Opens a ``.gimv`` file where it lies, and checks it before its first use."""

import json
import os
import weakref
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from gimv._files import stored_layout as layout
from gimv._files.head import Head
from gimv._files.streams import DamageError, damaged, open_stream
from gimv._readers.common.source import Reading
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.tasks.arrays import HostArray, chunks
from gimv.tasks.arrow import pc
from gimv.tasks.compiler.jit import kernel
from gimv.tasks.errors import InputError
from gimv.tasks.graph import id_table
from gimv.tasks.graph.edges import IdKind
from gimv.tasks.graph.store import MAX_VERTICES, VECTOR_BYTES, Manifest, StoredGraph, write_link
from gimv.tasks.system.mapped import FileLink
from gimv.tasks.system.os_calls import read_at
from gimv.tasks.system.scratch import Scratch, new_name, unmap_pages
from gimv.tasks.system.threads import Pool

AT_ONCE_BYTES = 32 << 20  # a file this small has its checksums verified when it is opened
CHECKED_ROWS = 1 << 16
COPIED_BYTES = 4 << 20
_FACTS = {
    "vertices": int,
    "connected": int,
    "arcs": int,
    "directed": bool,
    "self_loops": int,
    "duplicates": int,
    "weights_differed": bool,
    "first_id": int,
}


@dataclass(frozen=True)
class Opened:
    graph_source: GraphSource
    reading: Reading
    verify: Callable[[], None]


def open_stored(head: Head) -> Opened:
    with ExitStack() as failing:
        if head.is_plain:
            file, folder = failing.enter_context(head.location.open()), None
        else:
            folder = Scratch.create(new_name(), 0, on_disk=True)
            failing.callback(folder.close)
            file = failing.enter_context(_copy(head, folder).open("rb"))
        try:
            contents, link = _read_manifest(head.name, file)
            manifest, reading = _interpret(contents, link)
        except (
            DamageError,
            KeyError,
            TypeError,
            ValueError,
            OverflowError,
            RecursionError,
        ) as error:
            if isinstance(error, InputError):
                raise
            cause = (
                error
                if isinstance(error, DamageError)
                else f"its manifest makes no sense: {error!r}"
            )
            raise damaged(head.location, cause) from None
        if (sections := link.sections()) is None:
            raise InputError(f"{head.name} cannot be mapped into memory")
        folder = folder or Scratch.create(
            new_name(), VECTOR_BYTES * manifest.vertices, guessed=True
        )
        failing.callback(folder.close)
        write_link(folder, manifest, link)
        graph = StoredGraph(folder, manifest, sections)
        sums = partial(_verify_checksums, head, graph, contents)
        small = link.size <= AT_ONCE_BYTES
        if small:
            sums()
        failing.pop_all()
    weakref.finalize(
        graph, file.close
    )  # workers reach it through this, even once it is renamed over

    def verify() -> None:
        if not small:
            sums()
        if problem := _inconsistency(graph):
            raise damaged(head.location, problem)

    return Opened(GraphSource(folder.name, manifest, graph, link=link), reading, verify)


def _copy(head: Head, folder: Scratch) -> Path:
    try:
        with ExitStack() as stack:
            stream = head.pipe or stack.enter_context(open_stream(head.location))
            folder.write("stored", iter(partial(stream.read, COPIED_BYTES), b""))
    except DamageError as error:
        raise damaged(head.location, error) from None
    return folder.path / "stored"


def _read_manifest(name: str, file: Any) -> tuple[dict[str, Any], FileLink]:
    size, preamble = os.fstat(file.fileno()).st_size, file.read(layout.PREAMBLE.size)
    sealed = file.read(layout.CHECKSUM.size)
    if sealed != layout.CHECKSUM.pack(zlib.crc32(preamble)):
        raise DamageError("its first bytes do not match their checksum")
    _, version, checksum, start, length = layout.PREAMBLE.unpack(preamble)
    if version > layout.VERSION:
        raise InputError(
            f"{name} is a stored graph of version {version}, and this gimv reads up to version "
            f"{layout.VERSION}; upgrade gimv"
        )
    if start + length != size:
        raise DamageError(f"it has {size:,} bytes, and should have {start + length:,}")
    if zlib.crc32(text := read_at(file.fileno(), length, start)) != checksum:
        raise DamageError("its manifest does not match its checksum")
    contents = json.loads(text)
    _require(("sides" in contents) == (version == 2), "its version and its manifest disagree")
    extents = {
        name: (each["offset"], each["bytes"]) for name, each in dict(contents["arrays"]).items()
    }
    paths = [f"/proc/{os.getpid()}/fd/{file.fileno()}", file.name]
    return contents, FileLink(paths, size, (start, size, checksum), extents)


def _interpret(contents: dict[str, Any], link: FileLink) -> tuple[Manifest, Reading]:
    facts = {name: contents[name] for name in _FACTS}
    kind, dtype = contents["id_kind"], contents["weight_dtype"]
    _require(
        all(type(facts[name]) is each for name, each in _FACTS.items()), "a count is no number"
    )
    _require(
        kind in get_args(IdKind) and dtype in (None, "int64", "float32", "float64"),
        "a type is unknown",
    )
    sides, first_side = _sides(contents)
    manifest = Manifest(**facts, id_kind=kind, weight_dtype=dtype, first_side=first_side)
    vertices, first = manifest.vertices, manifest.first_id
    _require(
        0 <= manifest.connected <= vertices <= MAX_VERTICES and vertices > 0,
        "the vertices are miscounted",
    )
    _require(-(2**63) <= first <= 2**63 - 1 - vertices, "the ids are out of range")
    _require(
        type(contents["block_bytes"]) is int and contents["block_bytes"] > 0, "blocks have no size"
    )
    lengths = {"rank": vertices, "position": vertices, "ids": vertices + (kind == "text")}
    lengths |= {
        "offsets": manifest.connected + 1,
        "columns": manifest.arcs,
        "weights": manifest.arcs,
    }
    for name, each in manifest.arrays.items():
        start, size = link.extents[name]
        expected = lengths.get(name.rpartition("-")[2], size) * np.dtype(each).itemsize
        placed = type(start) is type(size) is int and start % layout.ALIGNMENT == 0
        _require(
            placed and 0 < start <= start + size <= link.header[0] and size == expected,
            f"{name} is misplaced",
        )
        blocks = -(-size // contents["block_bytes"])
        _require(len(contents["arrays"][name]["crc32"]) == blocks, f"{name} lacks checksums")
    said = contents["reading"]
    source = None if said["start"] is None else int(said["start"])
    notes = tuple(map(str, said["notes"]))
    weights = said["weights"] and str(said["weights"])
    format, direction = str(said["format"]), str(said["direction"])
    spare = tuple(map(str, said.get("spare", ())))
    return manifest, Reading(format, direction, weights, notes, source, sides, spare)


def _sides(contents: dict[str, Any]) -> tuple[tuple[str, str] | None, int | None]:
    if "sides" not in contents:
        return None, None
    (one, other), first = contents["sides"]["names"], contents["sides"]["first"]
    named = type(one) is type(other) is str and one.encode() != other.encode()
    counted = type(first) is int and 0 <= first <= contents["vertices"]
    _require(named and counted and contents["id_kind"] != "range", "its sides make no sense")
    return (one, other), first


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise DamageError(problem)


def _verify_checksums(head: Head, graph: StoredGraph, contents: dict[str, Any]) -> None:
    def check(block: tuple[str, int, HostArray, int]) -> None:
        name, start, data, expected = block
        if layout.checksum(data) != expected:
            raise damaged(
                head.location,
                f"{name} does not match its checksum, from byte {start:,} of the file",
            )
        unmap_pages(data)

    blocks = []
    for name in graph.manifest.arrays:
        data, entry = graph.open(name, np.uint8), contents["arrays"][name]
        spans = zip(chunks(len(data), contents["block_bytes"]), entry["crc32"], strict=True)
        blocks += [
            (name, entry["offset"] + span.start, data[span.slice], crc) for span, crc in spans
        ]
    Pool().each(check, blocks)


@kernel
def _are_rows(offsets: HostArray, columns: HostArray, connected: int) -> bool:
    sound = True
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        if not 0 <= start <= stop <= len(columns):
            return False
        listed = columns[start:stop]
        for arc in range(1, len(listed)):
            sound &= listed[arc - 1] < listed[arc]
        sound &= start == stop or columns[stop - 1] < connected
    return sound


def _inconsistency(graph: StoredGraph) -> str | None:
    """Kernels trust their indices, and a checksum shows only that the writer meant them."""
    manifest, pool = graph.manifest, Pool()
    for offsets, columns, _ in [graph.incoming, graph.outgoing][: 1 + manifest.directed]:
        parts = (
            offsets[part.start : part.stop + 1] for part in chunks(manifest.connected, CHECKED_ROWS)
        )
        sound = all(
            pool.map(partial(_are_rows, columns=columns, connected=manifest.connected), parts)
        )
        if not sound or offsets[0] != 0 or offsets[-1] != manifest.arcs:
            return "its rows are out of order or out of range"

    def is_inverse(part: slice) -> bool:
        ranks = graph.rank[part]
        inverse = graph.position.take(ranks, mode="clip") == np.arange(part.start, part.stop)
        return bool(ranks.max() < manifest.vertices and inverse.all())

    if not all(
        pool.map(is_inverse, (part.slice for part in chunks(manifest.vertices, CHECKED_ROWS)))
    ):
        return "its two numberings of the vertices disagree"
    if manifest.id_kind != "range":
        try:
            ids = id_table.assemble(manifest.id_kind, graph.open)
            ids.validate(full=True)
        except pa.ArrowException as error:
            return f"its ids cannot be read: {error}"
        first = manifest.first_side or 0
        for side in ids[:first], ids[first:]:
            if pc.any(pc.greater_equal(side[:-1], side[1:])).as_py():
                return "its ids are out of order"
    return None
