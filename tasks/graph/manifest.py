"""The counts and types that describe a built graph's arrays."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

from gimv.tasks.graph import id_table
from gimv.tasks.graph.edges import IdKind
from gimv.tasks.system.memory_scratch import MemoryScratch
from gimv.tasks.system.scratch import Scratch

MANIFEST = "manifest"
Side = Literal["in", "out"]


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
    first_side: int | None = None  # if bipartite, how many of the ranks are of its first side

    @property
    def edges(self) -> int:
        return self.arcs if self.directed else (self.arcs + self.self_loops) // 2

    @property
    def sides(self) -> list[Side]:
        """An undirected graph's one side serves as both."""
        return ["in", "out"] if self.directed else ["in"]

    @property
    def arrays(self) -> dict[str, str]:
        """The name and type of each array of the graph."""
        parts = {"offsets": "int64", "columns": "uint32"}
        parts |= {"weights": self.weight_dtype} if self.weight_dtype else {}
        csr = {f"{side}-{part}": dtype for side in self.sides for part, dtype in parts.items()}
        return {"rank": "uint32", "position": "uint32", **csr, **id_table.ARRAYS[self.id_kind]}

    def write(self, folder: Scratch | MemoryScratch) -> None:
        """Written last: a folder with a manifest is complete."""
        folder.write(MANIFEST, [json.dumps(asdict(self)).encode()])
