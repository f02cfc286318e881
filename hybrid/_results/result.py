"""`gimv.Result`."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from gimv import _checks
from gimv._display import counting, html, pictures, plots
from gimv._files import output
from gimv._files.folders import Folder, names_a_folder
from gimv._ids import Ids
from gimv._results import parts
from gimv._results.report import Report
from gimv._sides import without_vertices
from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.arrow import as_arrow, as_numpy, as_table, pc
from gimv.tasks.errors import InputError, RunError
from gimv.tasks.messages import worded

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
PARTITION_ROWS = 1 << 22  # about 100 MB


class Result:
    """A row for each vertex, in ascending order of id, and the `report` of the run.

    Of a bipartite graph, the first side's rows come first, and a ``side`` column follows
    ``vertex``. A column that names another vertex, as a label does, then has ``"SIDE:ID"``.

    For a graph in shards, the rows stay on a worker. `top`, `to_dask` and `write` leave them there,
    and the other methods fetch them.
    """

    def __init__(self, ids: Ids, column: str, values: HostArray, report: Report) -> None:
        self.report = report
        self._ids = ids.fetched()
        self._column = column
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def to_arrow(self) -> pa.Table:
        return self._between(Span(0, len(self)))

    def to_pandas(self) -> "pd.DataFrame":
        return self._frame(self.to_arrow())

    def to_numpy(self, column: str | None = None) -> HostArray:
        """One column, or a structured array of them all. Text ids are Python strings.

        Distances and predecessors are masked where they are empty, so integers stay integers.
        """
        table = self.to_arrow()
        if column is not None:
            _checks.choice("column", column, table.column_names)
            return self._array(table, column)
        columns = {name: self._array(table, name) for name in table.column_names}
        masked = any(map(np.ma.isMaskedArray, columns.values()))
        fields = [(name, each.dtype) for name, each in columns.items()]
        rows: HostArray = (np.ma.empty if masked else np.empty)(len(table), fields)
        for name, values in columns.items():
            rows[name] = values
        return rows

    def to_dask(self, *, npartitions: int | None = None) -> Any:
        """`to_pandas` as a Dask DataFrame, by default with about four million rows a partition."""
        if npartitions is None:
            npartitions = len(self) // PARTITION_ROWS + 1
        _checks.count("npartitions", npartitions, 1)
        return self._partitioned(int(npartitions))

    def top(self, k: int = 10, *, side: str | None = None) -> "pd.DataFrame":
        """The ``k`` highest scores, furthest vertices, or largest groups with their ``size``.

        With ``side``, only the vertices on that side of a bipartite graph are ranked or counted.
        """
        return self._frame(self._top(k, side))

    def write(
        self,
        path: str | os.PathLike[str],
        *,
        raw_ids: bool = False,
        output_format: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Write a ``.csv``, ``.tsv`` or ``.parquet`` file, whole or not at all.

        A ``path`` that ends in ``/`` is a folder of Parquet parts, which replace any that an
        earlier call left there. The empty file ``_SUCCESS`` is written last.

        In CSV and TSV, a text id that a spreadsheet would run as a formula gets a leading
        apostrophe, unless ``raw_ids`` is set. Whatever the name, ``output_format="rodinia"`` writes
        distances as Rodinia does, and ``"pegasus"`` writes PageRank, components and radii.
        ``path`` may be an fsspec URL, which is opened with ``storage_options``.
        """
        path = os.fspath(path)
        if output_format is None and names_a_folder(path, but=output.DELIMITERS):
            parts.write(self, Folder.of(path, storage_options))
        elif output_format is None:
            output.write_table(self._tables(), path, storage_options, raw_ids=raw_ids)
        elif self._ids.sides and output_format in ("rodinia", "pegasus"):
            raise InputError(
                f"the {output_format} format cannot tell a bipartite graph's sides apart; "
                "write .csv, .tsv or .parquet"
            )
        elif (
            output_format == "rodinia"
            and self._column == "distance"
            and not isinstance(self, Listing)
        ):
            output.write_rodinia(self.to_arrow(), path, storage_options)
        elif output_format == "pegasus" and self._column in output.PEGASUS:
            output.write_pegasus(self.to_arrow(), path, storage_options)
        else:
            raise InputError(f"a result of {self._column} has no output format {output_format!r}")

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        kind: str | None = None,
        ax: Any = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Any:
        """Draw how the values are distributed. It needs no display.

        Parameters
        ----------
        path
            A ``.png``, ``.svg`` or ``.pdf`` file to write, whole or not at all.
        kind
            Another picture: a column's name, ``"convergence"`` or ``"split"``; for PageRank
            ``"degree"``, and for radii ``"neighbourhood"``.
        ax
            Matplotlib axes to draw on.
        storage_options
            For fsspec, when ``path`` is a URL.

        Returns
        -------
        None with ``path``, or else ``ax``, or else a new figure that a notebook shows.
        """
        picture = plots.choose(self._pictures() | self.report._pictures(), kind)
        return plots.draw([picture], path, ax, storage_options)

    def __repr__(self) -> str:
        return f"<gimv.Result: {self._describe()}>"

    def _repr_html_(self) -> str:
        return html.of_result(self._describe(), self._top(html.TOP_ROWS).to_pydict(), self.report)

    def _between(self, rows: Span) -> pa.Table:
        values = self._shown(self._values[rows.slice])
        return as_table({**self._ids.between(rows), self._column: values})

    def _spans(self) -> list[Span]:
        """The rows of each part."""
        return chunks(len(self), PARTITION_ROWS) or [Span(0, 0)]

    def _tables(self) -> Iterator[pa.Table]:
        """All the rows, in as many pieces as this process should take them."""
        yield self.to_arrow()

    def _partitioned(self, npartitions: int) -> Any:
        import dask.dataframe as dd

        return dd.from_pandas(self.to_pandas(), npartitions=npartitions)

    def _ask(self, question: "Callable[[Result], T]") -> T:
        """Where the rows are."""
        return question(self)

    def _top(self, k: int, side: str | None = None) -> pa.Table:
        ranks = self._highest(k, side)
        return as_table({**self._ids.columns(ranks), self._column: self._values[ranks]})

    def _highest(self, k: int, side: str | None) -> HostArray:
        rows = self._ids.of_side(side)
        ranks: HostArray = largest(self._values[rows], k) + rows.start
        return ranks

    def _frame(self, table: pa.Table) -> "pd.DataFrame":
        return table.to_pandas()

    def _pictures(self) -> dict[str, plots.Picture]:
        """By kind, with the natural one first."""
        return {self._column: partial(pictures.distribution, self._values, self._column)}

    def _array(self, table: pa.Table, name: str) -> HostArray:
        return np.array(_to_numpy(table[name]))

    def _describe(self) -> str:
        report = self.report
        state = "converged" if report.converged else "not converged"
        iterations = f"{report.iterations} iteration{'s' * (report.iterations != 1)}"
        return f"{self._column} of {self._vertices}, {state} after {iterations}"

    def _outcome(self) -> str:
        """For the dashboard, so it names no vertex."""
        return self._describe()

    @property
    def _vertices(self) -> str:
        return "1 vertex" if len(self) == 1 else f"{len(self):,} vertices"

    def _shown(self, values: HostArray) -> pa.Array:
        return as_arrow(values)


