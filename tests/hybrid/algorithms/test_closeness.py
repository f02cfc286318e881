"""Closeness, against NetworkX and SciPy."""

import random

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csgraph
from support import as_networkx, column, random_matrix, run_on_workers, table

import gimv

MATRIX = random_matrix(5000, 30_000, weighted=True)


def estimate(k, *, weighted, harmonic):
    sources = random.Random(0).sample(range(5000), k)
    distances = csgraph.dijkstra(MATRIX, indices=sources, unweighted=not weighted)
    distances[np.arange(k), sources] = np.inf
    counted = k - np.isin(np.arange(5000), sources)
    if harmonic:
        return (1 / distances).sum(axis=0) * 4999 / counted
    total, reached = (
        distances.sum(axis=0, where=distances < np.inf),
        (distances < np.inf).sum(axis=0),
    )
    return reached**2 / counted / np.where(total, total, 1)


def test_every_team(team):
    graph = gimv.read(MATRIX)
    code = "from gimv.tasks.operators import search; search.HOST_LOAD = {}"
    run_on_workers(team, exec, code.format(500))
    try:
        for k, weighted, harmonic in ((1500, False, False), (100, False, True), (3, True, True)):
            found = gimv.closeness(graph, k=k, unweighted=not weighted, harmonic=harmonic)
            expected = estimate(k, weighted=weighted, harmonic=harmonic)
            np.testing.assert_allclose(column(found), expected, rtol=1e-9)
    finally:
        run_on_workers(team, exec, code.format(1 << 15))


@pytest.mark.usefixtures("cpu")
class TestOnCores:
    @settings(max_examples=25)
    @given(
        st.lists(st.tuples(*[st.integers(0, 29)] * 2, st.integers(0, 3)), min_size=1, max_size=99),
        st.booleans(),
        st.sampled_from([None, "weight"]),
    )
    def test_any_small_graph(self, edges, directed, weight):
        graph = gimv.read(table(*edges), directed=directed, duplicates="min", vertices=range(30))
        for harmonic, oracle in ((False, nx.closeness_centrality), (True, nx.harmonic_centrality)):
            expected = oracle(as_networkx(graph), distance=weight)
            found = gimv.closeness(graph, harmonic=harmonic, unweighted=weight is None)
            np.testing.assert_allclose(column(found), [expected[v] for v in range(30)], rtol=1e-12)

    @pytest.mark.usefixtures("short_epochs")
    def test_it_goes_on_after_each_pause(self):
        found = gimv.closeness(MATRIX, k=1500, unweighted=True)
        assert len(found.report.epochs) > 3
        np.testing.assert_allclose(column(found), estimate(1500, weighted=False, harmonic=False))

    def test_what_is_refused(self):
        for weight, message in ((-1, "has weight -1"), (2**62, "too large to add up")):
            with pytest.raises(gimv.InputError, match=message):
                gimv.closeness(table((1, 2, weight), (2, 3, 1)))


def test_the_command(python):
    done = python("-m", "gimv", "closeness", "-", "--harmonic", "-o", "-", input="a b\nb c\n")
    assert done.stdout == "vertex,closeness\na,0\nb,1\nc,1.5\n"
