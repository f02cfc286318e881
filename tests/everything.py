"""Every family of algorithms, checked against an oracle. Tests run it on awkward clusters."""

import numpy as np
import support
from support import column

import gimv


def check_everything(graph, matrix):
    for dtype in ("float32", "float64"):
        ranks = gimv.pagerank(graph, iterations=5, dtype=dtype)
        assert support.distance(ranks, support.scipy_pagerank(matrix, 5)) < 2e-6
    np.testing.assert_array_equal(column(gimv.components(graph)), support.scipy_labels(matrix))
    strong = gimv.components(graph, strong=True)
    np.testing.assert_array_equal(column(strong), support.scipy_strong_labels(matrix))
    source = int(matrix.sum(axis=1).argmax())
    support.check_search(matrix, [source], gimv.bfs(graph, source=source), weighted=False)
    np.testing.assert_array_equal(
        column(gimv.triangles(graph)), support.oracle_triangles(matrix)[0]
    )
    labels = gimv.communities(graph, iterations=2)
    np.testing.assert_array_equal(column(labels), support.oracle_communities(matrix, 2))
    assert len(gimv.radius(graph)) == graph.vertices
    walks = gimv.rwr(graph, source=range(16), top=1, alpha=0.3, tol=1e-2).to_pandas()
    assert walks["vertex"].tolist() == list(range(16))  # a walk that mostly restarts stays home
    return ranks.report


def ring_with_chords(vertices):
    """Every vertex has an edge, so ids are ranks, and no degree is high."""
    steps = np.arange(vertices)
    src = np.r_[steps, steps[::3], steps]
    chords = np.random.default_rng(0).permutation(vertices)
    return support.from_arcs(src, np.r_[steps + 1, steps[::3] + 2, chords] % vertices)
