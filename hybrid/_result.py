"""`gimv.Result`."""

import os
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gimv import _checks, _output
from gimv._ids import Ids
from gimv.scheduler.report import Report
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import RunError


class Result:
    """A row for each vertex, in ascending order of id, and the `report` of the run."""

    def __init__(self, ids: Ids, column: str, values: HostArray, report: Report) -> None:
        self.report = report
        self._ids = ids
        self._column = column
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def to_arrow(self) -> pa.Table:
        return pa.table({"vertex": self._ids.all(), self._column: self._shown(self._values)})

    def to_pandas(self) -> pd.DataFrame:
        return self.to_arrow().to_pandas()

    def top(self, k: int = 10) -> pd.DataFrame:
        """The ``k`` highest scores, or for labels the ``k`` largest groups with their ``size``."""
        ranks = _largest(self._values, k)
        return pa.table(
            {"vertex": self._ids.take(ranks), self._column: self._values[ranks]}
        ).to_pandas()

    def write(self, path: str | os.PathLike[str], *, raw_ids: bool = False) -> None:
        """Write a ``.csv``, ``.tsv`` or ``.parquet`` file, whole or not at all.

        In CSV and TSV, a text id that a spreadsheet would run as a formula gets a leading
        apostrophe, unless ``raw_ids`` is set.
        """
        _output.write_table(self.to_arrow(), os.fspath(path), raw_ids=raw_ids)

    def __repr__(self) -> str:
        return f"<gimv.Result: {self._describe()}>"

    def _describe(self) -> str:
        report = self.report
        state = "converged" if report.converged else "not converged"
        iterations = f"{report.iterations} iteration{'s' * (report.iterations != 1)}"
        return f"{self._column} of {len(self):,} vertices, {state} after {iterations}"

    def _shown(self, values: HostArray) -> Any:
        return values


class Labels(Result):
    """The values are ranks of ids, and name groups."""

    def top(self, k: int = 10) -> pd.DataFrame:
        sizes = np.bincount(self._values)
        ranks = _largest(sizes, k)
        ranks = ranks[sizes[ranks] > 0]
        return pa.table({self._column: self._ids.take(ranks), "size": sizes[ranks]}).to_pandas()

    def _describe(self) -> str:
        groups = np.count_nonzero(self._values == np.arange(len(self), dtype=np.uint32))
        return f"{groups:,} {self._column}{'s' * int(groups != 1)} among {len(self):,} vertices"

    def _shown(self, values: HostArray) -> Any:
        return self._ids.take(values)


class ConvergenceError(RunError):
    """``max_iter`` was reached. `result` has the last values."""

    def __init__(self, result: Result, tol: float) -> None:
        super().__init__(result, tol)
        self.result = result
        self._tol = tol

    def __str__(self) -> str:
        report = self.result.report
        residual = "not a number" if report.residual is None else f"{report.residual:.2g}"
        return (
            f"{report.algorithm} did not converge in {report.iterations} iterations: the residual "
            f"is {residual} and tol is {self._tol:g}. Raise --max-iter or --tol"
            f"{', or use --dtype float64' if report.dtype == 'float32' else ''}."
        )


def _largest(values: HostArray, k: int) -> HostArray:
    """The indices of the ``k`` largest, largest first, with ties in ascending order."""
    _checks.count("k", k, 0)
    if not (k := min(k, len(values))):
        return np.empty(0, np.int64)
    least = np.partition(values, -k)[-k]
    chosen = np.concatenate([np.flatnonzero(values > least), np.flatnonzero(values == least)[:k]])[
        :k
    ]
    return chosen[np.argsort(-values[chosen], kind="stable")]
