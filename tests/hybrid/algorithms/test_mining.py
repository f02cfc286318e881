"""The PEGASUS algorithms, HITS, triangles and communities through the public API."""

import functools
import json

import networkx as nx
import numpy as np
import pytest
from scipy.sparse.linalg import svds
from support import (
    REAL,
    as_matrix,
    column,
    distance,
    oracle_communities,
    oracle_triangles,
    random_matrix,
    start_team,
    table,
)

import gimv

MATRIX = random_matrix(3000, 20_000, weighted=True)
NETWORK = nx.from_scipy_sparse_array(MATRIX, create_using=nx.DiGraph)
HUB = int(np.diff(MATRIX.indptr).argmax())
GRAPHALYTICS = {
    "bfs": lambda graph, source: gimv.bfs(graph, source=source),
    "sssp": lambda graph, source: gimv.sssp(graph, source=source),
    "cdlp": gimv.communities,
    "lcc": gimv.triangles,
    "pr": lambda graph, damping, iterations: gimv.pagerank(
        graph, alpha=damping, iterations=iterations
    ),
    "wcc": gimv.components,
}


@functools.cache
def restarting_at(source):
    scores = nx.pagerank(NETWORK, personalization={source: 1}, tol=1e-15, max_iter=999)
    return np.array([scores[vertex] for vertex in range(3000)])


def check_all(graph):
    pushed = gimv.pagerank(graph, method="push", restart_at=HUB, tol=1e-4)
    assert distance(pushed, restarting_at(HUB)) <= pushed.report.residual < 1e-4
    np.testing.assert_array_equal(
        column(gimv.communities(graph, iterations=3)), oracle_communities(MATRIX, 3)
    )
    np.testing.assert_array_equal(column(gimv.triangles(graph)), oracle_triangles(MATRIX)[0])
    reached = nx.single_source_shortest_path_length(NETWORK, HUB)
    exact, sketched = gimv.radius(graph, exact=True), gimv.radius(graph)
    assert column(sketched)[HUB] <= column(exact)[HUB] == max(reached.values())
    assert sketched.neighbourhood[-1] == pytest.approx(
        exact.neighbourhood[-1], rel=3 * sketched.error
    )
    return pushed.report


@pytest.mark.parametrize(
    "team",
    ["cpu1", "cpu2", *(pytest.param(each, marks=pytest.mark.gpu) for each in ("gpu1", "both2"))],
    indirect=True,
)
@pytest.mark.usefixtures("team")
class TestEveryDevice:
    def test_graphalytics(self, public):
        folder = public / "graphalytics"
        cases = json.loads((folder / "parameters.json").read_text())
        assert len(cases) == 24
        for case in cases:
            name, algorithm = case["input"][-1], case["algorithm"]
            format = None if name.endswith(".e") else "adjlist"
            graph = gimv.read(folder / name, format=format, directed=case["directed"])
            frame = GRAPHALYTICS[algorithm](graph, **case["parameters"]).to_pandas()
            ids, expected = np.loadtxt(folder / case["expected"]).T
            missing = 2.0**63 if algorithm == "bfs" else np.inf
            found = frame.iloc[:, 1 + (algorithm == "lcc")].to_numpy(float, na_value=missing)
            assert frame["vertex"].tolist() == ids.tolist()
            if algorithm == "wcc":
                found, expected = (each == each[:, None] for each in (found, expected))
            exact = algorithm in ("bfs", "cdlp", "wcc")
            np.testing.assert_allclose(
                found, expected, rtol=0 if exact else 1e-4, err_msg=str(case)
            )

    def test_a_skewed_graph(self):
        assert min(check_all(gimv.read(MATRIX)).epochs[0].shares.values()) > 0

    def test_hits(self):
        hub, _, authority = (np.abs(each.ravel()) for each in svds(MATRIX, k=1, rng=0))
        found = gimv.hits(MATRIX, tol=1e-10).to_pandas()
        np.testing.assert_allclose(found["hub"], hub / hub.sum(), atol=1e-9)
        np.testing.assert_allclose(found["authority"], authority / authority.sum(), atol=1e-9)

    @pytest.mark.extended
    def test_many_walks(self):
        found = gimv.rwr(MATRIX, source=range(17), top=None).to_pandas()
        best = gimv.rwr(MATRIX, source=range(16), top=3).to_pandas()
        np.testing.assert_allclose(
            best["score"], found.groupby("source").head(3)["score"][: len(best)], atol=1e-6
        )
        assert found["source"].unique().tolist() == list(range(17))
        for source in (0, 5, 15, 16):
            rows, scores = found[found["source"] == source], np.zeros(3000)
            scores[rows["vertex"]] = rows["score"]
            assert rows["score"].is_monotonic_decreasing
            assert np.abs(scores - restarting_at(source)).sum() < 1e-5


