"""Right answers on every make-up of cluster, against NetworkX, SciPy and published results."""

import functools
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import (
    REAL,
    as_matrix,
    column,
    distance,
    random_matrix,
    scipy_labels,
    scipy_pagerank,
    table,
)

import gimv
from gimv._running import engine
from gimv.tasks.compiler.program import GraphArray, SweepProgram

pytestmark = pytest.mark.usefixtures("team")
TWO = [0.350877, 0.649123]

PAGERANK_CASES = {
    "gaps in ids": ([(0, 5)], {}, {}, TWO),
    "huge ids": ([(1, 2**62)], {}, {}, TWO),
    "extreme ids": ([(-(2**63), 2**63 - 1)], {}, {}, TWO),
    "isolated vertices": ([(3, 5), (5, 3)], {"vertices": [2, 4]}, {}, [0.065217, 0.434783] * 2),
    "dangling mass": ([(1, 2)], {}, {"personalization": {2: 1}}, [0, 1]),
    "repeated edges": ([(0, 1), (0, 1), (0, 2)], {}, {}, [0.259740, 0.370130, 0.370130]),
    "summed repeats": (
        [(0, 1), (0, 1), (0, 2)],
        {"duplicates": "sum"},
        {},
        [0.259740, 0.406926, 0.333333],
    ),
    "self-loops": ([(1, 2), (2, 3), (3, 1), (2, 2)], {}, {}, [0.265920, 0.480056, 0.254024]),
    "zero weight": ([(0, 1, 0)], {}, {}, [0.5, 0.5]),
    "integer weight": ([(0, 1, 1)], {}, {}, TWO),
    "float weight": ([(0, 1, 1.0)], {}, {}, TWO),
    "huge weight": ([(0, 1, 1e200)], {}, {}, TWO),
    "tiny weight": ([(0, 1, 1e-200)], {}, {}, TWO),
    "ignored weight": ([(0, 1, -1)], {}, {"unweighted": True}, TWO),
}


@pytest.mark.parametrize("name", PAGERANK_CASES)
def test_pagerank_cases(name):
    edges, reading, options, expected = PAGERANK_CASES[name]
    result = gimv.pagerank(gimv.read(table(*edges), **reading), **options)
    np.testing.assert_allclose(column(result), expected, atol=2e-6)
    ids = {*reading.get("vertices", ()), *(end for edge in edges for end in edge[:2])}
    assert result.to_pandas()["vertex"].tolist() == sorted(ids)


def test_float32_weights():
    edges = table((0, 1, 1)).astype({"weight": "float32"})
    np.testing.assert_allclose(column(gimv.pagerank(edges)), TWO, atol=2e-6)


def test_tolerance_does_not_grow_with_size():
    scores = column(gimv.pagerank(gimv.read(table((0, 1), (1, 2)), vertices=range(2000))))
    np.testing.assert_allclose(scores[1:3], [0.000924, 0.001285], atol=1e-6)


def test_a_huge_star_converges():
    star = gimv.read(pd.DataFrame({"src": 0, "dst": np.arange(1, 10**6 + 1)}), undirected=True)
    result = gimv.pagerank(star)
    assert result.report.converged
    assert column(result)[0] == pytest.approx(0.459460, abs=4e-6)


def test_a_short_fixed_run_is_no_error():
    result = gimv.pagerank(table((0, 1), (1, 2)), iterations=2)
    assert (result.report.iterations, result.report.converged) == (2, False)
    assert distance(result, scipy_pagerank(sparse.eye_array(3, k=1), 2)) < 1e-6


def test_a_graph_with_no_edges():
    graph = gimv.read(sparse.csr_array((4, 4)))
    np.testing.assert_allclose(column(gimv.pagerank(graph)), 0.25, atol=1e-7)
    assert column(gimv.components(graph)).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("edges", "reading", "labels"),
    [
        ([(0, 1)], {"vertices": [0, 1, 2]}, [0, 0, 2]),
        ([(0, 1), (2, 1)], {}, [0, 0, 0]),
        ([("a", "b"), ("d", "c")], {}, ["a", "a", "c", "c"]),
        ([(0, 1, -1.0), (2, 3, np.nan)], {}, [0, 0, 2, 2]),
        ([(7, 7)], {}, [7]),
    ],
)
def test_component_cases(edges, reading, labels):
    assert column(gimv.components(gimv.read(table(*edges), **reading))).tolist() == labels


def test_a_long_path_takes_two_iterations():
    ids = np.random.default_rng(0).permutation(300_000)
    for path in (ids, np.sort(ids)):
        result = gimv.components(pd.DataFrame({"src": path[:-1], "dst": path[1:]}))
        assert not column(result).any()
        assert result.report.iterations == 2


