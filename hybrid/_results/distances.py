"""The results of searches."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gimv._display import pictures, plots
from gimv._display.text import cell
from gimv._ids import Ids
from gimv._results.report import Report
from gimv._results.result import Listing, Result, largest
from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.arrow import as_arrow, as_table
from gimv.tasks.errors import InputError
from gimv.tasks.graph.edges import NO_VERTEX

if TYPE_CHECKING:
    import pandas as pd


class Distances(Result):
    """With predecessors, by rank. An unreached vertex has NaN, or its type's greatest integer.

    A search that ended early holds only the rows ``among``, in ascending order.
    """

    def __init__(
        self,
        ids: Ids,
        distances: HostArray,
        parents: HostArray,
        report: Report,
        among: HostArray | None = None,
        target: int | None = None,
    ) -> None:
        super().__init__(ids, "distance", distances, report)
        self._parents, self._among, self._target = parents, among, target

    def __len__(self) -> int:
        return len(self._ids)

    def path(self, vertex: Any) -> list[Any]:
        """The ids on a shortest path from a source to ``vertex``, both included.

        Raises
        ------
        InputError
            If the search did not reach it.
        """
        if not (ranks := self._ancestors(int(self._ids.ranks([vertex], "path")[0]))):
            raise InputError(f"there is no path to {vertex}: the search did not reach it")
        return list(self._ids.names(np.array(ranks[::-1])).to_pylist())

    def _ancestors(self, rank: int) -> list[int]:
        """From that vertex itself back to a source. It has none if it is not reached."""
        ranks: list[int] = []
        if (row := self._row(rank)) is None or is_unreached(self._values[row : row + 1]):
            return ranks
        while rank != NO_VERTEX:
            ranks.append(rank)
            rank = int(self._parents[self._row(rank)])
        return ranks

    def _row(self, rank: int) -> int | None:
        if self._among is None:
            return rank
        row = int(self._among.searchsorted(np.uint32(rank)))
        return row if rank in self._among[row : row + 1] else None

    @cached_property
    def _unreached(self) -> HostArray:
        return is_unreached(self._values)

    def _between(self, rows: Span) -> pa.Table:
        distances, parents = self._values[rows.slice], self._parents[rows.slice]
        if self._among is not None:
            known = slice(*self._among.searchsorted(np.array(rows, np.uint32)))
            places = self._among[known] - rows.start
            distances = np.full(rows.size, unreached_as(distances.dtype))
            parents = np.full(rows.size, NO_VERTEX, np.uint32)
            distances[places], parents[places] = self._values[known], self._parents[known]
        return self._rows(self._ids.between(rows), distances, parents)

    def _frame(self, table: pa.Table) -> "pd.DataFrame":
        return _with_nullable_integers(table, "vertex")

    def _top(self, k: int, side: str | None = None) -> pa.Table:
        wanted, rows = self._ids.of_side(side), np.flatnonzero(~self._unreached)
        ranks = rows if self._among is None else self._among[rows]
        first, end = ranks.searchsorted([wanted.start, wanted.stop])
        best = first + largest(self._values[rows[first:end]].astype(self.report.dtype), k)
        rows = rows[best]
        return self._rows(self._ids.columns(ranks[best]), self._values[rows], self._parents[rows])

    def _pictures(self) -> dict[str, plots.Picture]:
        def draw(ax: Any) -> None:
            reached = self._values[~self._unreached]
            pictures.distances(reached, len(self), self.report.levels is not None, ax)

        return {"distance": draw}

    def _array(self, table: pa.Table, name: str) -> HostArray:
        return super()._array(table, name) if name in ("vertex", "side") else _masked(table[name])

    def _rows(
        self, vertices: dict[str, pa.Array], distances: HostArray, parents: HostArray
    ) -> pa.Table:
        orphans = parents == NO_VERTEX
        return as_table(
            {
                **vertices,
                "distance": as_arrow(distances.astype(self.report.dtype), is_unreached(distances)),
                "predecessor": self._ids.names(np.where(orphans, 0, parents), orphans),
            }
        )

    def _describe(self) -> str:
        return self._outcome() + self._describe_route()

    def _outcome(self) -> str:
        report, reached = self.report, len(self._values) - np.count_nonzero(self._unreached)
        levels = f" in {report.levels:,} level{'s' * (report.levels != 1)}" if report.levels else ""
        return f"{reached:,} of {self._vertices} reached{levels}"

    def _describe_route(self) -> str:
        if self._target is None:
            return ""
        if not (ranks := self._ancestors(self._target)):
            return ", but not the target"
        distance = self._values[self._row(self._target)].item()
        path = self._ids.names(np.array(ranks[::-1])).to_pylist()
        return f"; the target is at {cell(distance)}, by {cell(path)}"


def unreached_as(dtype: "np.dtype[Any]") -> Any:
    return dtype.type(np.nan if dtype.kind == "f" else np.iinfo(dtype).max)


def is_unreached(distances: HostArray) -> HostArray:
    mark = unreached_as(distances.dtype)
    found: HostArray = np.isnan(distances) if np.isnan(mark) else distances == mark
    return found


def _with_nullable_integers(table: pa.Table, *whole: str) -> "pd.DataFrame":
    """pandas would turn a column of integers with gaps into floats, which lose large ids."""
    import pandas as pd

    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    for name in whole:
        frame[name] = table[name].to_pandas()
    return frame


class Routes(Listing):
    """A row for each pair. `top` gives the longest routes."""

    def __init__(self, table: pa.Table, report: Report, ids: Ids) -> None:
        joined, pairs = len(table) - table["distance"].null_count, len(table)
        summary = f"routes for {joined:,} of {pairs:,} pair{'s' * (pairs != 1)}"
        super().__init__(table, "distance", report, summary, _draw_routes, ids)

    def _frame(self, table: pa.Table) -> "pd.DataFrame":
        frame = _with_nullable_integers(table.drop_columns("path"), "source", "target")
        frame["path"] = table["path"].to_pylist()
        return frame

    def _array(self, table: pa.Table, name: str) -> HostArray:
        return _masked(table[name]) if name == "distance" else super()._array(table, name)


def _draw_routes(table: pa.Table, ax: Any) -> None:
    pictures.distribution(table["distance"].drop_null().to_numpy(), "distance", ax, "routes")


def _masked(column: pa.ChunkedArray) -> HostArray:
    filled = column.fill_null(-1) if pa.types.is_integer(column.type) else column
    values = np.require(filled.to_numpy(), requirements="W")
    return np.ma.masked_array(values, np.array(column.is_null()))
