"""What graph is to be made of the edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gimv.tasks.graph.edges import Duplicates


class Weighed(Protocol):
    """Some edges as they were read."""

    @property
    def weight_dtype(self) -> str | None: ...

    @property
    def heaviest(self) -> int:
        """The largest magnitude of an integer weight."""


@dataclass(frozen=True)
class Recipe:
    directed: bool
    duplicates: Duplicates = "min"
    weighted: bool = False  # then an edge that came without a weight has 1
    mirrored: bool = False  # the undirected edges are known to be listed in both directions
    ids: range | None = None  # the format's own vertices; else they are those that batches name
    bipartite: bool = False  # sources and destinations have separate ids
    side_names: tuple[str, ...] = ()  # for batches that give their side by name

    def weight_dtype(self, batches: Sequence[Weighed], edges: int) -> str | None:
        """A type that holds every weight, and in which sums cannot wrap round."""
        summed = self.duplicates == "sum"
        if not self.weighted:
            return "int64" if summed else None
        dtypes = {each.weight_dtype for each in batches if each.weight_dtype} or {"int64"}
        wraps = summed and max((each.heaviest for each in batches), default=0) * edges >= 2**63
        return "float64" if len(dtypes) > 1 or wraps else dtypes.pop()
