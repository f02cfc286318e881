"""The host copy of a graph: degree-ordered CSR arrays, memory-mapped from a folder.

Vertices have two numberings. A vertex's *rank* is the place of its id among the sorted ids. Its
*position* is its place in descending order of degree, with ties in rank order. Arcs are stored by
position, so the isolated vertices come last and need no rows. A bipartite graph ranks its first
side's ids, and then its second's.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
from dask.utils import format_bytes

from gimv.tasks.arrays import DeviceArray, DType, HostArray, Span, chunks
from gimv.tasks.errors import InputError
from gimv.tasks.graph import shard
from gimv.tasks.graph.layout import SEGMENT
from gimv.tasks.graph.manifest import MANIFEST
from gimv.tasks.graph.manifest import Manifest as Manifest
from gimv.tasks.graph.manifest import Side as Side
from gimv.tasks.graph.private_graph import private_graphs
from gimv.tasks.system.mapped import FileLink
from gimv.tasks.system.scratch import Scratch

MAX_VERTICES = 2**31 - 1
LINK = "link"  # in place of the manifest, when the arrays are in a user's file
VECTOR_BYTES = 16  # for each vertex: room in the folder for a run's snapshots and exchanges
SCANNED_ARCS = 1 << 20
SAMPLED_WEIGHTS = 4096


def check_vertex_count(count: int) -> None:
    if count > MAX_VERTICES:
        raise InputError(f"the graph has {count:,} vertices; the limit is {MAX_VERTICES:,}")


class Csr(NamedTuple):
    """Row ``v`` is ``columns[offsets[v]:offsets[v + 1]]``, ascending and without repeats."""

    offsets: HostArray  # int64
    columns: HostArray  # uint32
    weights: HostArray | None


class StoredGraph:
    """``folder`` is also where the processes of this host exchange vectors.

    Asking for a side's arcs fetches them if they are still on a GPU; `offsets` never does. A shard
    has every per-vertex array, but the arcs of only its `held_rows`.
    """

    def __init__(
        self, folder: Scratch, manifest: Manifest, sections: Mapping[str, HostArray] | None = None
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        self.private = private_graphs.get(folder.name)
        self.open: Callable[[str, DType], HostArray] = (self.private or folder).open
        if sections is not None:
            self.open = lambda name, dtype: sections[name].view(dtype)
        self._offsets = {side: self.open(f"{side}-offsets", np.int64) for side in manifest.sides}
        self.rank = self.open("rank", np.uint32)  # by position
        self.position = self.open("position", np.uint32)  # by rank
        self.is_shard = not self.private and folder.has(shard.SHARD)
        self._csrs: dict[Side, Csr] = {}

    @classmethod
    def find(cls, name: str) -> "StoredGraph | None":
        if (folder := Scratch.find(name)) is None:
            return None
        if built := private_graphs.get(name):
            return cls(folder, built.manifest)
        if (folder.path / MANIFEST).exists():
            return cls(folder, Manifest(**json.loads((folder.path / MANIFEST).read_text())))
        if (folder.path / LINK).exists():
            manifest, link = json.loads((folder.path / LINK).read_text())
            if sections := FileLink(**link).sections():
                return cls(folder, Manifest(**manifest), sections)
        return None

    @property
    def held_rows(self) -> Span:
        """They can change between epochs."""
        if not self.is_shard:
            return Span(0, self.manifest.connected)
        return Span(*json.loads((self.folder.path / shard.SHARD).read_text())["rows"])

    @property
    def is_whole(self) -> bool:
        return self.held_rows.size == self.manifest.connected

    @property
    def incoming(self) -> Csr:
        return self._whole_csr("in")

    @property
    def outgoing(self) -> Csr:
        return self._whole_csr("out")

    def held_csr(self, side: Side) -> Csr:
        """Only the `held_rows` may be read."""
        if (side := self.stored_side(side)) not in self._csrs:
            dtype = self.manifest.weight_dtype
            self._csrs[side] = Csr(
                self.offsets(side),
                self.open(f"{side}-columns", np.uint32),
                self.open(f"{side}-weights", dtype) if dtype else None,
            )
        return self._csrs[side]

    @property
    def hub_share(self) -> float:
        """Of the arcs, those that leave the first segment of vertices."""
        return int(self.offsets("out")[: SEGMENT + 1][-1]) / max(self.manifest.arcs, 1)

    def stored_side(self, side: Side) -> Side:
        return side if self.manifest.directed else "in"

    def offsets(self, side: Side) -> HostArray:
        return self._offsets[self.stored_side(side)]

    def weight_extremes(self) -> tuple[float, float, float]:
        if not self.manifest.weight_dtype:
            return 1.0, 1.0, 1.0
        if self.private and self.private.device:
            least, positive, greatest = self.private.on_host["weight-extremes"].tolist()
            return least, positive, greatest
        if self.is_shard:
            least, positive, greatest = self.open(shard.EXTREMES, np.float64).tolist()
            return least, positive, greatest
        return weight_extremes(self.outgoing.weights, SCANNED_ARCS)

    def first_unusable_weight(self) -> tuple[HostArray, float] | None:
        """Of the held rows: an arc's ends by rank, and its negative, infinite or NaN weight."""
        offsets, columns, weights = self.held_csr("out")
        assert weights is not None
        first, end = offsets[list(self.held_rows)].tolist()
        for start, stop in chunks(end - first, SCANNED_ARCS):
            part = weights[first + start : first + stop]
            if not (usable := (part >= 0) & (part < np.inf)).all():
                arc = first + start + int(usable.argmin())
                row = offsets.searchsorted(arc, side="right") - 1
                return self.rank[[row, columns[arc]]], weights[arc]
        return None

    def out_weight(self, *, weighted: bool) -> HostArray:
        """By position, for the connected vertices: the total weight of the arcs that leave."""
        if not (weighted and self.manifest.weight_dtype):
            return np.diff(self.offsets("out"))
        if self.private and self.private.device:
            return self.private.on_host["out-totals"]
        if self.is_shard:
            return self.open(shard.OUT_TOTALS, np.float64)
        offsets, _, weights = self.outgoing
        assert weights is not None
        return row_totals(offsets, weights)

    def _whole_csr(self, side: Side) -> Csr:
        if not self.is_whole:
            raise needs_one_host("this", self.manifest)
        return self.held_csr(side)