class Columns(Result):
    """Several values for each vertex. `top` goes by the column ``key``."""

    def __init__(
        self,
        ids: Ids,
        columns: dict[str, HostArray],
        key: str,
        report: Report,
        summary: str | None = None,
    ) -> None:
        super().__init__(ids, key, columns[key], report)
        self._columns = columns
        self._summary = summary

    def _between(self, rows: Span) -> pa.Table:
        chosen = {name: values[rows.slice] for name, values in self._columns.items()}
        return as_table({**self._ids.between(rows), **chosen})

    def _top(self, k: int, side: str | None = None) -> pa.Table:
        ranks = self._highest(k, side)
        chosen = {name: values[ranks] for name, values in self._columns.items()}
        return as_table({**self._ids.columns(ranks), **chosen})

    def _describe(self) -> str:
        return self._summary or super()._describe()

    def _pictures(self) -> dict[str, plots.Picture]:
        return super()._pictures() | {
            name: partial(pictures.distribution, values, name)
            for name, values in self._columns.items()
        }


class Listing(Result):
    """Rows that are not one for each vertex. `top` goes by the column ``key``."""

    def __init__(
        self,
        table: pa.Table,
        key: str,
        report: Report,
        summary: str,
        picture: Callable[[pa.Table, Any], None],
        ids: Ids,
    ) -> None:
        super().__init__(without_vertices(ids), key, _to_numpy(table[key]), report)
        self._table = table
        self._picture = picture
        self._summary = summary

    def _between(self, rows: Span) -> pa.Table:
        return self._table[rows.slice]

    def _top(self, k: int, side: str | None = None) -> pa.Table:
        table = self._table
        if side is not None:
            self._ids.of_side(side)
            if "side" not in table.column_names:
                raise InputError("these rows count the vertices of both sides, and have no side")
            table = table.filter(pc.equal(table["side"], side))
        return table.take(as_arrow(largest(_to_numpy(table[self._column]), k)))

    def _describe(self) -> str:
        return self._summary

    def _pictures(self) -> dict[str, plots.Picture]:
        return {self._column: partial(self._picture, self._table)}


