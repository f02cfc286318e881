"""The ids of a bipartite graph, and the ways to name a vertex of it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gimv import _checks
from gimv._ids import Ids
from gimv.tasks.arrays import DType, HostArray
from gimv.tasks.arrow import as_arrow, as_texts, pc
from gimv.tasks.errors import InputError
from gimv.tasks.graph import id_table
from gimv.tasks.graph.store import Manifest


class SidedIds(Ids):
    """The first side's ids in ascending order, and then the second's. Both may have an id."""

    def __init__(self, ids: pa.Array, sides: tuple[str, str], first_side: int) -> None:
        super().__init__(ids)
        self.sides = sides
        self.first_side = first_side
        self._parts = Ids(ids[:first_side]), Ids(ids[first_side:])

    def columns(self, ranks: HostArray | None = None) -> dict[str, pa.Array]:
        sides = self._side_names(np.arange(len(self)) if ranks is None else ranks)
        return {**super().columns(ranks), "side": sides}

    def names(self, ranks: HostArray, missing: HostArray | None = None) -> pa.Array:
        ids = self.take(ranks, missing).cast(pa.large_string())
        return pc.binary_join_element_wise(self._side_names(ranks), ids, as_texts([":"])[0])

    def spelled(self) -> Ids:
        return Ids(self.names(np.arange(len(self))))

    def of_side(self, side: Any) -> slice:
        if side is None:
            return super().of_side(None)
        _checks.choice("side", side, self.sides)
        first = side == self.sides[0]
        return slice(0, self.first_side) if first else slice(self.first_side, len(self))

    def listed(self, given: Any) -> list[Any]:
        if self._is_pair(given):
            return [given]
        if hasattr(given, "columns"):
            raise InputError("vertices cannot be a table here; give pairs of a side and an id")
        side, vertices = getattr(given, "name", None), super().listed(given)
        return [(side, each) for each in vertices] if side in self.sides else vertices

    def pairs(self, given: Any) -> list[tuple[Any, Any]]:
        """A Series may be indexed by side and vertex, or by a column of the user's table."""
        levels = list(getattr(getattr(given, "index", None), "names", ()))
        pairs = super().pairs(given.swaplevel() if levels == ["vertex", "side"] else given)
        if len(levels) == 1 and levels[0] in self.sides:
            return [((levels[0], vertex), value) for vertex, value in pairs]
        return pairs

    def count_from(self, first: int) -> bool:
        return bool(self.all().equals(as_arrow(np.arange(first, first + len(self)))))

    def shared(self) -> Any:
        """An id that both sides have, or None."""
        first, second = (part.all() for part in self._parts)
        return next(iter(first.filter(pc.is_in(first, second))[:1].to_pylist()), None)

    def ranks(self, ids: Sequence[Any] | pa.Array, role: str) -> HostArray:
        """Each is ``(side, id)``, ``SIDE:ID``, or an id that only one side has."""
        given = ids.to_pylist() if isinstance(ids, pa.Array) else list(ids)
        ranks = self.locate(given, role)
        if (missing := ranks < 0).any():
            raise self._unknown(role, given[missing.argmax()])
        return ranks

    def locate(self, ids: Sequence[Any] | pa.Array, role: str) -> HostArray:
        """As `ranks`, with -1 for one that is not there."""
        given = ids.to_pylist() if isinstance(ids, pa.Array) else list(ids)
        ranks = np.full(len(given), -1)
        for side, name in enumerate(self.sides):
            said = {row: self._id_on(name, each) for row, each in enumerate(given)}
            rows = [row for row, each in said.items() if each is not None]
            ranks[rows] = np.maximum(ranks[rows], self._find_on(side, [said[row] for row in rows]))
        bare = [row for row in np.flatnonzero(ranks < 0) if not isinstance(given[row], tuple)]
        first, second = (self._find_on(side, [given[row] for row in bare]) for side in (0, 1))
        if (both := (first >= 0) & (second >= 0)).any():
            vertex = given[bare[both.argmax()]]
            raise InputError(
                f"{role} names the vertex {vertex}, which both sides have; write "
                + " or ".join(f"{name}:{vertex}" for name in self.sides)
            )
        ranks[bare] = np.maximum(first, second)
        return ranks

    def ranks_on(self, sides: HostArray, ids: pa.Array, role: str) -> HostArray:
        """From a table's two columns."""
        ranks = np.full(len(ids), -1)
        for side, name in enumerate(self.sides):
            rows = np.flatnonzero(sides == name)
            ranks[rows] = self._find_on(side, ids.take(as_arrow(rows)))
        if (missing := ranks < 0).any():
            row = int(missing.argmax())
            raise self._unknown(role, f"{sides[row]}:{ids[row]}")
        return ranks

    def _side_names(self, ranks: HostArray) -> pa.Array:
        return as_texts(self.sides).take(as_arrow((ranks >= self.first_side).astype(np.int8)))

    def _is_pair(self, given: Any) -> bool:
        sized = isinstance(given, tuple) and len(given) == 2
        return sized and isinstance(given[0], str) and given[0] in self.sides

    def _id_on(self, side: str, vertex: Any) -> Any:
        """None unless the vertex says that it is on this side."""
        if isinstance(vertex, str):
            return vertex[len(side) + 1 :] if vertex.startswith(f"{side}:") else None
        return vertex[1] if self._is_pair(vertex) and vertex[0] == side else None

    def _find_on(self, side: int, ids: Sequence[Any] | pa.Array) -> HostArray:
        ranks = self._parts[side].find(ids)
        return np.where(ranks < 0, -1, ranks + side * self.first_side)

    def _unknown(self, role: str, vertex: Any) -> InputError:
        return InputError(
            f"{role} names the vertex {vertex}, which is not in the graph; its sides are "
            + " and ".join(self.sides)
        )


def without_vertices(ids: Ids) -> Ids:
    """They know only the sides."""
    if not ids.sides:
        return Ids(range(0))
    return SidedIds(as_arrow(np.empty(0, np.int64)), (ids.sides[0], ids.sides[1]), 0)


def ids_of(
    manifest: Manifest, sides: tuple[str, str] | None, read: Callable[[str, DType], HostArray]
) -> Ids:
    """Of any graph, given a way to ``read`` its arrays."""
    if manifest.id_kind == "range":
        return Ids(range(manifest.first_id, manifest.first_id + manifest.vertices))
    ids = id_table.assemble(manifest.id_kind, read)
    return Ids(ids) if sides is None else SidedIds(ids, sides, manifest.first_side or 0)
