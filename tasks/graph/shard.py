"""Which of a graph's arrays are divided between hosts, and where.

Every host has the per-vertex arrays. Its files of arcs have the whole graph's length, so that the
offsets index them directly, but they are holes outside one range of rows.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.graph.manifest import Manifest, Side

SHARD = "shard"  # a file with the range of rows, and the edition of the division that gave it
LOOPS, OUT_TOTALS, EXTREMES, SAMPLE = "loops", "out-totals", "weight-extremes", "weight-sample"
ROW_ARCS = 2  # a row costs its host as much as this many arcs


def arc_arrays(manifest: Manifest) -> dict[str, tuple[Side, int]]:
    """The side of each, and its bytes for an arc."""
    dtypes = manifest.arrays
    return {
        name: (side, np.dtype(dtypes[name]).itemsize)
        for side in manifest.sides
        for name in (f"{side}-columns", f"{side}-weights")
        if name in dtypes
    }


def vertex_arrays(manifest: Manifest) -> list[str]:
    return [name for name in manifest.arrays if name not in arc_arrays(manifest)]


def arc_bytes(manifest: Manifest) -> int:
    return manifest.arcs * sum(size for _, size in arc_arrays(manifest).values())


def vertex_bytes(manifest: Manifest) -> int:
    """Without the text of any ids."""
    by_vertex = 8 if manifest.id_kind == "range" else 16
    return by_vertex * manifest.vertices + 8 * len(manifest.sides) * (manifest.connected + 1)


def bytes_of_rows(
    manifest: Manifest, offsets: Callable[[Side], HostArray], rows: Span
) -> dict[str, Span]:
    """Where these rows lie in each array of arcs."""
    return {
        name: Span(*(size * int(offsets(side)[row]) for row in rows))
        for name, (side, size) in arc_arrays(manifest).items()
    }


def divide_rows(sides: Sequence[HostArray], parts: Sequence[float]) -> list[Span]:
    """Consecutive rows for each of the ``parts``, with loads in that ratio by these offsets."""
    rows = len(sides[0]) - 1

    def load(row: int) -> int:
        return ROW_ARCS * row + sum(int(offsets[row]) for offsets in sides)

    wanted = (load(rows) * total / sum(parts) for total in accumulate(parts[:-1]))
    cuts = (bisect_left(range(rows), each, key=load) for each in wanted)
    return [Span(*ends) for ends in pairwise([0, *cuts, rows])]
