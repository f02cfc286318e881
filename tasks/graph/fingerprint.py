"""Tells whether two builds gave the same graph. Checkpoints store it, so it must not change."""

import math
import zlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks, clip
from gimv.tasks.graph.shard import arc_arrays, bytes_of_rows
from gimv.tasks.graph.store import Manifest, StoredGraph
from gimv.tasks.system.scratch import unmap_pages
from gimv.tasks.system.threads import Pool

PIECE_BYTES = 1 << 24
PIECE_ARCS = 1 << 20
TOLERANCE = 1e-12


class Fingerprint(NamedTuple):
    checksum: int
    merged_weights: float  # sums of floats depend on their order, so these are compared loosely

    def matches(self, other: "Fingerprint") -> bool:
        alike = math.isclose(self.merged_weights, other.merged_weights, rel_tol=TOLERANCE)
        return self.checksum == other.checksum and alike


class HeldPrint(NamedTuple):
    """Of what one host holds. A piece of an array may go on in the next host's rows."""

    pieces: dict[str, list[tuple[Span, int]]]  # by array: some bytes, and their checksum
    merged_weights: float


def fingerprint(graph: StoredGraph) -> Fingerprint:
    return joined(graph.manifest, [held_print(graph)])


def held_print(graph: StoredGraph) -> HeldPrint:
    manifest, pool, rows = graph.manifest, Pool(), graph.held_rows
    pieces: dict[str, list[tuple[Span, int]]] = {}
    merged = manifest.duplicates and manifest.weight_dtype in ("float32", "float64")
    held = bytes_of_rows(manifest, graph.offsets, rows)
    for name in ("rank", "in-offsets", "in-columns", "in-weights", "ids", "ids-text"):
        if name in manifest.arrays and not (merged and name == "in-weights"):
            data = graph.open(name, np.uint8)
            parts = clip(chunks(len(data), PIECE_BYTES), held.get(name, Span(0, len(data))))
            checksums = pool.across(partial(_checksum, data), parts)
            pieces[name] = list(zip(parts, checksums, strict=True))
    arcs = Span(*graph.offsets("in")[list(rows)].tolist()) if merged else Span(0, 0)
    weigh = partial(_weigh, graph.held_csr("in").weights)
    return HeldPrint(pieces, math.fsum(pool.over(weigh, arcs, PIECE_ARCS)))


def joined(manifest: Manifest, prints: Sequence[HeldPrint]) -> Fingerprint:
    """From those of the hosts, in the order of their rows. It does not depend on their number."""
    words = [manifest.vertices, manifest.directed, manifest.first_id]
    words += [] if manifest.first_side is None else [manifest.first_side]
    for name in prints[0].pieces:
        for held in prints if name in arc_arrays(manifest) else prints[:1]:
            for part, checksum in held.pieces[name]:
                if part.start % PIECE_BYTES:  # CRC-32 is linear, so two can be put end to end
                    zeros = bytes(part.size)
                    words[-1] = zlib.crc32(zeros, words[-1]) ^ zlib.crc32(zeros) ^ checksum
                else:
                    words.append(checksum)
    total = math.fsum(held.merged_weights for held in prints)
    return Fingerprint(zlib.crc32(np.array(words, "<i8").data), total)


def _checksum(data: HostArray, part: Span) -> int:
    checksum = zlib.crc32(data[part.slice].data)
    unmap_pages(data[part.slice])
    return checksum


def _weigh(weights: HostArray | None, part: Span) -> float:
    """Each arc counts by its place, so that swapping two weights shows."""
    assert weights is not None
    bounded = np.arcsinh(np.nan_to_num(weights[part.slice].astype(np.float64)))
    return float((bounded * (np.arange(*part) % 1021 + 1)).sum())
