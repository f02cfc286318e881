"""BFS, shortest paths and strong components through the public API, on every make-up of cluster."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    REAL,
    awkward_shapes,
    check_search,
    column,
    from_arcs,
    random_matrix,
    scipy_strong_labels,
    start_team,
    table,
)

import gimv
from gimv.tasks.algorithms.bfs import Bfs

METHODS = [{}, {"method": "legacy"}, *({"balance": each} for each in ("local", "even", "strided"))]
MATRIX = random_matrix(100_000, 600_000, weighted=True)
HUB = int(np.diff(MATRIX.indptr).argmax())


def rows(result):
    return [tuple(row.values()) for row in result.to_arrow().to_pylist()]


def check_all(graph):
    reports = []
    for method in METHODS:
        result = gimv.bfs(graph, source=[HUB, 7], **method)
        check_search(MATRIX, [HUB, 7], result, weighted=False)
        reports.append(result.report)
    check_search(MATRIX, [HUB], gimv.sssp(graph, source=HUB), weighted=True)
    labels = gimv.components(graph, strong=True)
    np.testing.assert_array_equal(column(labels), scipy_strong_labels(MATRIX))
    return reports


@pytest.mark.usefixtures("team")
class TestEveryTeam:
    def test_a_skewed_graph(self):
        for report in check_all(gimv.read(MATRIX)):
            assert min(report.epochs[0].shares.values()) > 0
            assert report.teps == report.traversed_edges / report.seconds.kernel

    def test_merged_components(self):
        edges = [(0, 1), (1, 0), (2, 0), (3, 1), *((v, v) for v in range(5))]
        assert column(gimv.components(table(*edges), strong=True)).tolist() == [0, 0, 2, 3, 4]

    def test_a_long_path_takes_a_handful_of_tasks(self, team, monkeypatch):
        graph = gimv.read(from_arcs(range(9999), range(1, 10_000), np.full(9999, 2)))
        tasks, submit = [], team._session.submit
        monkeypatch.setattr(team._session, "submit", lambda *a: (tasks.append(a), submit(*a))[1])
        found = gimv.bfs(graph, source=0)
        assert (rows(found)[-1], found.report.levels) == ((9999, 9999, 9998), 10_000)
        assert 0 < sum(name != "gimv-meet" for name, *_ in tasks) <= 4 * len(found.report.workers)
        assert rows(gimv.sssp(graph, source=0))[-1] == (9999, 19_998, 9998)

    def test_long_chains(self):
        for matrix in awkward_shapes(100_000).values():
            found = gimv.components(matrix, strong=True)
            np.testing.assert_array_equal(column(found), scipy_strong_labels(matrix))

    @settings(max_examples=4)
    @given(
        seed=st.integers(1, 999),
        arcs=st.integers(1, 900),
        directed=st.booleans(),
        method=st.sampled_from(METHODS),
    )
    def test_any_graph(self, seed, arcs, directed, method):
        rng = np.random.default_rng(seed)
        src, dst = rng.integers(0, 300, (2, arcs))
        weights = rng.integers(0, 3, arcs)
        if not directed:
            src, dst, weights = np.r_[src, dst], np.r_[dst, src], np.r_[weights, weights]
        matrix = from_arcs(src, dst, weights)
        graph, sources = gimv.read(matrix, directed=directed), [int(src[0])]
        found = gimv.bfs(graph, source=sources, depth_limit=4, **method)
        check_search(matrix, sources, found, weighted=False, limit=4)
        check_search(matrix, sources, gimv.sssp(graph, source=sources), weighted=True)
        labels = column(gimv.components(graph, strong=True))
        np.testing.assert_array_equal(labels, scipy_strong_labels(matrix))


@pytest.mark.gpu
@pytest.mark.parametrize(("cpus", "share"), [(0, None), (1, None), (1, 0.3)])
def test_past_gpu_memory(cpus, share):
    graph = gimv.read(MATRIX)
    budget = Bfs(None, legacy=True).needs(graph._manifest).vector_bytes + 4_600_000  # for SSSP too
    with start_team(cpus, 1, share, gpu_memory=budget):
        reports = check_all(graph)
    assert max(worker.gpu_bytes for report in reports for worker in report.workers) <= budget
    if not cpus:
        frontier, legacy, pushing = (report.epochs[0].streamed_bytes for report in reports[:3])
        assert frontier < pushing < legacy, "a balance that is asked for makes every level push"


@pytest.mark.extended
def test_hosts_that_share_no_memory(client, hire):
    hire(a="one", b="two")
    with gimv.Cluster(client, cpu_share=1):
        assert all(len(report.workers) == 2 for report in check_all(gimv.read(MATRIX)))


@pytest.mark.extended
@pytest.mark.parametrize("name", REAL)
def test_public_graphs(name, real):
    graph, expected = real(name)
    for key in expected.keys() & {"bfs", "bfs_from_max_out_degree", "sssp"}:
        source, *facts = expected[key].values()
        search = gimv.sssp if key == "sssp" else gimv.bfs
        distances = search(graph, source=source).to_pandas()["distance"].dropna()
        assert [len(distances), distances.max(), distances.sum()] == pytest.approx(facts, rel=1e-12)
    sizes = gimv.components(graph, strong=True).top(graph.vertices)["size"]
    assert (len(sizes), sizes[0]) == (expected["scc"]["count"], expected["scc"]["largest"])


def test_ids_and_gaps_come_back_whole(tmp_path):
    found = gimv.bfs(table((2**62 + 1, 2), (3, 2)), source=2**62 + 1)
    assert rows(found) == [(2, 1, 2**62 + 1), (3, None, None), (2**62 + 1, 0, None)]
    assert found.to_pandas()["predecessor"].tolist() == [2**62 + 1, pd.NA, pd.NA]
    assert found.top(1)["vertex"].tolist() == [2]
    named = gimv.sssp(table(("=a", "b", 0.5), ("c", "b", 1)), source="=a")
    with pytest.warns(UserWarning, match="raw_ids=True"):
        named.write(tmp_path / "a.csv")
    assert (
        tmp_path / "a.csv"
    ).read_text() == "vertex,distance,predecessor\n'=a,0,\nb,0.5,'=a\nc,,\n"


def test_a_depth_limit_and_a_lone_source():
    path = gimv.read(from_arcs(range(999_999), range(1, 1_000_000)))
    found = gimv.bfs(path, source=0, depth_limit=1)
    assert (found.to_pandas()["distance"].count(), found.report.traversed_edges) == (2, 1)
    lone = gimv.read(table((1, 2, 3))[:0], vertices=[5, 6])
    for search in (gimv.bfs, gimv.sssp):
        assert rows(search(lone, source=6)) == [(5, None, None), (6, 0, None)]
    assert column(gimv.components(lone, strong=True)).tolist() == [5, 6]


def test_integer_distances_are_exact_or_refused():
    edges = (1, 2, 2**62), (2, 3, 1)
    assert column(gimv.sssp(table(*edges), source=1)).tolist() == [0, 2**62, 2**62 + 1]
    assert column(gimv.sssp(table(*edges), source=1, unweighted=True)).tolist() == [0, 1, 2]
    with pytest.raises(gimv.InputError, match="the distance to 4 is too large for int64"):
        gimv.sssp(table(*edges, (3, 4, 2**62)), source=1)
    with pytest.raises(gimv.InputError, match="the distance to 3 is too large for float64"):
        gimv.sssp(table((1, 2, 1e308), (2, 3, 1e308)), source=1)


@pytest.mark.parametrize(
    ("search", "options", "message"),
    [
        ("bfs", {"source": 0}, "source names the vertex 0, which is not in the graph"),
        ("bfs", {}, "needs a source"),
        ("bfs", {"source": []}, "at least one vertex"),
        ("bfs", {"source": 1, "depth_limit": -1}, "depth_limit must be"),
        ("bfs", {"source": 1, "balance": "fair"}, "balance must be local, even or strided"),
        ("bfs", {"source": 1, "balance": "even", "method": "legacy"}, "no balance"),
        ("sssp", {"source": 1}, "the edge 1 -> 2 has weight -1"),
    ],
)
def test_refusals(search, options, message):
    with pytest.raises(gimv.InputError, match=message):
        getattr(gimv, search)(table((1, 2, -1)), **options)