@pytest.mark.gpu
def test_past_gpu_memory():
    graph = gimv.read(random_matrix(3000, 2_000_000, weighted=True))
    with start_team(1, 0):
        runs = [
            gimv.triangles,
            gimv.communities,
            gimv.radius,
            functools.partial(gimv.pagerank, method="push"),
        ]
        expected = [column(run(graph)) for run in runs]
    with start_team(0, 1, gpu_memory="4MB"):
        for run, values in zip(runs, expected, strict=True):
            result = run(graph)
            np.testing.assert_allclose(column(result), values, rtol=1e-9)
            assert any(epoch.streamed_bytes for epoch in result.report.epochs)


@pytest.mark.parametrize("name", [name for name in REAL if not name.startswith("cnr")])
def test_public_triangles(name, real):
    graph, expected = real(name)
    found = gimv.triangles(
        gimv.read(as_matrix(graph), undirected=True, unweighted=True)
    ).to_pandas()
    for key, error in (("undirected_simple", 1e-12), ("snap_published", 5e-5)):
        if key in expected:
            assert found["triangles"].sum() == 3 * expected[key]["triangles"]
            assert found["clustering"].mean() == pytest.approx(
                expected[key]["average_clustering"], abs=error
            )


@pytest.mark.parametrize(
    "name",
    [
        "wiki-Vote.txt.gz",
        "ca-GrQc.txt",
        "email-Eu-core.txt.gz",
        "facebook_combined.txt.gz",
        "soc-sign-bitcoinotc.csv.gz",
    ],
)
def test_public_diameters(name, real):
    graph, expected = real(name)
    graph = gimv.read(as_matrix(graph), undirected=True, unweighted=True)
    exact, sketched = gimv.radius(graph, exact=True), gimv.radius(graph)
    assert exact.diameter == expected["undirected_simple"]["exact_diameter"]
    if published := expected.get("snap_published"):  # which is from a sample
        assert exact.effective_diameter == pytest.approx(
            published["effective_diameter_90"], abs=0.1
        )
    assert exact.diameter - 3 <= sketched.diameter <= exact.diameter
    assert sketched.effective_diameter == pytest.approx(exact.effective_diameter, rel=0.05)
    assert ("estimates" in repr(sketched), "estimates" in repr(exact)) == (True, False)


def test_degrees():
    edges = table((1, 2), (2, 1), (2, 2), (2, 3))
    found = gimv.degrees(gimv.read(edges, vertices=[9]))
    assert found.to_pandas().to_numpy().tolist() == [
        [1, 1, 1, 2],
        [2, 2, 3, 5],
        [3, 1, 0, 1],
        [9, 0, 0, 0],
    ]
    assert found.top(1)["vertex"].tolist() == [2]
    assert gimv.degrees(gimv.read(edges, undirected=True)).to_pandas()["degree"].tolist() == [
        1,
        4,
        1,
    ]
    spread = gimv.degrees(edges, distribution=True).to_pandas().set_index("degree")
    assert spread.loc[[1, 5]].to_numpy().tolist() == [[2, 1, 1], [0, 0, 1]]


def test_hits_when_two_parts_tie_or_there_are_no_edges():
    tied = gimv.hits(table((0, 1), (0, 2), (3, 5), (4, 5))).to_pandas()
    assert tied["hub"].tolist() == pytest.approx([1 / 3, 0, 0, 1 / 3, 1 / 3, 0])
    empty = gimv.read(table((1, 2))[:0], vertices=[1, 2])
    for run in (gimv.hits, gimv.triangles, gimv.radius, gimv.degrees):
        assert column(run(empty)).tolist() == [0, 0]
    assert column(gimv.communities(empty)).tolist() == [1, 2]
    assert column(gimv.pagerank(empty, method="push")).tolist() == [0.5, 0.5]


def test_push_refusals():
    with pytest.raises(gimv.ConvergenceError):
        gimv.pagerank("grid:3", method="push", max_iter=2)
    with pytest.raises(gimv.InputError, match="takes no iterations"):
        gimv.pagerank("grid:3", method="push", iterations=2)


def test_pegasus_files(public, tmp_path):
    folder, path = public / "formats/pegasus", tmp_path / "out"
    graph = gimv.read(folder / "catepillar_star.edge", undirected=True)
    gimv.components(graph).write(path, output_format="pegasus")
    assert path.read_text() == (folder / "components.out").read_text()
    gimv.pagerank(graph, iterations=23, dtype="float64").write(path, output_format="pegasus")
    ours, theirs = (
        np.loadtxt(each.read_text().replace("\tv", " ").splitlines())
        for each in (path, folder / "pagerank.out")
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-7)  # its 0.85 is a float32
    gimv.radius("grid:2", exact=True).write(path, output_format="pegasus")
    assert path.read_text().splitlines()[0] == "0\tbsf2:1.60"
