"""Core numbers and betweenness through the public API, against igraph and NetworkX."""

import networkx as nx
import numpy as np
import pytest
from support import (
    as_matrix,
    as_networkx,
    column,
    from_arcs,
    random_matrix,
    run_on_workers,
    start_team,
    table,
)

import gimv
from gimv.tasks.algorithms.betweenness import Betweenness
from gimv.tasks.algorithms.core_number import CoreNumber
from gimv.tasks.operators import copies, lanes

MATRIX = random_matrix(20_000, 100_000, weighted=True)
MATRIX.data = np.ceil(4 * MATRIX.data)  # so that many paths tie


@pytest.fixture(scope="module")
def expected():
    theirs = as_networkx(gimv.read(MATRIX))
    plain = nx.Graph((u, v) for u, v in theirs.edges if u != v)
    cores = nx.core_number(plain)
    return [cores.get(v, 0) for v in theirs], *(
        list(nx.betweenness_centrality(theirs, k=4, seed=3, weight=weight).values())
        for weight in (None, "weight")
    )


def check_all(graph, expected):
    results = [
        gimv.core_number(graph),
        *(gimv.betweenness(graph, k=4, seed=3, unweighted=each) for each in (True, False)),
    ]
    for result, values in zip(results, expected, strict=True):
        assert max(values) > 0
        np.testing.assert_allclose(column(result), values, rtol=1e-9)
    return [result.report for result in results]


def test_every_team(team, expected):
    code = "from gimv.tasks.operators import levels; levels.HOST_LOAD = {}"
    run_on_workers(team, exec, code.format(500))  # so that they share most levels
    try:
        reports = check_all(gimv.read(MATRIX), expected)
    finally:
        run_on_workers(team, exec, code.format(1 << 15))
    assert all(min(report.epochs[0].shares.values()) > 0 for report in reports)


@pytest.mark.gpu
@pytest.mark.parametrize("pausing", [False, True])
@pytest.mark.parametrize("undirected", [False, True])
def test_a_gpu_searches_in_copies_of_the_graph(request, monkeypatch, undirected, pausing):
    """The tail has so many thin levels that the host walks them."""
    tail = [(v, v + 1) for v in range(299, 420)]
    edges = [*zip(*random_matrix(300, 900).nonzero(), strict=True), (0, 299), *tail]
    graph, made = gimv.read(table(*edges), undirected=undirected, vertices=range(430)), []
    monkeypatch.setattr(copies, "MOST_COPIES", 8)
    monkeypatch.setattr(lanes, "Copies", lambda *given: made.append(0) or copies.Copies(*given))
    if pausing:
        request.getfixturevalue("short_epochs")
    with start_team(0, 1):
        found = column(gimv.betweenness(graph, k=37, seed=1))
    expected = nx.betweenness_centrality(as_networkx(graph), k=37, seed=1)
    np.testing.assert_allclose(found, list(expected.values()), rtol=1e-9)
    assert made


@pytest.mark.gpu
def test_copies_fit_in_host_memory_too(monkeypatch):
    graph, counts = gimv.read("grid:30"), []
    monkeypatch.setattr(
        lanes, "Copies", lambda one, count: counts.append(count) or copies.Copies(one, count)
    )
    for budget in (None, 2_000_000):
        with start_team(0, 1, host_memory=budget):
            gimv.betweenness(graph, k=64)
    assert counts[0] == 64 > counts[-1]


@pytest.mark.gpu
@pytest.mark.parametrize(("cpus", "share"), [(0, None), (1, 0.3)])
def test_past_gpu_memory(cpus, share):
    graph = gimv.read("rmat:17:64")
    for algorithm, call in (
        (CoreNumber(), gimv.core_number),
        (Betweenness(None), lambda graph: gimv.betweenness(graph, k=2)),
    ):
        with start_team(1, 0):
            on_cores = column(call(graph))
        budget = algorithm.needs(graph._manifest).vector_bytes + 20_000_000
        with start_team(cpus, 1, share, gpu_memory=budget):
            result = call(graph)
        np.testing.assert_allclose(column(result), on_cores, rtol=1e-9)
        assert max(worker.gpu_bytes for worker in result.report.workers) <= budget
        assert any(epoch.streamed_bytes for epoch in result.report.epochs)


