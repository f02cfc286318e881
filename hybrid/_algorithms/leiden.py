"""Communities of high modularity. `gimv.tasks.algorithms.leiden` explains the methods."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from gimv import _checks
from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs.graph import Graph
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.report import Report
from gimv._results.result import Labels
from gimv._running.on_host import run_on_host, run_on_shards, shards_of
from gimv._running.partition import labels_of
from gimv.scheduler.graphs.kept import Kept, fetched
from gimv.tasks.algorithms import leiden as method
from gimv.tasks.operators.host import Host

T = TypeVar("T")
WORK = {"leiden": 200, "louvain": 50, "modularity": 0.1}  # for each arc, where a PageRank has 1


class Communities(Labels):
    """Labels, with their `modularity` at the resolution that they were found for."""

    def __init__(self, graph: BuiltGraph, found: method.Communities, report: Report) -> None:
        report = replace(report, dtype="int64", iterations=found.iterations)
        super().__init__(graph._ids, "community", found.labels, report)
        self.modularity = found.modularity

    def _describe(self) -> str:
        return f"{super()._describe()}, with modularity {self.modularity:.4f}"


@recorded
def leiden(
    graph: Any,
    *,
    resolution: float = 1.0,
    seed: int = 0,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Communities:
    """Connected communities of high `modularity`, by the Leiden method.

    The result has the columns ``vertex`` and ``community``, which is the least id in it, and the
    attribute ``modularity``. Its ``top`` gives the largest communities. In a directed graph, they
    are connected if direction is ignored. It runs on one GPU or on the cores of one host, and
    its report says which. A graph in shards uses the cores of all their hosts.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes. Weights must be finite, and 0 or more.
    resolution
        A higher one gives more and smaller communities.
    seed
        Decides the order in which vertices are visited. One seed gives one result on any number
        of cores and hosts, and one on a GPU with a given budget.
    unweighted
        Ignore the graph's weights.

    Examples
    --------
    >>> import pandas as pd
    >>> bow = pd.DataFrame({"src": [1, 2, 3, 3, 4, 5, 6], "dst": [2, 3, 1, 4, 5, 6, 4]})
    >>> found = leiden(bow)
    >>> found.to_pandas()["community"].tolist(), round(found.modularity, 3)
    ([1, 1, 1, 4, 4, 4], 0.367)
    """
    return _find("leiden", graph, resolution, seed, unweighted, cluster)


@recorded
def louvain(
    graph: Any,
    *,
    resolution: float = 1.0,
    seed: int = 0,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Communities:
    """Communities by the Louvain method. The arguments and the result are as for `leiden`.

    It is quicker, but its modularity is usually lower, and a community may not be connected.

    Examples
    --------
    >>> louvain("grid:4").top(1)["size"].tolist()
    [4]
    """
    return _find("louvain", graph, resolution, seed, unweighted, cluster)


@recorded
def modularity(
    graph: Any,
    communities: Any,
    *,
    resolution: float = 1.0,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> float:
    """The share of the weight that is inside communities, less what chance would put there.

    It is NetworkX's and igraph's, which for a directed graph is Leicht and Newman's. A graph
    without any weight has 0.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes. Weights must be finite, and 0 or more.
    communities
        A label for every vertex: a result, a file that one wrote or a table like it, a mapping or
        a pandas Series from id to label, or labels in the order of a result. Or a set of ids for
        each community, as NetworkX gives them.
    resolution
        What the expected share is multiplied by.
    unweighted
        Ignore the graph's weights.

    Raises
    ------
    InputError
        Naming a vertex that is in no community or in several, or that the graph lacks.

    Examples
    --------
    >>> modularity("grid:2", [{0, 1}, {2, 3}])
    0.0
    """
    _checks.amount("resolution", resolution)
    graph = as_graph(graph, cluster)
    greatest = _greatest_weight(graph, "modularity", unweighted)
    measure = partial(method.modularity, labels_of(graph, communities), float(resolution), greatest)
    return fetched(_run("modularity", graph, measure, cluster)[0])


def _find(
    name: str, graph: Any, resolution: float, seed: int, unweighted: bool, cluster: Cluster | None
) -> Communities:
    _checks.amount("resolution", resolution)
    _checks.count("seed", seed, 0)
    graph = as_graph(graph, cluster)
    greatest = _greatest_weight(graph, name, unweighted)
    find = method.Leiden(float(resolution), int(seed), greatest, refines=name == "leiden")
    found, report = _run(name, graph, find, cluster)
    return assemble(graph, found, partial(Communities, report=report))


def _run(
    name: str, graph: Graph, work: Callable[[Host], T], cluster: Cluster | None
) -> tuple[T | Kept[T], Report]:
    if source := shards_of(graph, cluster):
        return run_on_shards(graph, source, name, work)
    arcs = graph._manifest.arcs * len(graph._manifest.sides)
    return run_on_host(graph, name, work, cluster, int(WORK[name] * arcs))


def _greatest_weight(graph: Graph, name: str, unweighted: bool) -> float | None:
    if unweighted or not graph.weighted:
        return None
    graph._require_nonnegative_weights(name)
    return graph._weight_extremes[2]
