"""Similar vertices. `gimv.tasks.algorithms.similarity` explains the method."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gimv import _checks
from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster, for_running
from gimv._display import pictures
from gimv._graphs import derived
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._readers.tables.pairs import read_pairs
from gimv._results.result import Listing, Result
from gimv._running.on_host import require_one_host, run_on_host
from gimv.tasks.algorithms.similarity import MEASURES, Similarity
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_numpy, as_table
from gimv.tasks.errors import InputError
from gimv.tasks.operators.slab_layout import gpu_work_of_pairs, gpu_work_of_sources

SAMPLED = 1024


@recorded
def similarity(
    graph: Any,
    *,
    measure: str = "jaccard",
    source: int | str | Iterable[Any] | None = None,
    top: int | None = 10,
    pairs: Any = None,
    exclude_adjacent: bool = False,
    cluster: Cluster | None = None,
) -> Result:
    """Score vertices by the neighbours that they share. Direction, weights and loops are ignored.

    The result has the columns ``source``, ``vertex`` and ``score``, and never pairs a vertex with
    itself. In a bipartite graph, ``source`` is ``"SIDE:ID"`` and ``side`` follows ``vertex``. It
    runs on the cores of one host or on one GPU, with the same result, in memory that follows the
    vertices and the result. The time for a source follows its neighbours' total degree. A graph
    in shards is refused, with the room that one host would need.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes.
    measure
        The number of shared neighbours, divided by that of either's (``"jaccard"``), by the lesser
        degree (``"overlap"``) or by the degrees' geometric mean (``"cosine"``). Or
        ``"adamic-adar"``: the total of 1 / log(degree) over the shared neighbours.
    source, top
        For an id, several, or by default every vertex: its ``top`` highest scores above 0, or all
        with ``top=None``. Sources ascend, each has its best first, and ties go to the lower id.
    pairs
        Score these instead, in their order, including those that share nothing. They are given as
        for `shortest_paths`.
    exclude_adjacent
        Leave out vertices that an edge joins already, before the ``top`` are chosen.

    Examples
    --------
    >>> similarity("grid:3", source=0, top=2).to_pandas().round(2).to_dict("list")
    {'source': [0, 0], 'vertex': [4, 2], 'score': [0.5, 0.33]}
    """
    _checks.choice("measure", measure, tuple(MEASURES))
    _checks.count("top", 1 if top is None else top, 1)
    if pairs is not None and source is not None:
        raise InputError("give either --source or --pairs, and not both")
    graph, method = as_graph(graph, cluster), Similarity(measure)
    require_one_host(graph, "similarity", cluster)
    ends = None if pairs is None else read_pairs(pairs, graph._ids)
    starts = None if source is None else graph._source_ranks(source)
    plain = derived.without_direction(graph, cluster) if graph.directed else graph
    if ends is not None:
        score = partial(method.of_pairs, ends)
        work = _gpu_work(plain, gpu_work_of_pairs, ends, cluster)
        (scores, adjacent), report = run_on_host(plain, "similarity", score, cluster, work)
        kept = (ends[:, 0] != ends[:, 1]) & ~(adjacent & bool(exclude_adjacent))
        (sources, vertices), scores = ends[kept].T, scores[kept]
    else:
        match = partial(method.best, starts, top and int(top), bool(exclude_adjacent))
        starts = np.arange(graph.vertices) if starts is None else starts
        work = _gpu_work(plain, partial(gpu_work_of_sources, top and int(top)), starts, cluster)
        (counts, vertices, scores), report = run_on_host(plain, "similarity", match, cluster, work)
        sources = np.repeat(starts, counts)
    ids = graph._ids
    table = as_table({"source": ids.names(sources), **ids.columns(vertices), "score": scores})
    summary = f"{measure} similarity of {len(table):,} pair{'s' * (len(table) != 1)}"
    return Listing(table, "score", report, summary, partial(_draw, measure), ids)


def _gpu_work(
    graph: BuiltGraph, estimate: Callable[..., int], items: HostArray, cluster: Cluster | None
) -> int:
    """From a sample of the pairs or the sources, unless the options leave no choice of device."""
    options = for_running(cluster).options
    if options.devices in ("cpu", "gpu") or not len(items):
        return 0
    sample = items[np.random.default_rng(0).integers(len(items), size=min(len(items), SAMPLED))]
    return graph._verify().ask(partial(estimate, sample, len(items), options.gpu_memory))


def _draw(measure: str, table: pa.Table, ax: Any) -> None:
    pictures.distribution(as_numpy(table["score"].combine_chunks()), measure, ax, "pairs")
