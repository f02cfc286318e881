"""The NetworkX backend, against NetworkX's answers and under NetworkX's own tests.

Run as a script, this file runs those tests and prints how many reached gimv.
"""

import copy
import inspect
import json
import logging
import math
import os
import pickle
import random
import sys
import traceback
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import combinations, pairwise, product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import gimv
from gimv._networkx import declining, describe, interface

FUNCTIONS = sorted(describe()["functions"])
ALGORITHMS = [
    *("betweenness", "bfs", "closeness", "components", "core_number", "eigenvector", "hits"),
    *("iterate", "katz", "leiden", "louvain", "modularity", "pagerank", "shortest_paths"),
    *("similarity", "sssp", "triangles"),
]
KINDS = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]
NODES = [(0, 1), "a", 7, frozenset({2}), 2.5, "", -1, *range(100, 123)]
# NetworkX 3.7 always passes these. gimv's defaults are what earlier ones do.
ADDED = {
    "closeness_centrality": {"sp"},
    "hits": {"method"},
    "leiden_communities": {"metric", "theta"},
}
THEIR_TESTS = [
    "centrality/tests/test_betweenness_centrality.py",
    "centrality/tests/test_closeness_centrality.py",
    "centrality/tests/test_eigenvector_centrality.py",
    "centrality/tests/test_harmonic_centrality.py",
    "centrality/tests/test_katz_centrality.py",
    "community/tests/test_leiden.py",
    "community/tests/test_louvain.py",
    "community/tests/test_quality.py",
    "components/tests/test_connected.py",
    "components/tests/test_strongly_connected.py",
    "components/tests/test_weakly_connected.py",
    "link_analysis/tests/test_hits.py",
    "link_analysis/tests/test_pagerank.py",
    "shortest_paths/tests/test_generic.py",
    "shortest_paths/tests/test_unweighted.py",
    "shortest_paths/tests/test_weighted.py::TestWeightedPath",
    "shortest_paths/tests/test_weighted.py::TestDijkstraPathLength",
    "shortest_paths/tests/test_weighted.py::TestMultiSourceDijkstra",
    "tests/test_cluster.py",
    "tests/test_core.py",
    "tests/test_dag.py::TestDAG::test_ancestors",
    "tests/test_dag.py::TestDAG::test_descendants",
    "tests/test_link_prediction.py::TestAdamicAdarIndex",
    "tests/test_link_prediction.py::TestJaccardCoefficient",
    "traversal/tests/test_bfs.py",
]
# These expect the very partition that NetworkX's own Louvain gives for a seed, or its order.
SEEDED = [
    "karate_club_partition",
    "undirected_selfloops",
    "directed_partition",
    "none_weight_param",
    "test_multigraph",
]

pytestmark = [
    pytest.mark.extended,
    pytest.mark.usefixtures("cpu"),
    pytest.mark.filterwarnings("ignore:Note. conversions to backend graphs"),
]


def messy(kind, weights=(0, 1, 2, 5), edges=70):
    """Has nodes of many types, lone nodes, loops, repeats, and edges with no weight."""
    rng = random.Random(1)
    graph = kind()
    graph.add_nodes_from(NODES)
    pairs = [rng.choices(NODES[:-3], k=2) for _ in range(edges)]
    for u, v in [*pairs, *pairs[:9], ("a", "a"), ("a", "a"), (7, 7)]:
        graph.add_edge(u, v, **({"weight": rng.choice(weights)} if rng.random() < 0.8 else {}))
    return graph


def their(name):
    return getattr(nx, name, None) or getattr(nx.community, name)


def both(name, *args, **options):
    """gimv's answer, then NetworkX's."""
    answers = [their(name)(*args, **options, backend=each) for each in ("gimv", "networkx")]
    assert type(answers[0]) is type(answers[1])
    return [list(each) if inspect.isgenerator(each) else each for each in answers]


def assert_scores(ours, theirs, tolerance=1e-12):
    assert list(ours) == list(theirs)
    assert ours == pytest.approx(theirs, abs=tolerance)
    assert list(map(type, ours.values())) == list(map(type, theirs.values()))


