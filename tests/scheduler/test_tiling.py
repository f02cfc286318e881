"""When sweeps go from rows to tiles, and the forecast that decides it."""

import math

import numpy as np
import pytest
from scipy import sparse

import gimv
from gimv.scheduler.cluster.local_session import LocalSession
from gimv.scheduler.planning import tiling
from gimv.scheduler.planning.forecast import iterations_left
from gimv.tasks.worker.plan import Stopping

REPAYING = 20
TO_TOLERANCE = Stopping(1000, 1e-6)
PATH = sparse.eye_array(400, k=1, format="csr")  # its residual falls by alpha in each iteration


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def graph(request, monkeypatch):
    monkeypatch.setitem(tiling.REPAYING_ITERATIONS, request.param, REPAYING)
    monkeypatch.setitem(tiling.SMALL_ARCS, request.param, 0)
    with gimv.Cluster(devices=request.param):
        yield gimv.read(PATH)


def is_tiled(graph):
    [placed] = graph._residences.values()
    return any(layout.startswith("tiled") for _, layout in placed.has_blocks)


def error(result, alpha=0.85):
    """From the power iteration in SciPy."""
    scores = np.full(count := PATH.shape[0], 1 / count)
    for _ in range(result.report.iterations):
        scores = alpha * (PATH.T @ scores) + (1 - alpha + alpha * scores[-1]) / count
    return abs(result.to_numpy("pagerank") - scores).sum()


def test_counted_iterations_add_up_over_calls(graph):
    for tiled in (False, False, True):
        assert error(gimv.pagerank(graph, iterations=8)) < 2e-6
        assert is_tiled(graph) == tiled


def test_a_long_run_changes_to_tiles_early(graph):
    result = gimv.pagerank(graph, tol=1e-12)
    assert is_tiled(graph)
    assert result.report.epochs[0].iterations < 2 * REPAYING < result.report.iterations
    assert all(epoch.iterations for epoch in result.report.epochs)
    assert error(result) < 1e-13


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
