"""Push PageRank, radii, triangles and communities on each device. This is a file to sanitize."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import csgraph
from support import (
    as_matrix,
    from_arcs,
    oracle_communities,
    oracle_triangles,
    random_matrix,
    run_alone,
    scipy_pagerank,
)

import gimv
from gimv.tasks.algorithms.communities import LabelPropagation
from gimv.tasks.algorithms.push_pagerank import PushPageRank
from gimv.tasks.algorithms.radius import Radius
from gimv.tasks.algorithms.triangles import Triangles
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.operators import sketches
from gimv.tasks.operators.sketches import STANDARD_ERROR


def check_triangles(matrix, device, streamed):
    both = sparse.csr_array(matrix != 0, dtype=np.int64)
    plain = gimv.read(both + both.T, undirected=True)
    for weighted in (False, True):
        found = run_alone(Triangles(weighted=weighted), plain, device, streamed)[0]
        found = found["triangles"], found["weight"]
        np.testing.assert_array_equal(
            found[: 1 + weighted], oracle_triangles(matrix)[: 1 + weighted]
        )


def check_communities(graph, device, streamed):
    found = run_alone(LabelPropagation(3), graph, device, streamed)[0]
    np.testing.assert_array_equal(found["community"], oracle_communities(as_matrix(graph), 3))


def check_push(graph, device, streamed):
    found = run_alone(
        PushPageRank(0.85, 1e-7, 999, None, weighted=graph.weighted), graph, device, streamed
    )[0]
    assert np.abs(found["score"] - scipy_pagerank(as_matrix(graph))).sum() < 1e-7


def check_radii(graph, device, streamed):
    distances = csgraph.shortest_path(as_matrix(graph), unweighted=True)
    radii = np.where(distances < np.inf, distances, 0).max(axis=1)
    within = np.array([(distances <= h).sum(axis=1) for h in range(int(radii.max()) + 1)])
    effective = [
        np.interp(0.9 * each[-1], each[: int(radius) + 1], range(int(radius) + 1))
        for each, radius in zip(within.T, radii, strict=True)
    ]
    found, answer, _ = run_alone(Radius(exact=True), graph, device, streamed)
    np.testing.assert_array_equal(found["radius"], radii)
    np.testing.assert_allclose(found["effective_radius"], effective, atol=1e-5)
    assert answer.findings["neighbourhood"] == list(within.sum(axis=1))
    found, answer, _ = run_alone(Radius(exact=False), graph, device, streamed)
    assert (found["radius"] <= radii).all()
    return (
        np.array(answer.findings["neighbourhood"])
        / within.sum(axis=1)[: len(answer.findings["neighbourhood"])]
    )


@pytest.mark.parametrize("streamed", [0, 0.5])
def test_graphs_with_hubs(device, streamed):
    if streamed and device.kind == "cpu":
        pytest.skip("a CPU has all its rows")
    skewed = random_matrix(40_000, 200_000, weighted=True)
    for graph in (gimv.read(skewed), gimv.read(skewed != 0, undirected=True)):
        check_communities(graph, device, streamed)
        check_push(graph, device, streamed)
    dense = sparse.random_array((700, 700), density=0.6, rng=0)  # some rows have over 512 corners
    check_triangles(dense, device, streamed)
    ratios = check_radii(gimv.read(random_matrix(1500, 4000)), device, streamed)
    assert np.abs(ratios - 1).max() < 3 * STANDARD_ERROR


@settings(max_examples=20)
@given(
    edges=st.lists(
        st.tuples(st.integers(0, 70), st.integers(0, 70), st.integers(1, 4)),
        min_size=1,
        max_size=200,
    ),
    fold=st.sampled_from([5, 33, 99]),
    dtype=st.sampled_from([bool, "int64", "float32"]),
    directed=st.booleans(),
    streamed=st.sampled_from([0, 0.5]),
)
def test_any_graph(device, edges, fold, dtype, directed, streamed):
    src, dst, weights = np.array(edges).T
    graph = gimv.read(
        from_arcs(src % fold, dst % fold, weights.astype(dtype)),
        directed=directed,
        duplicates="min",
    )
    check_triangles(as_matrix(graph), device, streamed)
    check_communities(graph, device, streamed)
    check_push(graph, device, streamed)
    check_radii(graph, device, streamed)


@pytest.mark.parametrize("exact", [False, True])
def test_thin_steps_give_the_radii_that_thick_ones_do(monkeypatch, exact):
    """A one-way chain through the middle of a tree, so that thin and thick steps take turns."""
    chain, tree = np.arange(1, 1200), np.arange(1200, 4000)
    graph = gimv.read(from_arcs(np.r_[chain, tree], np.r_[chain - 1, 600 + (tree - 1200) // 300]))
    pushes, push = [], sketches.push_sketches
    monkeypatch.setattr(sketches, "push_sketches", lambda *given: pushes.append(push(*given)))
    found, answer, _ = run_alone(Radius(exact), graph, CpuDevice())
    assert 100 < len(pushes) < answer.steps
    monkeypatch.setattr(sketches, "THIN", 10**9)
    assert found.tolist() == run_alone(Radius(exact), graph, CpuDevice())[0].tolist()