def assert_distances(ours, theirs):
    assert ours == theirs
    assert list(ours.values()) == list(theirs.values())
    assert next(iter(ours)) == next(iter(theirs))


@pytest.mark.parametrize("kind", KINDS)
def test_pagerank_stops_at_the_same_iterate(kind):
    graph = messy(kind)
    personal = {"a": 3, (0, 1): 1, 7: 0, "absent": 9}
    for options in ({}, {"weight": None, "tol": 1e-3}, {"personalization": personal, "alpha": 0.5}):
        assert_scores(*both("pagerank", graph, **options))


def test_pagerank_takes_a_start_and_a_way_out_of_dangling_nodes():
    graph = messy(nx.MultiDiGraph)
    for options in (
        {"nstart": {"a": 2, 7: 1}, "tol": 1e-3},
        {"nstart": {"a": 1}, "personalization": {101: 1}},
        {"dangling": {"a": 2, 7: 1, "absent": 1}, "personalization": {101: 1}},
    ):
        assert_scores(*both("pagerank", graph, **options))


@pytest.mark.parametrize("kind", KINDS)
def test_hits(kind):
    graph = messy(kind)
    for ours, theirs in zip(*both("hits", graph), strict=True):
        assert_scores(ours, theirs, 1e-6)
    for ours, theirs in zip(*both("hits", graph, normalized=False), strict=True):
        assert_scores(ours, {node: abs(score) for node, score in theirs.items()}, 1e-5)


@pytest.mark.skipif("method" not in inspect.signature(nx.hits).parameters, reason="from 3.7 on")
@pytest.mark.parametrize("method", ["power_iteration", "svd"])
def test_hits_has_the_scale_of_each_method(method):
    answers = both("hits", messy(nx.DiGraph), normalized=False, method=method)
    for ours, theirs in zip(*answers, strict=True):
        assert_scores(ours, {node: abs(score) for node, score in theirs.items()}, 1e-5)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_katz_stops_at_the_same_iterate(kind):
    graph = messy(kind, weights=(-1, 0.5, 2))
    varied = {node: place / 7 for place, node in enumerate(NODES)}
    for options in (
        {},
        {"beta": 0},
        {"weight": "weight", "beta": varied, "normalized": False},
        {"nstart": varied, "tol": 1e-2},
    ):
        assert_scores(*both("katz_centrality", graph, alpha=0.05, **options))


@pytest.mark.parametrize("kind", KINDS)
def test_components(kind):
    graph = messy(kind, edges=30)
    weak = "weakly_connected_components" if graph.is_directed() else "connected_components"
    ours, theirs = both(weak, graph)
    assert ours == theirs
    if graph.is_directed():
        ours, theirs = both("strongly_connected_components", graph)
        assert sorted(ours, key=theirs.index) == theirs
        assert all(u > v for u, v in nx.condensation(graph, ours).edges)


@pytest.mark.parametrize("kind", KINDS)
def test_searches(kind):
    graph = messy(kind)
    for cutoff in (None, -1, 0, 1.5, 2, math.inf):
        assert_distances(*both("single_source_shortest_path_length", graph, "a", cutoff))
        assert_distances(*both("single_target_shortest_path_length", graph, "a", cutoff))
        assert_paths(graph, None, *both("single_source_shortest_path", graph, "a", cutoff))
    for sources in ((0, 1), ["a", 7, 7], []):
        ours, theirs = both("bfs_layers", graph, sources)
        assert ours[:1] == theirs[:1]
        assert ours[1:] == [sorted(layer, key=NODES.index) for layer in theirs[1:]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [(0, 1, 2**55 + 1), (0.0, 0.1, 2.7)])
