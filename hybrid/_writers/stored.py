"""Writes the ``.gimv`` form."""

import json
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from gimv._files import stored_layout as layout
from gimv._readers.common.source import Reading
from gimv.scheduler.graphs.graph_source import GraphSource, array_bytes, array_sizes
from gimv.tasks.arrays import HostArray, Span, chunks, clip
from gimv.tasks.graph import shard
from gimv.tasks.graph.store import Manifest, StoredGraph
from gimv.tasks.system.scratch import unmap_pages
from gimv.tasks.system.threads import Pool


def write(source: GraphSource, reading: Reading, file: IO[bytes]) -> None:
    """From other hosts, it takes one block at a time."""
    pool, arrays = Pool(), {}
    end = file.write(bytes(layout.ALIGNMENT))
    for name, size in source.ask(array_sizes).items():
        end += file.write(bytes(-end % layout.ALIGNMENT))
        blocks, checksums = blocks_of(source, name, size, layout.BLOCK_BYTES), []
        summed = pool.map(_summed, list(blocks)) if source.local else map(_summed, blocks)
        for block, checksum in summed:
            file.write(block.data)
            unmap_pages(block)
            checksums.append(checksum)
        arrays[name] = {"offset": end, "bytes": size, "crc32": checksums}
        end += size
    contents = facts(source.manifest, reading)
    sides = {"sides": contents.pop("sides")} if reading.sides else {}
    contents |= {"block_bytes": layout.BLOCK_BYTES, "arrays": arrays, **sides}
    version = layout.VERSION if sides else layout.ONE_SIDED_VERSION
    file.write(text := json.dumps(contents).encode())
    preamble = layout.PREAMBLE.pack(layout.MAGIC, version, zlib.crc32(text), end, len(text))
    file.seek(0)
    file.write(preamble + layout.CHECKSUM.pack(zlib.crc32(preamble)))


def _summed(block: tuple[Span, HostArray]) -> tuple[HostArray, int]:
    return block[1], layout.checksum(block[1])


def facts(manifest: Manifest, reading: Reading) -> dict[str, Any]:
    """Each key is spelled out here, so that renaming a field in the code changes no file."""
    contents: dict[str, Any] = {
        "vertices": manifest.vertices,
        "connected": manifest.connected,
        "arcs": manifest.arcs,
        "directed": manifest.directed,
        "weight_dtype": manifest.weight_dtype,
        "self_loops": manifest.self_loops,
        "duplicates": manifest.duplicates,
        "weights_differed": manifest.weights_differed,
        "id_kind": manifest.id_kind,
        "first_id": manifest.first_id,
        "reading": {
            "format": reading.format,
            "direction": reading.direction,
            "weights": reading.weights,
            "notes": reading.notes,
            "start": reading.start,
            **({"spare": reading.spare} if reading.spare else {}),
        },
    }
    if reading.sides:
        contents["sides"] = {"names": reading.sides, "first": manifest.first_side}
    return contents


def blocks_of(
    source: GraphSource, name: str, size: int, block_bytes: int
) -> Iterator[tuple[Span, HostArray]]:
    """The bytes of an array, wherever they are."""
    is_divided = name in shard.arc_arrays(source.manifest)
    data = source.local.open(name, np.uint8) if source.local else None
    for part in chunks(size, block_bytes):
        if data is not None:
            yield part, data[part.slice]
        elif is_divided:
            yield part, np.concatenate(source.ask_each(partial(_held_bytes, name, part)))
        else:
            yield part, source.ask(partial(array_bytes, name, part))


def _held_bytes(name: str, part: Span, graph: StoredGraph) -> HostArray:
    held = shard.bytes_of_rows(graph.manifest, graph.offsets, graph.held_rows)[name]
    return array_bytes(name, next(iter(clip([part], held)), Span(0, 0)), graph)
