"""Eigenvector and Katz centrality, against SciPy and NetworkX, and runs that diverge."""

import doctest
import pickle
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse import linalg
from support import column, random_matrix, table

import gimv

MATRIX = random_matrix(20_000, 100_000, weighted=True)
SMALL = random_matrix(300, 1500, weighted=True)


def leading(matrix):
    values, vectors = linalg.eigs(matrix.T.astype(float), 1, v0=np.ones(matrix.shape[0]))
    return abs(values[0]), abs(vectors[:, 0])


def solved(matrix, alpha, beta=1.0):
    system = sparse.eye_array(size := matrix.shape[0]) - alpha * matrix.T
    return linalg.gmres(system, np.ones(size) * beta, rtol=1e-13)[0]


@pytest.mark.extended
def test_every_team(team):
    graph, (value, vector) = gimv.read(MATRIX), leading(MATRIX)
    np.testing.assert_allclose(column(gimv.eigenvector(graph, tol=1e-9)), vector, atol=1e-9)
    scores = gimv.katz(graph, alpha=0.5 / value, normalized=False)
    np.testing.assert_allclose(column(scores), solved(MATRIX, 0.5 / value), atol=1e-6)
    assert min(scores.report.epochs[0].shares.values()) > 0
    with pytest.raises(gimv.ConvergenceError, match="katz diverged") as caught:
        gimv.katz(graph, alpha=5 / value)
    assert caught.value.result.report.iterations < 60


@pytest.mark.usefixtures("cpu")
class TestOnCores:
    @pytest.mark.parametrize("name", ["eigenvector", "katz"])
    def test_examples_in_docstrings(self, name):
        outcome = doctest.testmod(sys.modules[getattr(gimv, name).__module__])
        assert outcome.attempted > outcome.failed == 0

    def test_text_ids_are_scored_as_by_networkx(self):
        theirs = nx.les_miserables_graph()
        graph, names = gimv.read(theirs), sorted(theirs)
        for ours, expected in [
            (gimv.eigenvector(graph), nx.eigenvector_centrality_numpy(theirs, weight="weight")),
            (gimv.katz(graph, alpha=0.01), nx.katz_centrality_numpy(theirs, 0.01, weight="weight")),
        ]:
            assert ours.to_pandas()["vertex"].tolist() == names
            np.testing.assert_allclose(column(ours), [expected[v] for v in names], atol=1e-6)

    @pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
    def test_eigenvector_at_any_scale_of_the_weights(self, scale):
        found = gimv.eigenvector(SMALL * scale, tol=1e-9)
        np.testing.assert_allclose(column(found), leading(SMALL)[1], atol=1e-9)

    def test_eigenvector_of_a_bipartite_graph(self):
        edges = pd.DataFrame({"user": [1] * 400 + [2], "item": [*range(400), 0], "weight": 3.0})
        graph = gimv.read(edges, src="user", dst="item", bipartite=True, undirected=True)
        found = gimv.eigenvector(graph, max_iter=60)
        expected = abs(np.linalg.eigh(graph.to_scipy().toarray())[1][:, -1])
        np.testing.assert_allclose(found.to_numpy("eigenvector"), expected, atol=1e-6)

    def test_eigenvector_with_no_cycle(self):
        found = gimv.eigenvector(table((0, 1, 1), (1, 2, 3), (1, 3, 4), (0, 4, 9)))
        np.testing.assert_allclose(column(found), [0, 0, 0.6, 0.8, 0], atol=1e-5)
        empty = gimv.read(table((1, 2))[:0], vertices=range(4))
        assert column(gimv.eigenvector(empty)).tolist() == [0.5] * 4

    @pytest.mark.extended
    def test_betas_and_starts(self):
        graph, betas = gimv.read(SMALL), np.zeros(300)
        betas[[3, 5]] = 2, -1
        for beta in (betas, {3: 2, 5: -1}):
            cold = gimv.katz(graph, alpha=0.1, beta=beta, normalized=False)
            np.testing.assert_allclose(column(cold), solved(SMALL, 0.1, betas), atol=1e-6)
        assert gimv.katz(graph, beta=betas, nstart=cold).report.iterations == 1
        assert gimv.eigenvector(graph, nstart=gimv.eigenvector(graph)).report.iterations == 1

    @pytest.mark.parametrize("directed", [True, False])
    def test_katz_stops_early_only_if_alpha_is_too_large(self, directed):
        matrix = SMALL if directed else SMALL + SMALL.T
        graph, limit = gimv.read(matrix, directed=directed), 1 / leading(matrix)[0]
        assert gimv.katz(graph, alpha=0.99 * limit, max_iter=5000).report.converged
        for excess, most in [(1.05, 1000), (10, 30)]:
            with pytest.raises(gimv.ConvergenceError) as caught:
                gimv.katz(graph, alpha=excess * limit)
            message = str(pickle.loads(pickle.dumps(caught.value)))
            assert message.startswith("katz diverged")
            assert f"alpha={excess * limit:g} is too large" in message
            assert "max_iter" not in message
            assert caught.value.result.report.iterations < most

    def test_katz_lets_scores_grow_where_there_is_no_cycle(self):
        scores = gimv.katz(sparse.eye_array(60, k=1) * 2, alpha=5, normalized=False)
        np.testing.assert_allclose(column(scores), (10.0 ** np.arange(1, 61) - 1) / 9)

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda: gimv.katz("grid:2", alpha="a"), "^alpha must be a finite number"),
            (lambda: gimv.katz("grid:2", beta={1: np.inf}), "^beta must be finite, not inf"),
            (lambda: gimv.katz("grid:2", beta=[1, 2]), "beta needs a number for each of the 4"),
            (lambda: gimv.katz(table((1, 2, np.inf))), "finite weights; use unweighted=True"),
            (lambda: gimv.eigenvector(table((1, 2, -1))), "edge 1 -> 2 has weight -1"),
        ],
    )
    def test_refusals(self, call, message):
        with pytest.raises(gimv.InputError, match=message):
            call()


@pytest.mark.extended
def test_the_commands(python, public):
    def command(*words):
        return python("-m", "gimv", *words)

    done = command("katz", public / "real/soc-Slashdot0902.txt.gz")
    assert done.returncode == 1
    assert "--alpha 0.1 is too large" in done.stderr
    done = command("katz", "grid:2", "--alpha", 0.25, "--beta", 3, "--no-normalized", "-o", "-")
    assert [float(row[2:]) for row in done.stdout.split()[1:]] == pytest.approx([6] * 4)
    assert command("eigenvector", "grid:5", "-o", "old.csv").returncode == 0
    assert "after 1 iteration\n" in command("eigenvector", "grid:5", "--nstart", "old.csv").stdout