@functools.cache
def skewed(weighted):
    matrix = random_matrix(400_000, 1_500_000, weighted=weighted)
    return matrix, scipy_pagerank(matrix, 6), scipy_labels(matrix)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("tiles_at_once")
def test_every_kind_of_tile_on_every_worker(weighted, team):
    matrix, scores, labels = skewed(weighted)
    graph = gimv.read(matrix)
    for dtype, tolerance in (("float32", 2e-6), ("float64", 1e-12)):
        result = gimv.pagerank(graph, iterations=6, dtype=dtype)
        assert column(result).dtype == dtype
        assert distance(result, scores) < tolerance
    labelled = gimv.components(graph)
    np.testing.assert_array_equal(column(labelled), labels)
    for report in (result.report, labelled.report):
        assert len(report.workers) == len(team._session.workers(wait=True))
        assert report.recoveries == 0
        for epoch in report.epochs:
            assert min(epoch.shares.values()) > 0
            assert sum(epoch.shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("name", ["rmat:12", "uniform:10:1", "grid:300"])
def test_generated_graphs(name):
    graph = gimv.read(name)
    matrix = as_matrix(graph)
    assert distance(gimv.pagerank(graph, iterations=5), scipy_pagerank(matrix, 5)) < 2e-6
    np.testing.assert_array_equal(column(gimv.components(graph)), scipy_labels(matrix))


@settings(max_examples=8)
@given(
    edges=st.lists(
        st.tuples(st.integers(-3, 30), st.integers(-3, 30), st.integers(0, 5)),
        min_size=1,
        max_size=60,
    ),
    directed=st.booleans(),
    alpha=st.sampled_from([0.0, 0.5, 0.7]),
    personal=st.booleans(),
)
def test_agrees_with_networkx(edges, directed, alpha, personal):
    network = nx.DiGraph() if directed else nx.Graph()
    network.add_weighted_edges_from(sorted(edges, key=lambda edge: edge[2]))  # the greatest wins
    restart = {edges[0][0]: 3, edges[-1][1]: 1} if personal else None
    graph = gimv.read(table(*edges), directed=directed, duplicates="max")
    assert graph.edges == network.number_of_edges()

    scores = nx.pagerank(network, alpha, restart, max_iter=1000, tol=1e-13)
    result = gimv.pagerank(graph, alpha=alpha, personalization=restart, tol=1e-8)
    assert distance(result, [scores[v] for v in sorted(network)]) < 1e-7
    parts = nx.connected_components(network.to_undirected())
    labels = {v: min(part) for part in parts for v in part}
    assert column(gimv.components(graph)).tolist() == [labels[v] for v in sorted(network)]


@pytest.mark.parametrize("name", REAL)
def test_public_graphs(name, real):
    graph, expected = real(name)
    facts = gimv.info(graph)
    assert [facts[key] for key in ("vertices", "edges", "self_loops", "isolated")] == [
        expected[key] for key in ("vertices", "distinct_edges", "self_loops", "isolated_vertices")
    ]
    top = gimv.pagerank(graph, unweighted=True).top(5)
    best = expected["pagerank"]["top5"]
    np.testing.assert_allclose(top["pagerank"], [row["score"] for row in best], atol=1e-6)
    if not expected["pagerank"]["ties_in_top6"]:
        assert top["vertex"].tolist() == [row["id"] for row in best]
    sizes = gimv.components(graph).top(graph.vertices)["size"]
    assert (len(sizes), sizes[0]) == (expected["wcc"]["count"], expected["wcc"]["largest"])


def test_a_program_with_integer_vectors_and_branches():
    """The least and the greatest rank that reach each vertex, as one two-lane minimum."""
    program = SweepProgram(
        name="extremes",
        dtype="int64",
        width=2,
        arrays={"rank": GraphArray.RANK},
        initial=lambda v: (v.rank, -v.rank),
        combine2=lambda weight, sent: sent,
        combine_all="min",
        assign=lambda old, arriving, v: [min(*pair) for pair in zip(old, arriving, strict=True)],
        sums={"changed": lambda old, new, v: 1 if new[0] != old[0] or new[1] != old[1] else 0},
        residual=lambda sums: sums.changed,
    )
    paths = [[4, 9, 2, 7], [0, 8], [5, 1, 3, 6]]
    graph = gimv.read(table(*(edge for path in paths for edge in pairwise(path))), undirected=True)
    values, report = engine.iterate(graph, program, {}, tol=0.5, max_iter=20)
    assert report.converged
    for path in paths:
        assert values[path].tolist() == [[min(path), -max(path)]] * len(path)
