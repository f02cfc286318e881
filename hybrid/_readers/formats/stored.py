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
from typing import Any

import numpy as np

from gimv._files import stored_layout as layout
from gimv._files.head import Head
from gimv._files.streams import DamageError, damaged, open_stream
from gimv._readers.common.source import Reading
from gimv._readers.formats.stored_checks import (
    inconsistency,
    interpret,
    is_length,
    making_sense,
    require,
)
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.tasks.arrays import HostArray, chunks
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import VECTOR_BYTES, Manifest, StoredGraph, write_link
from gimv.tasks.system.mapped import FileLink
from gimv.tasks.system.os_calls import read_at
from gimv.tasks.system.scratch import Scratch, new_name, unmap_pages
from gimv.tasks.system.threads import Pool

AT_ONCE_BYTES = 32 << 20  # a file this small has its checksums verified when it is opened
COPIED_BYTES = 4 << 20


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
        with making_sense(partial(damaged, head.location)):
            contents, link = _read_manifest(head.name, file)
            manifest, reading = interpret(contents)
            _check_extents(contents, manifest, link)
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
        if problem := inconsistency(graph):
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
    require(("sides" in contents) == (version == 2), "its version and its manifest disagree")
    extents = {
        name: (each["offset"], each["bytes"]) for name, each in dict(contents["arrays"]).items()
    }
    paths = [f"/proc/{os.getpid()}/fd/{file.fileno()}", file.name]
    return contents, FileLink(paths, size, (start, size, checksum), extents)


def _check_extents(contents: dict[str, Any], manifest: Manifest, link: FileLink) -> None:
    require(
        type(contents["block_bytes"]) is int and contents["block_bytes"] > 0, "blocks have no size"
    )
    for name in manifest.arrays:
        start, size = link.extents[name]
        placed = type(start) is type(size) is int and start % layout.ALIGNMENT == 0
        require(
            placed
            and 0 < start <= start + size <= link.header[0]
            and is_length(manifest, name, size),
            f"{name} is misplaced",
        )
        blocks = -(-size // contents["block_bytes"])
        require(len(contents["arrays"][name]["crc32"]) == blocks, f"{name} lacks checksums")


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
