"""Traversals on each device without a cluster, against SciPy. This is a file to sanitize."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csgraph
from support import (
    as_matrix,
    awkward_shapes,
    check_paths,
    from_arcs,
    gpu_device,
    random_matrix,
    run_alone,
    scipy_strong_labels,
)

import gimv
from gimv.tasks.algorithms import sssp, strong_components
from gimv.tasks.algorithms.bfs import Bfs
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.operators import search

METHODS = [{}, {"legacy": True}, *({"balance": each} for each in ("local", "even", "strided"))]


@pytest.fixture(autouse=True)
def no_graph_is_tiny(monkeypatch):
    """So that small graphs push and pull too."""
    monkeypatch.setattr("gimv.tasks.operators.search.TINY_LOAD", 0)


def check_bfs(graph, sources, device, streamed=0.0, **options):
    found, answer, job = run_alone(Bfs(np.unique(sources), **options), graph, device, streamed)
    values, done = (
        np.column_stack([found["parent"], found["depth"]]),
        (answer.steps, answer.traversed_edges),
    )
    parents, depths = np.where(values == NO_VERTEX, [-1, np.inf], values).T
    matrix, limit = as_matrix(graph), options.get("limit", np.inf)
    check_paths(matrix, sources, depths, parents.astype(int), weighted=False, limit=limit)
    arcs = np.diff(matrix.indptr)[depths < limit].sum()
    assert done == (depths[depths < np.inf].max() + 1, arcs if graph.directed else -(-arcs // 2))
    return job


def check_sssp(graph, sources, device, streamed=0.0):
    dtype = "int64" if graph._manifest.weight_dtype == "int64" else "float64"
    found = run_alone(sssp.Sssp(np.unique(sources), dtype), graph, device, streamed)[0]
    distances, parents = found["distance"].copy(), found["parent"].astype(np.int32)
    check_paths(
        as_matrix(graph),
        sources,
        np.where(distances.view(np.int64) == sssp.UNREACHED, np.inf, distances),
        parents,
        weighted=True,
    )


def check_scc(graph, device, streamed=0.0, **options):
    found, answer, _ = run_alone(
        strong_components.StrongComponents(**options), graph, device, streamed
    )
    np.testing.assert_array_equal(found["component"], scipy_strong_labels(as_matrix(graph)))
    return answer.steps


@pytest.fixture(autouse=True)
def in_parallel(monkeypatch):
    """A CPU would otherwise colour nothing in graphs this small."""
    monkeypatch.setattr(strong_components, "SERIAL_LOAD", 0)


@pytest.fixture(scope="module")
def skewed():
    matrix = random_matrix(60_000, 400_000, weighted=True)
    return gimv.read(matrix), int(np.diff(matrix.indptr).argmax())


@pytest.mark.parametrize("streamed", [0, 0.5, 1])
def test_a_skewed_graph(skewed, device, streamed):
    if streamed and device.kind == "cpu":
        pytest.skip("a CPU has all its rows")
    graph, hub = skewed
    for method in METHODS:
        check_bfs(graph, [hub, 5], device, streamed, **method)
    check_sssp(graph, [hub], device, streamed)
    check_scc(graph, device, streamed, overlap=True)
    check_scc(graph, device, streamed, overlap=False)


@pytest.mark.gpu
def test_only_the_active_rows_cross_the_link(skewed):
    graph, _ = skewed
    job = check_bfs(graph, [0], gpu_device(), 1, limit=1, balance="local")
    assert job.holding.moved_bytes == 4 * as_matrix(graph).indptr[1] + 20


def test_thin_and_thick_phases_take_turns(device):
    """A tail, a head and another tail, with weights that are often 0."""
    head, rng = random_matrix(3000, 60_000).tocoo(), np.random.default_rng(0)
    src, dst = np.r_[head.row + 700, 0:700, 3699:4400], np.r_[head.col + 700, 1:701, 3700:4401]
    graph = gimv.read(
        from_arcs(src, dst, rng.integers(0, 3, len(src))), undirected=True, duplicates="min"
    )
    check_bfs(graph, [0], device)
    check_bfs(graph, [0], device, limit=300)
    check_sssp(graph, [0], device)
    check_bfs(gimv.read("grid:300"), [0, 40_000], device)


@pytest.mark.parametrize("shape", awkward_shapes(9))
def test_long_chains_take_few_steps(device, shape):
    assert check_scc(gimv.read(awkward_shapes(20_000)[shape]), device) < 200


@settings(max_examples=80)
@given(
    edges=st.lists(
        st.tuples(st.integers(0, 70), st.integers(0, 70), st.integers(0, 4)),
        min_size=1,
        max_size=200,
    ),
    fold=st.sampled_from([5, 33, 99]),
    dtype=st.sampled_from(["int64", "float32", "float64"]),
    directed=st.booleans(),
    sources=st.lists(st.integers(0, 99), min_size=1, max_size=3),
    method=st.sampled_from(METHODS),
    limit=st.sampled_from([{}, {"limit": 0}, {"limit": 2}]),
    streamed=st.sampled_from([0, 0.5]),
    eager=st.booleans(),
)
def test_any_graph(device, edges, fold, dtype, directed, sources, method, limit, streamed, eager):
    src, dst, weights = np.array(edges).T
    weights = (weights if dtype == "int64" else weights / 7).astype(dtype)
    graph = gimv.read(
        from_arcs(src % fold, dst % fold, weights), directed=directed, duplicates="min"
    )
    sources = [each % graph.vertices for each in sources]
    with pytest.MonkeyPatch.context() as patch:
        if eager:  # to pull, to leave Dijkstra's method, and to give up colouring
            patch.setattr(search, "HOST_LOAD", 0)
            patch.setattr(search, "ONE_CORE_LOAD", 0)
            patch.setattr(search, "DEVICE_LOAD", 0)
            patch.setattr(sssp, "MOST_IN_HEAP", 0)
            patch.setattr(sssp, "FIRST_PATIENCE", 2)
            patch.setattr(strong_components, "COLOURING_SWEEPS", 3)
        check_bfs(graph, sources, device, streamed, **method, **limit)
        check_sssp(graph, sources, device, streamed)
        if directed:
            check_scc(graph, device, streamed)


def test_a_hub_that_keeps_getting_nearer_is_not_expanded_every_time(monkeypatch):
    device = CpuDevice()  # the rule is the same on a GPU, where a sanitizer would take minutes
    monkeypatch.setattr(device.operators, "advance", relax := Mock(wraps=device.operators.advance))
    steps, hub = np.arange(20_000), 20_001
    src, dst = (
        np.r_[steps, steps, steps * 0 + hub],
        np.r_[steps + 1, steps * 0 + hub, hub + 1 + steps],
    )
    weights = np.r_[steps * 0 + 1, 2 * (len(steps) - steps), steps * 0 + 10**6]
    check_sssp(gimv.read(from_arcs(src, dst, weights)), [0], device)
    assert sum(call.args[2].arcs for call in relax.mock_calls) < 100 * len(src)


@pytest.mark.parametrize("streamed", [0.0, 0.6])
@pytest.mark.parametrize("shape", ["map", "skewed"])
def test_a_search_stops_once_it_has_its_answer(device, shape, streamed):
    matrix = random_matrix(3000, 12_000, weighted=True)
    if shape == "map":
        matrix = as_matrix(gimv.read("grid:150"))
        matrix.data = np.random.default_rng(0).integers(0, 9, matrix.nnz)
    graph, source = gimv.read(matrix), np.array([np.diff(matrix.indptr).argmax()])
    for weighted in (False, True):
        expected = csgraph.dijkstra(matrix, indices=source[0], unweighted=not weighted)
        order, reached = expected.argsort(), np.count_nonzero(expected < np.inf)
        targets, dtype = np.sort(order[[1, reached // 20]]), matrix.dtype.name
        reach = expected[targets].max()
        searches = [Bfs(source, targets=targets)]
        if weighted:
            cutoff = int(np.array(reach, dtype).view(np.int64))
            searches = [sssp.Sssp(source, dtype, targets), sssp.Sssp(source, dtype, cutoff=cutoff)]
        for algorithm in searches:
            found, answer, _ = run_alone(algorithm, graph, device, streamed)
            distances = found["distance" if weighted else "depth"]
            is_near = distances <= reach
            parents = np.where(is_near, found["parent"].astype(np.int32), -1)
            near = np.where(is_near, distances, np.inf)
            check_paths(matrix, source, near, parents, weighted=weighted, limit=reach)
            assert answer.traversed_edges < graph.edges / 2
            if shape == "map" or not weighted:  # else the first bound takes in most of it
                assert np.count_nonzero(distances == expected) < 0.6 * reached
