"""The host copy of a graph: degree-ordered CSR arrays, memory-mapped from a folder.

Vertices have two numberings. A vertex's *rank* is the place of its id among the sorted ids. Its
*position* is its place in descending order of degree, with ties in rank order. Arcs are stored by
position, so the isolated vertices come last and need no rows.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from gimv.tasks import id_table
from gimv.tasks.arrays import DType, HostArray, chunks
from gimv.tasks.edges import IdKind
from gimv.tasks.errors import InputError
from gimv.tasks.folder import Folder
from gimv.tasks.mapped import FileLink

MAX_VERTICES = 2**31 - 1
MANIFEST = "manifest"
LINK = "link"  # in place of the manifest, when the arrays are in a user's file
VECTOR_BYTES = 16  # for each vertex: room in the folder for a run's snapshots and exchanges
SCANNED_ARCS = 1 << 20


def check_vertex_count(count: int) -> None:
    if count > MAX_VERTICES:
        raise InputError(f"the graph has {count:,} vertices; the limit is {MAX_VERTICES:,}")


@dataclass(frozen=True)
class Manifest:
    vertices: int
    connected: int  # vertices with an edge
    arcs: int
    directed: bool
    weight_dtype: str | None
    self_loops: int
    duplicates: int  # edges that repeated an earlier one
    weights_differed: bool  # among the copies of some repeated edge
    id_kind: IdKind = "range"
    first_id: int = 0  # of a range

    @property
    def edges(self) -> int:
        return self.arcs if self.directed else (self.arcs + self.self_loops) // 2

    @property
    def arrays(self) -> dict[str, str]:
        """The name and type of each array of the graph."""
        parts = {"offsets": "int64", "columns": "uint32"}
        parts |= {"weights": self.weight_dtype} if self.weight_dtype else {}
        sides = ["in", "out"] if self.directed else ["in"]
        csr = {f"{side}-{part}": dtype for side in sides for part, dtype in parts.items()}
        return {"rank": "uint32", "position": "uint32", **csr, **id_table.ARRAYS[self.id_kind]}

    def write(self, folder: Folder) -> None:
        """Written last: a folder with a manifest is complete."""
        folder.write(MANIFEST, [json.dumps(asdict(self)).encode()])


class Csr(NamedTuple):
    """Row ``v`` is ``columns[offsets[v]:offsets[v + 1]]``, ascending and without repeats."""

    offsets: HostArray  # int64
    columns: HostArray  # uint32
    weights: HostArray | None


class StoredGraph:
    """``folder`` is also where the processes of this host exchange vectors."""

    def __init__(
        self, folder: Folder, manifest: Manifest, sections: Mapping[str, HostArray] | None = None
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        self.open: Callable[[str, DType], HostArray] = (
            folder.open if sections is None else lambda name, dtype: sections[name].view(dtype)
        )
        self.incoming = self._csr("in")
        self.outgoing = self._csr("out") if manifest.directed else self.incoming
        self.rank = self.open("rank", np.uint32)  # by position
        self.position = self.open("position", np.uint32)  # by rank

    @classmethod
    def find(cls, name: str) -> "StoredGraph | None":
        if (folder := Folder.find(name)) is None:
            return None
        if (folder.path / MANIFEST).exists():
            return cls(folder, Manifest(**json.loads((folder.path / MANIFEST).read_text())))
        if (folder.path / LINK).exists():
            manifest, link = json.loads((folder.path / LINK).read_text())
            if sections := FileLink(**link).sections():
                return cls(folder, Manifest(**manifest), sections)
        return None

    def weight_extremes(self) -> tuple[float, float, float]:
        """The least weight, the least above 0, and the greatest. A NaN makes the two ends NaN."""
        weights = self.outgoing.weights
        if weights is None or not len(weights):
            return 1.0, 1.0, 1.0
        parts = [weights[part.slice] for part in chunks(len(weights), SCANNED_ARCS)]
        least, greatest = float(weights.min()), float(weights.max())
        if least > 0:
            return least, least, greatest
        return least, min(float(part.min(where=part > 0, initial=1)) for part in parts), greatest

    def first_unusable_weight(self) -> tuple[HostArray, float]:
        """The ranks of an arc's ends, and its weight, which is negative, infinite or NaN."""
        offsets, columns, weights = self.outgoing
        assert weights is not None
        for part in chunks(len(weights), SCANNED_ARCS):
            usable = (weights[part.slice] >= 0) & (weights[part.slice] < np.inf)
            if not usable.all():
                arc = part.start + int(usable.argmin())
                row = offsets.searchsorted(arc, side="right") - 1
                return self.rank[[row, columns[arc]]], weights[arc]
        raise LookupError("every weight is usable")

    def out_weight(self, *, weighted: bool) -> HostArray:
        """By position, for the connected vertices: the total weight of the arcs that leave."""
        offsets, _, weights = self.outgoing
        degrees = np.diff(offsets)
        if weights is None or not weighted:
            return degrees
        totals = np.zeros(len(degrees))
        rows = np.flatnonzero(degrees)
        totals[rows] = np.add.reduceat(weights, offsets[rows], dtype=np.float64)
        return totals

    def _csr(self, side: str) -> Csr:
        dtype = self.manifest.weight_dtype
        return Csr(
            self.open(f"{side}-offsets", np.int64),
            self.open(f"{side}-columns", np.uint32),
            self.open(f"{side}-weights", dtype) if dtype else None,
        )


def write_link(folder: Folder, manifest: Manifest, link: FileLink) -> None:
    folder.write(LINK, [json.dumps([asdict(manifest), asdict(link)]).encode()])