def test_dijkstra(kind, weights):
    graph = messy(kind, weights)
    for options in ({}, {"cutoff": 1}, {"cutoff": -1}, {"weight": None}, {"weight": "absent"}):
        assert_distances(*both("single_source_dijkstra_path_length", graph, 101, **options))
        assert_distances(*both("multi_source_dijkstra_path_length", graph, [101, "a"], **options))
        weight = options.get("weight", "weight")
        assert_paths(graph, weight, *both("single_source_dijkstra_path", graph, 101, **options))
        ours, theirs = both("single_source_dijkstra", graph, 101, **options)
        assert_distances(ours[0], theirs[0])
        for target in list(theirs[0])[::9]:
            ours, theirs = both("single_source_dijkstra", graph, 101, target, **options)
            assert ours[0] == theirs[0]
            assert_paths(graph, weight, {target: ours[1]}, {target: theirs[1]})


@pytest.mark.parametrize("weight", [1, 1.0, 3, 3.0])
def test_distances_have_the_type_of_the_weights(weight):
    graph = nx.Graph([(0, 1, {"weight": weight})])
    assert_scores(*both("single_source_dijkstra_path_length", graph, 1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weight", [None, "weight"])
def test_paths(kind, weight):
    graph = messy(kind, edges=40)
    for ends in ({"source": "a"}, {"target": "a"}):
        assert_distances(*both("shortest_path_length", graph, **ends, weight=weight))
        assert_paths(graph, weight, *both("shortest_path", graph, **ends, weight=weight))
    for node in NODES:
        ours, theirs = both("has_path", graph, "a", node)
        assert ours == theirs
        for name in ("shortest_path_length", "dijkstra_path_length") if theirs else ():
            assert len(set(both(name, graph, "a", node, weight))) == 1
        for name in ("shortest_path", "dijkstra_path") if theirs else ():
            assert (
                len({length(graph, each, weight) for each in both(name, graph, "a", node, weight)})
                == 1
            )


def assert_paths(graph, weight, ours, theirs):
    assert ours.keys() == theirs.keys()
    for node, path in ours.items():
        assert (path[0], path[-1]) == (theirs[node][0], theirs[node][-1])
        assert nx.is_path(graph, path)
        assert length(graph, path, weight) == length(graph, theirs[node], weight)


def length(graph, path, weight):
    edges = [graph[u][v] for u, v in pairwise(path)]
    parallel = [list(each.values()) if graph.is_multigraph() else [each] for each in edges]
    return sum(min(edge.get(weight, 1) for edge in each) for each in parallel)


@pytest.mark.parametrize("kind", KINDS)
def test_everyday_calls(kind):
    graph = messy(kind, edges=30)
    kinds = ["weakly_connected", "strongly_connected"] if graph.is_directed() else ["connected"]
    calls = [(form.format(each),) for each in kinds for form in ("is_{}", "number_{}_components")]
    calls += [("descendants", "a"), ("ancestors", 7)]
    calls += [("node_connected_component", 7)] * (not graph.is_directed())
    for name, *arguments in calls:
        ours, theirs = both(name, graph, *arguments)
        assert ours == theirs


@pytest.mark.parametrize("kind", KINDS)
def test_centralities_and_communities(kind):
    graph = messy(kind, weights=(1, 2, 5))
    for weight in (None, "weight"):
        assert_scores(*both("betweenness_centrality", graph, k=5, weight=weight, seed=4))
        assert_scores(*both("closeness_centrality", graph, distance=weight))
        ours, theirs = both("harmonic_centrality", graph, distance=weight)
        assert ours == pytest.approx(theirs)
        found = both("louvain_communities", graph, weight=weight, seed=1)
        ours, theirs = (both("modularity", graph, each, weight=weight) for each in found)
        assert ours[0] == pytest.approx(ours[1])
        assert ours[0] > theirs[1] - 0.02


def test_leiden_takes_only_modularity():
    assert interface.can_run("leiden_communities", (nx.Graph(),), {"metric": "modularity"}) is True
    assert "metric" in interface.can_run("leiden_communities", (nx.Graph(),), {"metric": "cpm"})


def test_modularity_of_odd_arguments(monkeypatch):
    graph, halves = nx.path_graph(4), [{0, 1}, {2, 3}]
    with pytest.raises(nx.community.quality.NotAPartition):
        nx.community.modularity(graph, [*halves, {9}], backend="gimv")
    monkeypatch.setattr(declining, "unprofitable", lambda *_: None)
    with nx.config.backend_priority(algos=["gimv"]):
        assert nx.community.modularity(graph, iter(halves), resolution=-1) == pytest.approx(7 / 6)


def test_pairs_may_be_an_array():
    graph, pairs = nx.path_graph(4), np.array([[0, 2], [0, 3]])
    with nx.config.backend_priority(algos=["gimv"]):
        ours, theirs = both("jaccard_coefficient", graph, pairs)
        assert ours == theirs == list(nx.jaccard_coefficient(graph, pairs))


def test_cores_and_links():
    graph = messy(nx.Graph)
    for name in ("average_clustering", "transitivity"):
        ours, theirs = both(name, graph)
        assert ours == pytest.approx(theirs)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    assert nx.utils.graphs_equal(*both("k_core", graph, 3))
    for name, k in product(("k_shell", "k_crust"), (None, 2)):
        assert nx.utils.graphs_equal(*both(name, graph, k))
    assert_scores(*both("pagerank", graph))  # from the snapshot that k_core left in the cache
    assert_scores(*both("core_number", graph))
    for name in ("jaccard_coefficient", "adamic_adar_index"):
        ours, theirs = both(name, graph, list(combinations(NODES, 2)))
        assert [row[:2] for row in ours] == [row[:2] for row in theirs]
        assert [row[2] for row in ours] == pytest.approx([row[2] for row in theirs])


@pytest.mark.parametrize("name", ["triangles", "clustering"])
def test_triangles_and_clustering(name):
    graph = messy(nx.Graph, edges=120)
    for nodes in (None, [101, "absent", "a"], []):
        assert_scores(*both(name, graph, nodes))
    ours, theirs = both(name, graph, (0, 1))
    assert ours == pytest.approx(theirs, abs=1e-12)


def test_parallel_edges_add_no_triangles():
    assert_scores(*both("triangles", messy(nx.MultiGraph, edges=120)))


@pytest.mark.parametrize("nodes", [0, 1, 3])
def test_graphs_without_edges(nodes):
    graph = nx.empty_graph(nodes)
    for name in ("pagerank", "katz_centrality", "triangles", "clustering"):
        assert_scores(*both(name, graph))
    ours, theirs = both("connected_components", graph)
    assert ours == theirs


def test_views():
    graph = messy(nx.MultiDiGraph)
    for view in (graph.subgraph(NODES[:12]), graph.reverse(copy=False), graph.to_undirected(True)):
        assert_scores(*both("pagerank", view))


@pytest.mark.parametrize("backend", ["gimv", "networkx"])
@pytest.mark.parametrize(
    ("name", "kind", "options", "error"),
    [
        ("pagerank", nx.Graph, {"max_iter": 0}, nx.PowerIterationFailedConvergence),
        ("pagerank", nx.Graph, {"max_iter": 2}, nx.PowerIterationFailedConvergence),
        ("pagerank", nx.Graph, {"personalization": {"absent": 1}}, ZeroDivisionError),
        ("katz_centrality", nx.Graph, {"alpha": 9}, nx.PowerIterationFailedConvergence),
        ("katz_centrality", nx.Graph, {"beta": {"a": 1}}, nx.NetworkXError),
        ("katz_centrality", nx.MultiGraph, {}, nx.NetworkXNotImplemented),
        ("connected_components", nx.DiGraph, {}, nx.NetworkXNotImplemented),
        ("strongly_connected_components", nx.Graph, {}, nx.NetworkXNotImplemented),
        ("single_source_shortest_path_length", nx.Graph, {"source": 0}, nx.NodeNotFound),
        ("single_source_dijkstra_path_length", nx.Graph, {"source": 0}, nx.NodeNotFound),
        (
            "shortest_path_length",
            nx.Graph,
            {"source": 7, "target": 0, "weight": "weight"},
            nx.NetworkXNoPath,
        ),
        ("bfs_layers", nx.Graph, {"sources": [7, 0]}, nx.NetworkXError),
        ("triangles", nx.DiGraph, {}, nx.NetworkXNotImplemented),
        ("triangles", nx.MultiGraph, {"nodes": 7}, nx.NetworkXNotImplemented),
        ("triangles", nx.Graph, {"nodes": 0}, nx.NetworkXError),
        ("clustering", nx.Graph, {"nodes": [[7]]}, nx.NetworkXError),
        ("clustering", nx.MultiGraph, {}, nx.NetworkXNotImplemented),
    ],
)
def test_errors(name, kind, options, error, backend):
    with pytest.raises(error):
        list(getattr(nx, name)(messy(kind), **options, backend=backend))


@pytest.mark.parametrize(
    ("name", "graph", "options", "reason"),
    [
        ("pagerank", nx.Graph(), {"alpha": 2}, "alpha"),
        ("pagerank", nx.Graph(), {"tol": 0}, "tol"),
        ("hits", nx.Graph(), {"nstart": {}}, "nstart"),
        ("hits", nx.empty_graph(2), {}, "no edges"),
        ("katz_centrality", nx.path_graph(2), {"nstart": {0: 1}}, "every node"),
        ("single_source_dijkstra_path_length", nx.Graph(), {"source": 0, "weight": min}, "weight"),
        ("clustering", nx.DiGraph(), {}, "directed"),
        ("clustering", nx.Graph(), {"weight": "weight"}, "weighted"),
    ],
)
def test_unsupported_arguments_are_declined(name, graph, options, reason):
    assert reason in interface.can_run(name, (graph,), options)
    with pytest.raises(NotImplementedError):
        getattr(nx, name)(graph, **options, backend="gimv")


def test_an_argument_or_a_method_of_a_later_networkx_is_declined():
    graph = nx.path_graph(3)
    assert "novelty" in interface.can_run("pagerank", (graph,), {"novelty": 1})
    assert "method" in interface.can_run("hits", (graph,), {"method": "novel"})


@pytest.mark.parametrize("weight", [-1, None, math.inf, 2**70, Fraction(1, 3)])
def test_unsupported_weights_are_left_to_networkx(weight, monkeypatch):
    graph = nx.DiGraph([(0, 1, {"weight": weight})])
    with pytest.raises(NotImplementedError):
        nx.single_source_dijkstra_path_length(graph, 0, backend="gimv")
    expected = nx.single_source_dijkstra_path_length(graph, 0)
    monkeypatch.setattr(declining, "LEAST_EDGES", 1)
    with nx.config.backend_priority(algos=["gimv"]):
        assert nx.single_source_dijkstra_path_length(graph, 0) == expected


def test_only_calls_that_gain_are_taken_unasked(monkeypatch):
    monkeypatch.setattr(declining, "LEAST_EDGES", 100)
    large = nx.complete_graph(30)
    assert "fewer than" in interface.should_run("pagerank", (nx.path_graph(100),), {})
    assert interface.should_run("pagerank", (large,), {}) is True
    assert "few nodes" in interface.should_run("triangles", (large, [1, 2]), {})
    assert "converting" in interface.should_run("connected_components", (large,), {})
    with nx.config.backend_priority(algos=["gimv"]):
        nx.pagerank(large)
    assert interface.should_run("connected_components", (large,), {}) is True
    assert "cutoff" in interface.should_run("single_source_shortest_path_length", (large, 0, 1), {})


def test_a_graph_is_built_once_until_it_changes(monkeypatch):
    built, read = [], gimv.read
    monkeypatch.setattr(gimv, "read", lambda *a, **k: built.append(read(*a, **k)) or built[-1])
    graph = nx.path_graph(4)
    ranks = nx.pagerank(graph, backend="gimv")
    assert list(nx.connected_components(graph, backend="gimv")) == [{0, 1, 2, 3}]
    assert len(built) == 1
    for twin in (copy.deepcopy(graph), pickle.loads(pickle.dumps(graph))):
        assert_scores(nx.pagerank(twin, backend="gimv"), ranks)
    graph.remove_edge(1, 2)
    assert list(nx.connected_components(graph, backend="gimv")) == [{0, 1}, {2, 3}]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signatures_are_networkxs(name):
    ours, theirs = (
        [(each.name, each.default) for each in inspect.signature(function).parameters.values()]
        for function in (getattr(interface, name), their(name))
    )
    added = ADDED.get(name, set())
    ours, theirs = ([each for each in listed if each[0] not in added] for listed in (ours, theirs))
    assert ours == theirs[:-2]  # without backend and **backend_kwargs


def test_networkx_loads_nothing_heavy_until_gimv_runs(python):
    script = """
import networkx as nx, sys
print("gimv" in nx.pagerank.backends, "numpy" in sys.modules)
nx.config.backend_priority = ["gimv"]
nx.triangles(nx.path_graph(3))
print({"dask", "distributed", "numba", "cupy", "pandas"} & set(sys.modules))
"""
    done = python("-W", "error", "-c", script)
    assert done.stdout == "True False\nset()\n", done.stderr


def test_networkxs_own_tests_pass_and_reach_gimv(python):
    done = python(__file__)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = json.loads(done.stdout.splitlines()[-1])
    assert [name for name in FUNCTIONS if not counts["functions"][name]["tests"]] == []


class Tally(logging.Handler):
    """A pytest plugin. A call has reached gimv only if one of gimv's algorithms answered it."""

    def __init__(self):
        super().__init__()
        self.outcomes, self.calls, self.fallbacks = Counter(), Counter(), Counter()
        self.tests = defaultdict(set)
        self.test = None
        for name in ALGORITHMS:
            setattr(gimv, name, self.counting(getattr(gimv, name)))
        dispatcher = logging.getLogger("networkx.utils.backends")
        dispatcher.setLevel(logging.DEBUG)
        dispatcher.addHandler(self)
        dispatcher.propagate = False

    def counting(self, algorithm):
        callers = {getattr(interface, name).__code__: name for name in FUNCTIONS}

        def run(*args, **options):
            names = {
                callers.get(frame.f_code) for frame, _ in traceback.walk_stack(sys._getframe())
            } - {None}
            try:
                return algorithm(*args, **options)
            finally:
                if isinstance(sys.exception(), gimv.ConvergenceError | None):
                    for name in names:  # k_core, for one, goes through core_number
                        self.calls[name] += 1
                        self.tests[name].add(self.test)

        return run

    def emit(self, record):
        if "falling back" in record.msg.lower():
            self.fallbacks[record.args[1]] += 1

    def pytest_runtest_logstart(self, nodeid):
        self.test = nodeid

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.outcomes[report.outcome] += 1

    def counts(self):
        return {
            **self.outcomes,
            "reached gimv": len(set().union(*self.tests.values())),
            "functions": {
                name: {
                    "tests": len(self.tests[name]),
                    "calls": self.calls[name],
                    "fallbacks": self.fallbacks[name],
                }
                for name in FUNCTIONS
            },
        }


def run_their_tests():
    os.environ.update(NETWORKX_TEST_BACKEND="gimv", NETWORKX_FALLBACK_TO_NX="True")
    root, tally = Path(nx.__file__).parent, Tally()
    options = ["-q", "-p", "no:cacheprovider", "-c", os.devnull, f"--rootdir={root}"]
    options += ["-k", f"not (test_louvain.py and ({' or '.join(SEEDED)}))"]
    paths = [f"{root}/algorithms/{each}" for each in THEIR_TESTS]
    with gimv.Cluster(devices="cpu", dashboard=False):
        status = pytest.main([*options, f"--confcutdir={root}", *paths], plugins=[tally])
    print(json.dumps(tally.counts()))
    return status


if __name__ == "__main__":
    sys.exit(run_their_tests())