class Labels(Result):
    """The values are ranks of ids, and name groups."""

    @cached_property
    def _groups(self) -> tuple[HostArray, HostArray]:
        """Their labels, ascending, and their sizes."""
        return counting.occurrences(self._values)

    def _top(self, k: int, side: str | None = None) -> pa.Table:
        if side is None:
            labels, sizes = self._groups
        else:
            labels, sizes = np.unique(self._values[self._ids.of_side(side)], return_counts=True)
        chosen = largest(sizes, k)
        named = self._ids.names(labels[chosen])
        return as_table({self._column: named, "size": sizes[chosen]})

    def largest(self, k: int = 1) -> HostArray:
        """For each row, whether it is in one of the ``k`` groups of `top`."""
        labels, sizes = self._groups
        wanted = np.zeros(len(self), np.bool_)
        wanted[labels[largest(sizes, k)]] = True
        return wanted[self._values]

    def _pictures(self) -> dict[str, plots.Picture]:
        return {
            self._column: lambda ax: pictures.frequencies(
                self._groups[1], f"{self._column} size", self._several, ax
            )
        }

    @property
    def _several(self) -> str:
        return f"{self._column}s".replace("ys", "ies")

    def _describe(self) -> str:
        groups, several = len(self._groups[0]), self._several
        return f"{groups:,} {self._column if groups == 1 else several} among {self._vertices}"

    def _shown(self, values: HostArray) -> pa.Array:
        return self._ids.names(values)


def _to_numpy(column: pa.ChunkedArray) -> HostArray:
    numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    plain = numeric and column.num_chunks == 1 and not column.null_count
    return as_numpy(column.chunk(0)) if plain else column.to_numpy()


class ConvergenceError(RunError):
    """``max_iter`` was reached, or the run diverged. `result` has the last values."""

    _GROWTH = 10  # of the residual over a run's second half, which suggests divergence
    _LEAST_ITERATIONS = 20  # in fewer, a front that spreads from one vertex grows as much

    def __init__(self, result: Result, tol: float, cause: str | None = None) -> None:
        """An algorithm that can diverge gives the ``cause`` that this would have."""
        super().__init__(result, tol, cause)
        self.result = result
        self._tol = tol
        self._cause = cause

    def __str__(self) -> str:
        report = self.result.report
        name, count = report.algorithm, report.iterations
        late = [residual for step, residual in report._residuals if 2 * step >= count]
        first, last = (late[0], late[-1]) if late else (np.inf, np.inf)
        if self._cause and np.isnan(last):
            return worded(f"{name} diverged, and was stopped at iteration {count}. {self._cause}.")
        failed = f"{name} did not converge in {count} iterations"
        if self._cause and count >= self._LEAST_ITERATIONS and last > self._GROWTH * first:
            return worded(
                f"{failed}, and seems to diverge: the residual grew from {first:.2g} to "
                f"{last:.2g} in the second half of them. {self._cause}."
            )
        residual = "not finite" if report.residual is None else f"{report.residual:.2g}"
        return worded(
            f"{failed}: the residual is {residual} and --tol is {self._tol:g}. Raise --max-iter or "
            f"--tol{', or use --dtype float64' if report.dtype == 'float32' else ''}."
        )


def largest(values: HostArray, k: int) -> HostArray:
    """The indices of the ``k`` largest, largest first, with ties in ascending order, NaN last."""
    _checks.count("k", k, 0)
    if not (k := min(k, len(values))):
        return np.empty(0, np.int64)
    greatest = np.partition(values, -k)[-k:].copy()
    if np.isnan(greatest).any():  # NumPy sorts them above all numbers
        missing = np.isnan(values)
        numbers = np.flatnonzero(~missing)
        return np.concatenate([numbers[largest(values[numbers], k)], missing.nonzero()[0][:k]])[:k]
    above, tied = np.flatnonzero(values > greatest[0]), np.flatnonzero(values == greatest[0])
    # A stable sort that is then reversed, because unsigned values have no negative.
    chosen = np.sort(np.concatenate([above, tied[: k - len(above)]]))[::-1]
    return chosen[np.argsort(values[chosen], kind="stable")][::-1]
