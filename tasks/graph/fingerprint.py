"""Tells whether two builds gave the same graph. Checkpoints store it, so it must not change."""

import math
import zlib
from functools import partial
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.graph.store import StoredGraph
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


def fingerprint(graph: StoredGraph) -> Fingerprint:
    manifest, pool = graph.manifest, Pool()
    merged = manifest.duplicates and manifest.weight_dtype in ("float32", "float64")
    words = [manifest.vertices, manifest.directed, manifest.first_id]
    words += [] if manifest.first_side is None else [manifest.first_side]
    for name in ("rank", "in-offsets", "in-columns", "in-weights", "ids", "ids-text"):
        if name in manifest.arrays and not (merged and name == "in-weights"):
            data = graph.open(name, np.uint8)
            words += pool.over(partial(_checksum, data), Span(0, len(data)), PIECE_BYTES)
    arcs = Span(0, manifest.arcs if merged else 0)
    total = math.fsum(pool.over(partial(_weigh, graph.incoming.weights), arcs, PIECE_ARCS))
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
