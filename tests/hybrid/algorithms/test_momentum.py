"""PageRank's momentum: the same bound on the error, in fewer sweeps."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve
from support import beside, column, distance, random_matrix, scipy_pagerank

import gimv
from gimv._algorithms import momentum
from gimv._running import checkpoint
from gimv.scheduler.planning import balancer
from gimv.scheduler.running import epochs

pytestmark = pytest.mark.extended


def from_arcs(src, dst, vertices, weights=1.0):
    return sparse.csr_array((np.ones(len(src)) * weights, (src, dst)), (vertices, vertices))


def roads(side=40, isolated=100):
    """A lattice with a fifth of its edges missing, and random weights."""
    rng, cells = np.random.default_rng(0), np.arange(side * side).reshape(side, side)
    src, dst = np.r_[cells[:, 1:].flat, cells[1:].flat], np.r_[cells[:, :-1].flat, cells[:-1].flat]
    kept = rng.random(len(src)) < 0.8
    half = from_arcs(src[kept], dst[kept], side * side + isolated, 1 + rng.random(kept.sum()))
    return half + half.T


def cycles(count=300):
    """One-way triangles with tails. Their eigenvalues are as far from real as can be."""
    corners = np.arange(3 * count)
    src = np.r_[corners, 3 * count + np.arange(count)]
    return from_arcs(src, np.r_[corners // 3 * 3 + (corners + 1) % 3, corners[::3]], 4 * count)


def solved(matrix, alpha=0.85, restart_at=None):
    count, totals = matrix.shape[0], matrix.sum(axis=1)
    walk = sparse.diags_array(1 / np.where(totals, totals, 1)) @ matrix
    restart = np.ones(count) if restart_at is None else 1.0 * (np.arange(count) == restart_at)
    scores = spsolve(sparse.csc_array(sparse.eye_array(count) - alpha * walk.T), restart)
    return scores / scores.sum()


def without_momentum(graph, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(momentum, "LEAST_ARCS", 2**62)
        return gimv.pagerank(graph, **options)


def check(result, expected, alpha=0.85, tol=1e-6):
    assert distance(result, expected) < alpha / (1 - alpha) * tol
    assert column(result).min() >= 0
    assert abs(column(result).sum(dtype=float) - 1) < tol


@pytest.fixture(autouse=True)
def on_any_graph(monkeypatch):
    monkeypatch.setattr(momentum, "LEAST_ARCS", 1)


def test_it_halves_the_sweeps(cpu):
    graph = gimv.read(matrix := roads(), undirected=True, duplicates="min")
    check(result := gimv.pagerank(graph), solved(matrix))
    assert result.report.dtype == "float32"
    assert result.report.iterations < without_momentum(graph).report.iterations / 2
    assert distance(gimv.pagerank(graph, iterations=9), scipy_pagerank(matrix, 9)) < 2e-6


def test_every_team_keeps_its_momentum_between_epochs(team, short_epochs, monkeypatch):
    monkeypatch.setattr(balancer, "LONG_EPOCH_SECONDS", 0.0)
    monkeypatch.setattr(balancer, "SHORT_EPOCH_SECONDS", 0.0)
    check(result := gimv.pagerank(matrix := roads()), solved(matrix))
    assert len(result.report.epochs) > 1
    assert result.report.iterations < 35


@pytest.mark.usefixtures("cpu")
class TestOnCores:
    @pytest.mark.parametrize("restart_at", [None, 3])
    @pytest.mark.parametrize(
        "matrix", [roads(), cycles(), random_matrix(1000, 2500, weighted=True)]
    )
    def test_the_bound_holds_at_any_tolerance(self, matrix, restart_at):
        graph = gimv.read(matrix)
        for alpha in (0.5, 0.85, 0.98):
            expected = solved(matrix, alpha, restart_at)
            for tol in (0.3, 1e-2, 1e-4, 1e-8, 1e-12):
                options = {"alpha": alpha, "tol": tol, "dtype": "float64", "max_iter": 2000}
                check(gimv.pagerank(graph, restart_at=restart_at, **options), expected, alpha, tol)

    @pytest.mark.parametrize("alpha", [0.85, 0.95])
    def test_where_it_diverges_little_is_lost(self, alpha):
        result, plain = (run(cycles(), alpha=alpha) for run in (gimv.pagerank, without_momentum))
        check(result, solved(cycles(), alpha), alpha)
        assert result.report.iterations <= 1.1 * plain.report.iterations
        assert result.report.dtype == plain.report.dtype

    def test_a_huge_hubs_rounding_biases_nothing(self):
        leaves = np.arange(1, 10**6 + 1)
        result = gimv.pagerank(gimv.read(from_arcs(0 * leaves, leaves, 10**6 + 1), undirected=True))
        assert column(result)[0] == pytest.approx(0.459460, abs=4e-6)

    def test_a_warm_start_saves_sweeps(self):
        cold = gimv.pagerank(graph := gimv.read(matrix := roads()))
        warm = gimv.pagerank(graph, nstart=gimv.pagerank(graph, tol=1e-4))
        check(warm, solved(matrix))
        assert warm.report.iterations < cold.report.iterations

    @pytest.mark.parametrize("first", [gimv.pagerank, without_momentum])
    def test_it_resumes_either_kind_of_run(self, cpu, tmp_path, short_epochs, monkeypatch, first):
        execute, matrix = epochs.execute, roads()

        def until_saved(session, plan, arcs):
            if plan.cursor.iteration >= 10 and list(tmp_path.glob("*.npz")):
                raise KeyboardInterrupt
            return execute(session, plan, arcs)

        def offer(self, *arguments, offer=checkpoint.Checkpoint.offer):
            offer(self, *arguments)
            self._settle()

        with beside(cpu, checkpoint=tmp_path):
            with monkeypatch.context() as patch:
                patch.setattr(balancer, "LONG_EPOCH_SECONDS", 0.0)
                patch.setattr(checkpoint, "LEAST_SECONDS", 0.0)
                patch.setattr(checkpoint, "WORK_PER_SAVE", 0)
                patch.setattr(checkpoint.Checkpoint, "offer", offer)
                patch.setattr(epochs, "execute", until_saved)
                with pytest.raises(KeyboardInterrupt):
                    first(matrix)
            check(result := gimv.pagerank(matrix), solved(matrix))
        assert result.report.resumed_from == 10
