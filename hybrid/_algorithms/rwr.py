"""Random walks with restart, as a sweep program whose value has a lane for each walk."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gimv import _checks
from gimv._algorithms.pagerank import FLOAT32_TOL, needs_float64
from gimv._cluster import Cluster
from gimv._display import pictures
from gimv._display.progress import Progress
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.report import Report
from gimv._results.result import ConvergenceError, Listing, Result, largest
from gimv._running import engine
from gimv.scheduler.graphs.kept import asked
from gimv.scheduler.running.report import joined
from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.expression import select
from gimv.tasks.compiler.program import Function, GraphArray, SparseArray, SweepProgram
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.operators.sweep import least_sweep_needs

COLUMNS, ROW_BYTES = ("source", "vertex", "score"), 24
GROUP_ROWS = 128
WIDTHS = (1, 4, 16)  # each is compiled apart. Sixteen float32 fill a cache line.


@recorded
def rwr(
    graph: Any,
    *,
    source: int | str | Iterable[Any] | None = None,
    top: int | None = 10,
    exclude_adjacent: bool = False,
    alpha: float = 0.85,
    tol: float = 1e-6,
    max_iter: int = 1000,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Result:
    """One walk for each source, which is `pagerank` restarting there. Several share each sweep.

    The result has rows of ``source``, ``vertex`` and ``score``: for each source in ascending order,
    its ``top`` highest scores above 0, or all with ``top=None``. The other options are PageRank's.
    In a bipartite graph, ``source`` is ``"SIDE:ID"`` and ``side`` follows ``vertex``.

    ``exclude_adjacent`` leaves out the source and the vertices that it has an edge to, before the
    ``top`` are chosen, so that the rest can be recommended to it. It changes no score. In a
    directed graph, a vertex that only points to the source stays.

    Examples
    --------
    >>> rwr("grid:3", source=[0, 8], top=1).to_pandas()["vertex"].tolist()
    [0, 8]
    >>> rwr("grid:3", source=0, top=1, exclude_adjacent=True).to_pandas()["vertex"].tolist()
    [4]
    """
    _checks.fraction("alpha", alpha)
    _checks.stopping(tol, max_iter, None)
    _checks.count("top", 1 if top is None else top, 1)
    graph = as_graph(graph, cluster, least_sweep_needs)
    sources, weighted = graph._source_ranks(source), graph.weighted and not unweighted
    precise = (weighted and needs_float64(graph, "a random walk")) or tol < FLOAT32_TOL
    dtype, reports = "float64" if precise else "float32", list[Report]()
    options = {"alpha": alpha, "weighted": weighted, "source": sources.astype(np.int64)}
    whole = {**options, "top": top, "tol": tol, "exclude_adjacent": bool(exclude_adjacent) or None}
    progress = Progress("rwr", covering=True)
    bar = progress if len(sources) > WIDTHS[-1] else nullcontext()  # one batch has its own
    with engine.checkpoint(graph, "rwr", whole, cluster) as kept, bar:
        stored = kept.load()
        rows = [tuple(stored[name] for name in COLUMNS)] if stored else []
        for first in range(int(stored["walks"]) if stored else 0, len(sources), WIDTHS[-1]):
            if reports and all(report.converged for report in reports):
                kept.offer(
                    ROW_BYTES * first * (top or graph.vertices), partial(_state, first, rows)
                )
            progress.show(f"rwr: {first:,} of {len(sources):,} sources", first / len(sources))
            batch = sources[first : first + WIDTHS[-1]]
            scores, report = engine.iterate(
                graph,
                _program(batch, alpha, dtype, weighted),
                options,
                tol=tol,
                max_iter=max_iter,
                may_widen=True,
                name=f"rwr-{first}",
                cluster=cluster,
            )
            reports.append(report)
            adjacent = partial(_with_adjacent, batch)
            excluded = graph._verify().ask_each(adjacent) if exclude_adjacent else []
            rows += asked(scores, partial(_rows, batch, top, excluded))
    if stored:
        reports = [replace(report, resumed_from=0) for report in reports]
    starts, ends, values = map(np.concatenate, zip(*rows, strict=True))
    table = pa.table(
        {"source": graph._ids.names(starts), **graph._ids.columns(ends), "score": values}
    )
    summary = f"walks from {len(sources):,} source{'s' * (len(sources) > 1)}"
    report = Report._of(replace(joined(reports), dtype=values.dtype.name))
    result = Listing(table, "score", report, summary, pictures.walks, graph._ids)
    if not result.report.converged:
        raise ConvergenceError(result, tol)
    return result


def _with_adjacent(sources: HostArray, graph: StoredGraph) -> list[HostArray]:
    """For each source, its rank and those of the vertices that it points to, if its row is here."""
    (offsets, columns, _), held = graph.held_csr("out"), range(*graph.held_rows)
    return [
        graph.rank[np.append(columns[offsets[v] : offsets[v + 1]] if v in held else columns[:0], v)]
        for v in graph.position[sources].tolist()
    ]


def _rows(
    sources: HostArray, top: int | None, excluded: list[list[HostArray]], scores: HostArray
) -> list[tuple[HostArray, ...]]:
    """``excluded`` has, from each shard, some ranks for each walk."""
    for of_shard in excluded:
        for walk, known in enumerate(of_shard):
            scores[known, walk] = 0
    rows: list[tuple[HostArray, ...]] = []
    for rank, lane, best in zip(sources, scores.T, _best(scores, top), strict=False):
        best = best[lane[best] > 0]
        rows.append((np.full(len(best), rank), best, lane[best]))
    return rows


def _state(walks: int, rows: list[tuple[HostArray, ...]]) -> dict[str, HostArray]:
    columns = map(np.concatenate, zip(*rows, strict=True))
    return {"walks": np.array(walks), **dict(zip(COLUMNS, columns, strict=True))}


def _best(scores: HostArray, top: int | None) -> Iterator[HostArray]:
    """For each lane, the ranks of its highest scores.

    One pass finds each group's maxima for all lanes. A lane's best are in its ``top`` best groups.
    """
    count, width = scores.shape
    groups = count // GROUP_ROWS
    # Rows a whole number of `groups` apart make up a group, so that the maxima are of long vectors.
    maxima = scores[: groups * GROUP_ROWS].reshape(GROUP_ROWS, groups, width).max(axis=0)
    for lane in range(width):
        least = -1 if top is None or top >= groups else np.partition(maxima[:, lane], -top)[-top]
        chosen = np.flatnonzero((maxima[:, lane] >= least) & (maxima[:, lane] > 0))
        members = (groups * np.arange(GROUP_ROWS)[:, None] + chosen).ravel()
        ranks = np.concatenate([members, np.arange(groups * GROUP_ROWS, count)])
        yield ranks[largest(scores[ranks, lane], top or count)]


def _program(sources: HostArray, alpha: float, dtype: str, weighted: bool) -> SweepProgram:
    """``v.walk`` is 1 more than the lane of the walk that restarts at a vertex, or 0."""
    lanes = range(next(width for width in WIDTHS if width >= len(sources)))
    count = len(sources)

    def assign(old: Any, arriving: Any, v: Any) -> Any:
        restarting = [1 - v.alpha + v.alpha * getattr(v, f"dangling{lane}") for lane in lanes]
        arriving = np.atleast_1d(arriving)
        return [v.alpha * arriving[i] + select(v.walk == i + 1, restarting[i], 0) for i in lanes]

    def dangling(lane: int) -> Function:
        return lambda old, new, v: select(v.out_weight == 0, np.atleast_1d(new)[lane], 0)

    def change(lane: int) -> Function:
        return lambda old, new, v: abs(np.atleast_1d(new - old)[lane])

    return SweepProgram(
        name="rwr",
        dtype=dtype,
        width=len(lanes),
        weighted=weighted,
        parameters={"alpha": alpha},
        arrays={
            "out_weight": GraphArray.OUT_WEIGHT,
            "walk": SparseArray(sources, np.arange(count) + 1),
        },
        initial=lambda v: [v.walk == lane + 1 for lane in lanes],
        send=lambda scores, v: scores * (1 / (v.out_weight + (v.out_weight == 0))),
        combine2=lambda weight, sent: sent * weight,
        combine_all="sum",
        assign=assign,
        sums={
            f"{term.__name__}{lane}": term(lane) for term in (dangling, change) for lane in lanes
        },
        residual=lambda sums: max(getattr(sums, f"change{lane}") for lane in range(count)),
        residual_floor="change0",
    )
