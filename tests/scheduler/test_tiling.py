"""When sweeps go from rows to tiles, and the forecast that decides it."""

import math

import numpy as np
import pytest
from scipy import sparse
from support import column, distance, random_matrix, scipy_pagerank

import gimv
from gimv.scheduler.cluster.local_session import LocalSession
from gimv.scheduler.planning import tiling
from gimv.scheduler.planning.forecast import iterations_left
from gimv.tasks.worker.plan import Stopping

REPAYING = 20
TO_TOLERANCE = Stopping(1000, 1e-6)
MATRIX = random_matrix(20_000, 100_000, weighted=True)
PATH = sparse.eye_array(400, k=1, format="csr")  # its residual falls by alpha in each iteration


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def devices(request, monkeypatch):
    monkeypatch.setitem(tiling.REPAYING_ITERATIONS, request.param, REPAYING)
    monkeypatch.setitem(tiling.SMALL_ARCS, request.param, 0)
    with gimv.Cluster(devices=request.param):
        yield request.param


@pytest.fixture
def graph(devices):
    return gimv.read(PATH)


def is_tiled(graph):
    [placed] = graph._residences.values()
    return any(layout.startswith("tiled") for _, layout in placed.has_blocks)


def error(result, alpha=0.85):
    return distance(result, scipy_pagerank(PATH, result.report.iterations, alpha))


@pytest.mark.usefixtures("devices")
@pytest.mark.parametrize("matrix", [MATRIX, PATH], ids=["skewed", "path"])
def test_counted_iterations_add_up_over_calls(matrix):
    graph = gimv.read(matrix)
    for tiled in (False, False, True):
        assert distance(gimv.pagerank(graph, iterations=8), scipy_pagerank(matrix, 8)) < 2e-6
        assert is_tiled(graph) == tiled


@pytest.mark.parametrize(
    ("matrix", "repaying"), [(MATRIX, REPAYING // 2), (PATH, REPAYING)], ids=["skewed", "path"]
)
def test_a_long_run_changes_to_tiles_early(monkeypatch, devices, matrix, repaying):
    monkeypatch.setitem(tiling.REPAYING_ITERATIONS, devices, repaying)
    changing = gimv.pagerank(graph := gimv.read(matrix), tol=1e-12)
    assert is_tiled(graph)
    on_tiles, report = gimv.pagerank(graph, tol=1e-12), changing.report
    assert report.epochs[0].iterations < 2 * repaying < report.iterations
    if devices == "cpu":  # a GPU ends its batch of iterations first
        assert report.epochs[0].iterations == repaying // 2
    assert all(epoch.iterations for epoch in report.epochs)
    assert report.iterations == on_tiles.report.iterations
    assert distance(changing, column(on_tiles)) < 1e-13
    assert distance(changing, scipy_pagerank(matrix, report.iterations)) < 1e-13


def test_no_tiles_are_made_while_a_gpu_wakes(graph, monkeypatch):
    monkeypatch.setattr(LocalSession, "has_waking_gpu", True)
    assert error(gimv.pagerank(graph, tol=1e-12)) < 1e-13
    assert not is_tiled(graph)


def test_a_run_that_is_nearly_done_leaves_tiles_to_the_next(graph):
    for tiled in (False, True):
        result = gimv.pagerank(graph, alpha=0.5, tol=1e-10)
        assert result.report.iterations > REPAYING
        assert is_tiled(graph) == tiled
        assert error(result, 0.5) < 1e-13


@pytest.mark.parametrize("seed", range(5))
def test_a_geometric_fall_is_foreseen_from_any_sample_after_a_fast_start(seed):
    rng = np.random.default_rng(seed)
    rate, step, done = rng.uniform(0.8, 0.95), rng.integers(1, 4), rng.integers(12, 20)
    residuals = {each: 0.1 * rate**each + 1e-4**each for each in range(1, 40, step)}
    expected = math.log(1e-5, rate) - done
    assert iterations_left(done, residuals, TO_TOLERANCE, 7) == pytest.approx(expected)
    assert iterations_left(done, residuals, Stopping(done + 3, 1e-6), 7) == 3


@pytest.mark.parametrize(
    "residuals", [{}, {9: 0.1}, {1: 0.1, 9: 0.1}, {1: 0.1, 9: 0.2}, {1: math.inf, 9: math.nan}]
)
def test_a_residual_that_does_not_fall_foretells_nothing(residuals):
    assert iterations_left(9, residuals, TO_TOLERANCE, 7) == 7
    assert iterations_left(9, residuals, Stopping(30), 7) == 21
