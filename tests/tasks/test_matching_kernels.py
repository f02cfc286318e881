"""Common neighbours on each device without a cluster, against SciPy. This is a file to sanitize."""

import gc

import numpy as np
import pytest
from scipy import sparse
from support import random_matrix

import gimv
from gimv.tasks.algorithms.similarity import Similarity
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.operators import slab_layout
from gimv.tasks.operators.host import Gpu, Host
from gimv.tasks.worker.worker_graph import WorkerGraph

VERTICES = 1500
BUDGETS = [None, 160_000]  # the second holds a fraction of the arcs


@pytest.fixture(scope="module")
def case():
    """With loops, hubs, isolated vertices and many ties."""
    arcs = random_matrix(VERTICES - 20, 70_000)
    arcs.resize(VERTICES, VERTICES)
    arcs = sparse.csr_array(arcs + arcs.T, dtype=float)
    edges = arcs.toarray()
    np.fill_diagonal(edges, 0)
    assert arcs.diagonal().any()
    degrees, shared = edges.sum(axis=1), edges @ edges
    scores = {
        "jaccard": shared / np.maximum(degrees[:, None] + degrees - shared, 1),
        "adamic-adar": edges / np.log(np.maximum(degrees, 2)) @ edges,
    }
    return gimv.read(arcs, undirected=True, unweighted=True), edges, scores


def run(method, graph, device=None, budget=None):
    if device is None or device.kind == "cpu":
        return method(Host(graph._stored, None))
    worker_graph = WorkerGraph(StoredGraph.find(graph._stored.folder.name), device, "")
    gpu = Gpu(worker_graph, [], lambda: None)
    gc.collect()
    device.trim()
    with device.budget(budget and budget + device.held_bytes()):  # whatever a sanitizer has kept
        found = method(Host(worker_graph.graph, None, None, gpu))
    worker_graph.close()
    assert gpu.is_used
    assert bool(gpu.streamed_bytes) == bool(budget)
    return found


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize("measure", ["jaccard", "adamic-adar"])
def test_pairs(case, device, measure, budget):
    (graph, edges, dense), method = case, Similarity(measure)
    pairs = np.random.default_rng(0).integers(0, VERTICES, (3000, 2))
    pairs[:500] = np.argwhere(edges)[::20][:500]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    scores, adjacent = run(lambda host: method.of_pairs(pairs, host), graph, device, budget)
    np.testing.assert_allclose(scores, dense[measure][*pairs.T], rtol=1e-12)
    np.testing.assert_array_equal(adjacent, edges[*pairs.T])
    np.testing.assert_array_equal(scores, run(lambda host: method.of_pairs(pairs, host), graph)[0])


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize(
    ("measure", "top", "exclude_adjacent"),
    [
        ("jaccard", 1, False),
        ("jaccard", 300, True),
        ("jaccard", None, False),
        ("adamic-adar", 7, True),
        ("adamic-adar", 900, False),
    ],
)
def test_the_best_matches(case, device, measure, top, exclude_adjacent, budget, monkeypatch):
    monkeypatch.setattr(slab_layout, "LEAST_WIDTH", 64)
    (graph, edges, dense), method = case, Similarity(measure)
    sources = np.union1d(np.arange(0, VERTICES, 13), edges.sum(axis=1).argsort()[-3:])

    def best(host):
        return method.best(sources, top, exclude_adjacent, host)

    counts, ranks, scores = found = run(best, graph, device, budget)
    for mine, on_cores in zip(found, run(best, graph), strict=True):
        np.testing.assert_array_equal(mine, on_cores)
    expected = dense[measure] * (1 - np.eye(VERTICES) - exclude_adjacent * edges)
    order = np.argsort(-expected[sources], kind="stable")[:, :top]
    highest = np.take_along_axis(expected[sources], order, 1)
    np.testing.assert_array_equal(counts, (highest > 0).sum(axis=1))
    np.testing.assert_allclose(scores, highest[highest > 0], rtol=1e-12)
    np.testing.assert_allclose(scores, expected[sources.repeat(counts), ranks], rtol=1e-12)
    if measure == "jaccard":  # the oracle's other sums tie only to rounding
        np.testing.assert_array_equal(ranks, order[highest > 0])
