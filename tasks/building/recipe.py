"""What graph is to be made of the edges."""

from dataclasses import dataclass

from gimv.tasks.edges import Duplicates


@dataclass(frozen=True)
class Recipe:
    directed: bool
    duplicates: Duplicates = "min"
    weighted: bool = False  # then an edge that came without a weight has 1
    mirrored: bool = False  # the undirected edges are known to be listed in both directions
    ids: range | None = None  # the format's own vertices; else they are those that batches name