@pytest.mark.usefixtures("cpu")
class TestOnCores:
    @pytest.mark.extended
    @pytest.mark.parametrize(
        "name", ["email-Eu-core.txt.gz", "lesmis.graph", "rome99.gr", "foodweb-baydry.konect"]
    )
    def test_public_graphs(self, real, name):
        igraph = pytest.importorskip("igraph")
        graph = real(name)[0]
        arcs = as_matrix(graph).tocoo()
        kept = graph.directed | (arcs.row <= arcs.col)
        ends = np.column_stack([arcs.row, arcs.col])[kept].tolist()
        theirs = igraph.Graph(graph.vertices, ends, directed=graph.directed)
        plain = theirs.as_undirected().simplify()
        assert column(gimv.core_number(graph)).tolist() == plain.coreness()
        is_whole = graph.weighted and not (arcs.data % 1).any()  # igraph rounds ties of fractions
        found = gimv.betweenness(graph, normalized=False, unweighted=not is_whole)
        expected = theirs.betweenness(weights=arcs.data[kept].tolist() if is_whole else None)
        np.testing.assert_allclose(column(found), expected, rtol=1e-9)

    @pytest.mark.parametrize("directed", [False, True])
    @pytest.mark.parametrize("normalized", [False, True])
    @pytest.mark.parametrize("k", [None, 2, 9, 30])
    def test_the_scale_is_networkx(self, directed, normalized, k):
        graph = gimv.read(
            random_matrix(30, 400, weighted=True), directed=directed, duplicates="min"
        )
        options = {"k": k, "normalized": normalized, "seed": 5}
        expected = nx.betweenness_centrality(as_networkx(graph), weight="weight", **options)
        found = column(gimv.betweenness(graph, **options))
        np.testing.assert_allclose(found, list(expected.values()), rtol=1e-9)

    @pytest.mark.parametrize("unweighted", [False, True])
    def test_cores_that_take_whole_sources_change_nothing(self, request, monkeypatch, unweighted):
        graph, found = gimv.read(MATRIX), []
        for least, pausing in ((1 << 60, False), (0, False), (0, True)):
            monkeypatch.setattr(lanes, "LEAST_ARCS", least)
            if pausing:
                request.getfixturevalue("short_epochs")
            calls = gimv.betweenness, gimv.closeness
            found.append([column(call(graph, k=40, unweighted=unweighted)) for call in calls])
        np.testing.assert_allclose(found[1:], found[:1] * 2, rtol=1e-9)

    def test_tiny_graphs(self):
        for edges, cores in (([(1, 1)], [0]), ([(1, 2), (2, 1)], [1, 1])):
            assert column(gimv.core_number(table(*edges))).tolist() == cores
            assert not column(gimv.betweenness(table(*edges), k=1)).any()

    def test_a_long_path(self):
        graph = gimv.read(from_arcs(range(299_999), range(1, 300_000)), undirected=True)
        assert set(column(gimv.core_number(graph))) == {1}
        assert column(gimv.betweenness(graph, k=2)).max() > 0

    @pytest.mark.extended
    def test_more_paths_than_a_float_can_count_from_one(self):
        def diamonds(count):
            tops = 3 * np.arange(count)
            src, dst = (
                np.r_[tops, tops, tops + 1, tops + 2],
                np.r_[tops + 1, tops + 2, tops + 3, tops + 3],
            )
            return from_arcs(src, dst)

        assert column(gimv.betweenness(diamonds(1100), normalized=False))[3] == 3 * 3 * 1099
        with pytest.raises(gimv.InputError, match="too many to count"):
            gimv.betweenness(diamonds(2100))

    @pytest.mark.parametrize(
        ("weight", "options", "message"),
        [
            (0, {}, "needs finite weights above 0, but the least is 0"),
            (-1, {}, "needs finite weights above 0, but the least is -1"),
            (np.inf, {}, "needs finite weights above 0, but the greatest is inf"),
            (1e-30, {}, "too small or too large to add"),
            (1, {"k": 0}, "k must be a whole number of 1 or more"),
        ],
    )
    def test_what_is_refused(self, weight, options, message):
        with pytest.raises(gimv.InputError, match=message):
            gimv.betweenness(table((1, 2, 1.0), (2, 3, weight)), **options)


def test_the_commands(python):
    edges = "a b\nb c\nc a\nc d\n"
    done = python("-m", "gimv", "core-number", "-", "-o", "-", input=edges)
    assert done.stdout == "vertex,core_number\na,2\nb,2\nc,2\nd,1\n"
    arguments = "betweenness", "-", "--undirected", "--no-normalized", "--seed", "2", "-o", "-"
    assert python("-m", "gimv", *arguments, input=edges).stdout.split()[3] == "c,2"
