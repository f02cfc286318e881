"""What a contender is given, and what it gives back.

A contender is a module with a function for each algorithm, from a `Given` to a `Run`, and
``from_file``, which writes the PageRank of a `TextFile`. Vertices are numbered from 0 by id.
"""

import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gimv._bench.catalog import MAX_ITER, PAIRS, SOURCES, TOL, Tool
from gimv._bench.contenders.arrays import rows_of
from gimv.tasks.arrow import as_numpy

Built = TypeVar("Built")


@dataclass(frozen=True)
class Facts:
    vertices: int
    connected: int
    edges: int
    arcs: int
    directed: bool
    self_loops: int
    source: int  # the vertex with the most arcs leaving it

    @property
    def sources(self) -> list[int]:
        """For betweenness: those that gimv draws."""
        return random.Random(0).sample(range(self.vertices), min(SOURCES, self.vertices))

    @property
    def pairs(self) -> Any:
        return np.random.default_rng(0).integers(self.vertices, size=(PAIRS, 2))


@dataclass
class Given:
    tool: Tool
    facts: Facts
    arrays: Mapping[str, Any]
    iterations: int
    threads: int
    scratch: Path
    reused_seconds: float = 0.0
    _built: dict[Any, tuple[Any, float]] = field(default_factory=dict)

    def csr(self, side: str = "out") -> tuple[Any, Any]:
        side = side if self.facts.directed else "out"
        return self.arrays[f"{side}-offsets"], self.arrays[f"{side}-columns"]

    def edges(self, *, both_ways: bool = False) -> tuple[Any, Any, Any]:
        """Sources, destinations, and weights or None."""
        offsets, dst = self.csr()
        src, weights = rows_of(offsets), self.arrays.get("weights")
        once = slice(None) if self.facts.directed or both_ways else src <= dst
        return src[once], dst[once], None if weights is None else weights[once]

    def built(self, build: Callable[["Given"], Built]) -> Built:
        """Built once, and counted in the preparation of each algorithm that uses it."""
        if build in self._built:
            self.reused_seconds += self._built[build][1]
        else:
            started = time.perf_counter()
            self._built[build] = build(self), time.perf_counter() - started
        found: Built = self._built[build][0]
        return found


@dataclass(frozen=True)
class Run:
    work: str  # what one unit of its time is
    calls: Mapping[str, Callable[[], Any]]  # by name: each is tried, and the fastest is timed
    answer: Callable[[Any], Any] = np.asarray  # from what a call returns; not timed
    threads: int | None = None  # if not all that it was given
    note: str = ""
    equal_work: bool = True
    converges: bool = False  # its PageRank is checked against the converged one
    checked: Callable[[], Any] | None = None  # the call to check, if it is not the one timed
    forget: Callable[[], None] = lambda: None  # before each timed call, so that none is remembered


@dataclass(frozen=True)
class TextFile:
    """Distinct edges as tab-separated ids, with every id from 0 in use."""

    tool: Tool
    path: str
    out: str
    directed: bool
    has_loops: bool
    threads: int

    def read(self) -> tuple[Any, Any, int]:
        """By Arrow's reader, on all cores."""
        from pyarrow import csv, int32

        table = csv.read_csv(
            self.path,
            csv.ReadOptions(column_names=["src", "dst"], block_size=1 << 24),
            csv.ParseOptions(delimiter="\t", quote_char=False),
            csv.ConvertOptions(column_types={"src": int32(), "dst": int32()}, null_values=[]),
        )
        src, dst = (
            np.concatenate([as_numpy(chunk) for chunk in column.chunks])  # without pandas
            for column in table.columns
        )
        return src, dst, int(max(src.max(), dst.max())) + 1

    def write(self, scores: Any) -> None:
        import pyarrow as pa
        from pyarrow import csv

        from gimv.tasks.arrow import as_arrow

        columns = [as_arrow(np.arange(len(scores))), as_arrow(np.asarray(scores))]
        csv.write_csv(pa.Table.from_arrays(columns, ["vertex", "pagerank"]), self.out)


def iterate(
    step: Callable[[Any], Any], change: Callable[[Any, Any], float], scores: Any, count: int | None
) -> Any:
    """``count`` steps, or else until the change is under TOL or rounding keeps it from falling."""
    least = np.inf
    for _ in range(count or MAX_ITER):
        before, scores = scores, step(scores)
        if count is None:
            if not TOL <= (changed := change(before, scores)) < least:
                break
            least = changed
    return scores
