"""Writes the ``.gimv`` form."""

import json
import zlib
from typing import IO, Any

import numpy as np

from gimv._files import stored_layout as layout
from gimv._readers.common.source import Reading
from gimv.tasks.arrays import chunks
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.system.scratch import unmap_pages
from gimv.tasks.system.threads import Pool


def write(graph: StoredGraph, reading: Reading, file: IO[bytes]) -> None:
    """Each key is spelled out here, so that renaming a field in the code changes no file."""
    manifest, pool, arrays = graph.manifest, Pool(), {}
    end = file.write(bytes(layout.ALIGNMENT))
    for name in manifest.arrays:
        end += file.write(bytes(-end % layout.ALIGNMENT))
        data, checksums = graph.open(name, np.uint8), []
        blocks = [data[span.slice] for span in chunks(len(data), layout.BLOCK_BYTES)]
        for block, checksum in zip(blocks, pool.map(layout.checksum, blocks), strict=True):
            file.write(block.data)
            unmap_pages(block)
            checksums.append(checksum)
        arrays[name] = {"offset": end, "bytes": len(data), "crc32": checksums}
        end += len(data)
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
        "block_bytes": layout.BLOCK_BYTES,
        "arrays": arrays,
    }
    version = layout.ONE_SIDED_VERSION
    if reading.sides:
        version = layout.VERSION
        contents["sides"] = {"names": reading.sides, "first": manifest.first_side}
    file.write(text := json.dumps(contents).encode())
    preamble = layout.PREAMBLE.pack(layout.MAGIC, version, zlib.crc32(text), end, len(text))
    file.seek(0)
    file.write(preamble + layout.CHECKSUM.pack(zlib.crc32(preamble)))