def needs_one_host(what: str, manifest: Manifest) -> InputError:
    nbytes = shard.arc_bytes(manifest) + shard.vertex_bytes(manifest)
    return InputError(
        f"{what} needs the whole graph on one host, which would take {format_bytes(nbytes)}, and "
        "the graph is in shards; use --shards 1 on a host with that much room"
    )


def row_totals(offsets: HostArray, weights: HostArray) -> HostArray:
    totals, rows = np.zeros(len(offsets) - 1), np.flatnonzero(np.diff(offsets))
    theirs = weights[offsets[0] : offsets[-1]]
    totals[rows] = np.add.reduceat(theirs, offsets[rows] - offsets[0], dtype=np.float64)
    return totals


def weight_extremes(weights: DeviceArray, piece: int) -> tuple[float, float, float]:
    """The least weight, the least above 0, and the greatest. A NaN makes the two ends NaN."""
    if not len(weights):
        return 1.0, 1.0, 1.0
    least, greatest = float(weights.min()), float(weights.max())
    if least > 0:
        return least, least, greatest
    parts = (weights[part.slice] for part in chunks(len(weights), piece))
    positive = (part[part > 0] for part in parts)
    return least, min([1.0, *(float(part.min()) for part in positive if len(part))]), greatest


def write_link(folder: Scratch, manifest: Manifest, link: FileLink) -> None:
    folder.write(LINK, [json.dumps([asdict(manifest), asdict(link)]).encode()])
