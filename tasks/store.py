"""The host copy of a graph: degree-ordered CSR arrays, memory-mapped from a folder.

Vertices have two numberings. A vertex's *rank* is the place of its id among the sorted ids. Its
*position* is its place in descending order of degree, with ties in rank order. Arcs are stored by
position, so the isolated vertices come last and need no rows.
"""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import InputError
from gimv.tasks.folder import Folder

MAX_VERTICES = 2**31 - 1
MANIFEST = "manifest"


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

    @property
    def edges(self) -> int:
        return self.arcs if self.directed else (self.arcs + self.self_loops) // 2

    def write(self, folder: Folder) -> None:
        """Written last and renamed into place: a folder with a manifest is complete."""
        draft = folder.path / f"{MANIFEST}.part"
        draft.write_text(json.dumps(asdict(self)))
        draft.rename(folder.path / MANIFEST)


class Csr(NamedTuple):
    """Row ``v`` is ``columns[offsets[v]:offsets[v + 1]]``, ascending and without repeats."""

    offsets: HostArray  # int64
    columns: HostArray  # uint32
    weights: HostArray | None


class StoredGraph:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.manifest = Manifest(**json.loads((folder.path / MANIFEST).read_text()))
        self.incoming = self._csr("in")
        self.outgoing = self._csr("out") if self.manifest.directed else self.incoming
        self.rank = folder.open("rank", np.uint32)  # by position
        self.position = folder.open("position", np.uint32)  # by rank

    @classmethod
    def find(cls, name: str) -> "StoredGraph | None":
        folder = Folder.find(name)
        return cls(folder) if folder and (folder.path / MANIFEST).exists() else None

    @property
    def files(self) -> list[str]:
        """The arrays that another host needs."""
        sides = ["in", "out"] if self.manifest.directed else ["in"]
        parts = ["offsets", "columns"] + (["weights"] if self.manifest.weight_dtype else [])
        return ["rank", "position", *(f"{side}-{part}" for side in sides for part in parts)]

    @cached_property
    def weight_range(self) -> tuple[float, float]:
        """The least and greatest weight; both are NaN if any weight is."""
        weights = self.outgoing.weights
        if weights is None or not len(weights):
            return 1.0, 1.0
        return float(weights.min()), float(weights.max())

    @cached_property
    def least_positive_weight(self) -> float:
        weights = self.outgoing.weights
        if weights is None or self.weight_range[0] > 0:
            return self.weight_range[0]
        return float(weights.min(where=weights > 0, initial=1))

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
            self.folder.open(f"{side}-offsets", np.int64),
            self.folder.open(f"{side}-columns", np.uint32),
            self.folder.open(f"{side}-weights", dtype) if dtype else None,
        )
