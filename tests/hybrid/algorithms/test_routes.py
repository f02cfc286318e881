"""Searches that end early, and paths between pairs, against SciPy."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import csgraph
from support import as_matrix, check_search, from_arcs, random_matrix, table

import gimv
from gimv._algorithms import paths
from gimv.tasks.algorithms import routes
from gimv.tasks.operators.host import Host

pytestmark = pytest.mark.usefixtures("cpu")
ROADS = table(("a", "b", 4), ("a", "c", 9), ("b", "c", 2), ("=d", "a", 1))
EDGES = st.lists(st.tuples(*[st.integers(0, 19)] * 2, st.integers(0, 4)), min_size=1, max_size=50)


def small(edges, directed, dtype):
    frame = table(*edges).astype({"weight": dtype})
    return gimv.read(frame, directed=directed, duplicates="min", vertices=range(20))


def check_routes(graph, pairs, *, unweighted=False):
    matrix, result = (
        as_matrix(graph).astype(float),
        gimv.shortest_paths(graph, pairs, unweighted=unweighted),
    )
    sources, which = np.unique(np.array(pairs)[:, 0], return_inverse=True)
    everything = csgraph.dijkstra(matrix, indices=sources, unweighted=unweighted)
    weights = dict(matrix.todok().items())
    for row, pair, source in zip(result.to_arrow().to_pylist(), pairs, which, strict=True):
        assert (row["source"], row["target"]) == tuple(pair)
        if (expected := everything[source, pair[1]]) == np.inf:
            assert row["distance"] is row["path"] is None
            continue
        path = row["path"]
        assert (path[0], path[-1], len(set(path))) == (*pair, len(path))
        steps = [weights[step] for step in pairwise(path)]
        assert (len(steps) if unweighted else sum(steps)) == pytest.approx(expected, rel=1e-12)
        assert row["distance"] == pytest.approx(expected, rel=1e-12)
    return result


@settings(max_examples=60)
@given(EDGES, st.booleans(), st.sampled_from(["int64", "float32", "float64"]), st.data())
def test_any_small_graph(edges, directed, dtype, data):
    graph, vertex, unweighted = (
        small(edges, directed, dtype),
        st.integers(0, 19),
        data.draw(st.booleans()),
    )
    check_routes(
        graph,
        data.draw(st.lists(st.tuples(vertex, vertex), min_size=1, max_size=60)),
        unweighted=unweighted,
    )
    sources, targets = (
        data.draw(st.lists(vertex, min_size=1, max_size=3, unique=True)) for _ in range(2)
    )
    cutoff, matrix = data.draw(st.sampled_from([np.inf, 0, 1.5, 4])), as_matrix(graph).astype(float)
    everything = csgraph.dijkstra(matrix, indices=sources, unweighted=unweighted, min_only=True)
    with pytest.MonkeyPatch.context() as patch:
        if data.draw(st.booleans()):
            patch.setattr(paths, "search_near", lambda *_: None)  # as when it has gone far
        for target, limit in ((None, cutoff), (targets, min(cutoff, everything[targets].max()))):
            found = gimv.sssp(
                graph, source=sources, target=target, cutoff=cutoff, unweighted=unweighted
            )
            check_search(matrix, sources, found, weighted=not unweighted, limit=limit)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weights", ["none", "whole", "fractions"])
def test_landmarks_on_a_map_with_islands_and_one_way_streets(directed, weights):
    rng, grid = np.random.default_rng(1), as_matrix(gimv.read("grid:70")).tocoo()
    kept = rng.random(grid.nnz) < (0.75 if directed else 0.45)
    lengths = {"fractions": 10 ** rng.uniform(-3, 1, kept.sum())}.get(
        weights, rng.integers(0, 9, kept.sum())
    )
    matrix = sparse.csr_array((lengths, (grid.row[kept], grid.col[kept])), grid.shape)
    graph = gimv.read(matrix, directed=directed, duplicates="min")
    pairs = rng.integers(0, 4900, (400, 2))
    result = check_routes(graph, pairs, unweighted=weights == "none")
    assert "Landmarks" in result.report.explain()


def test_hubs_and_pairs_that_share_a_source():
    graph, rng = gimv.read(random_matrix(20_000, 200_000, weighted=True)), np.random.default_rng(0)
    pairs = np.column_stack([rng.integers(0, 6, 1500), rng.integers(0, 20_000, 1500)])
    for unweighted in (False, True):
        check_routes(graph, pairs, unweighted=unweighted)


def test_a_search_costs_what_it_touches():
    graph = gimv.read("grid:900")
    host, corner = Host(graph._stored, None), np.array([0])
    assert routes.search_near(corner, np.array([901]), 1 << 62, False, host).load < 50
    assert routes.search_near(corner, np.array([900**2 - 1]), 1 << 62, False, host) is None
    assert len(gimv.bfs(graph, source=0, target=900**2 - 1).path(900**2 - 1)) == 1799


@pytest.mark.extended
def test_large_searches_go_on_in_the_workers(team, monkeypatch):
    graph = gimv.read(matrix := random_matrix(3000, 20_000, weighted=True))
    hub = int(np.diff(matrix.indptr).argmax())
    monkeypatch.setattr(paths, "search_near", lambda *_: None)
    for unweighted in (False, True):
        everything = csgraph.dijkstra(matrix, indices=hub, unweighted=unweighted)
        target = int(everything.argsort()[40])
        for end in ({"target": target}, {"cutoff": everything[target]}):
            found = gimv.sssp(graph, source=hub, unweighted=unweighted, **end)
            check_search(matrix, [hub], found, weighted=not unweighted, limit=everything[target])
            assert found.report.traversed_edges < graph.edges / 2
    check_large_searches(graph, monkeypatch, 1e9, 3)


@pytest.mark.parametrize(("load_seconds", "taken"), [(1e9, 3), (0, 2)])
def test_the_workers_keep_large_searches_while_they_are_quicker(monkeypatch, load_seconds, taken):
    graph = gimv.read(random_matrix(3000, 20_000, weighted=True))
    check_large_searches(graph, monkeypatch, load_seconds, taken)


def check_large_searches(graph, monkeypatch, load_seconds, taken):
    monkeypatch.setattr(routes, "STARTING_LOAD", 0)
    monkeypatch.setattr(routes, "LEVEL_LOAD", 0)
    monkeypatch.setattr(routes._Router, "load_seconds", lambda _: load_seconds)
    rng, hubs = np.random.default_rng(0), np.diff(as_matrix(graph).indptr).argsort()[-3:]
    many = np.column_stack([rng.choice(hubs, 1500), rng.integers(0, 3000, 1500)])
    pairs = rng.permutation(np.r_[many, many[:9], rng.integers(0, 3000, (20, 2)), [hubs[[0, 0]]]])
    for unweighted in (False, True):
        report = check_routes(graph, pairs, unweighted=unweighted).report
        assert f"The workers searched for the pairs of {taken} sources" in report.explain()
        assert (report.algorithm, len(report.epochs)) == ("shortest_paths", taken)


def test_a_map_is_never_left_to_the_workers(monkeypatch):
    monkeypatch.setattr(routes, "STARTING_LOAD", 0)
    pairs = np.column_stack([np.zeros(200, int), np.arange(200) * 18])
    assert not check_routes(gimv.read("grid:60"), pairs).report.epochs


def test_the_result_of_an_early_end():
    found = gimv.sssp(ROADS, source="=d", target="b")
    assert (len(found), found.path("b"), found.path("=d")) == (4, ["=d", "a", "b"], ["=d"])
    assert found.top(1).iloc[0].tolist() == ["b", 5, "a"]
    assert found.to_numpy("distance").tolist() == [0, 1, 5, None]
    assert "3 of 4 vertices reached; the target is at 5, by =d > a > b" in repr(found)
    assert "but not the target" in repr(gimv.bfs(ROADS, source="a", target="=d"))
    assert gimv.sssp(ROADS, source="a").path("c") == ["a", "b", "c"]
    for result in (found, gimv.bfs(ROADS, source="=d", depth_limit=1)):
        with pytest.raises(gimv.InputError, match="no path to c"):
            result.path("c")


def test_every_way_of_giving_pairs(tmp_path):
    frame = pd.DataFrame({"to": ["c", "a", "c"], "note": 0, "from": ["a", "c", "a"]})
    frame.to_csv(tmp_path / "pairs.csv", index=False, encoding="utf-16")
    frame.to_parquet(tmp_path / "pairs.parquet")
    (tmp_path / "pairs.txt").write_text("# trips\r\na c\r\n\r\nc\ta\r\na  c")
    graph, rows = gimv.read(ROADS), [("a", "c"), ("c", "a"), ("a", "c")]
    for pairs in (frame, pa.table(frame), *tmp_path.iterdir(), rows, iter(rows), np.array(rows)):
        found = gimv.shortest_paths(graph, pairs).to_pandas()
        assert found["distance"].tolist() == [6, pd.NA, 6]
        assert found["path"].tolist() == [["a", "b", "c"], None, ["a", "b", "c"]]
    assert not len(gimv.shortest_paths(graph, []).to_pandas())
    for dtype in ("int8", ">i4", "uint64"):
        numbers = np.array([[0, 3], [1, 1]], dtype)
        assert gimv.shortest_paths("grid:2", numbers).to_numpy("distance").tolist() == [2, 0]


@pytest.mark.filterwarnings("ignore:some ids would run as formulas")
@pytest.mark.parametrize("bipartite", [False, True])
def test_similar_vertices_are_pairs(tmp_path, bipartite):
    edges = table(("=a", "#b"), ("c", "#b"), ("c", "=a"))
    graph = gimv.read(edges, undirected=True, bipartite=bipartite)
    similar = gimv.similarity(graph)
    for file in (files := [tmp_path / name for name in ("pairs.csv", "pairs.parquet")]):
        similar.write(file)
    for pairs in (similar.to_pandas(), *files):
        assert gimv.similarity(graph, pairs=pairs).to_arrow() == similar.to_arrow()


def test_a_pair_that_looks_like_a_comment_is_not_lost_in_silence(tmp_path):
    (tmp_path / "pairs.csv").write_text("source,target\n#N/A,1\n0,3\n")
    with pytest.warns(UserWarning, match="line 2: skipped as a comment"):
        assert len(gimv.shortest_paths("grid:2", tmp_path / "pairs.csv")) == 1


def test_routes_are_shown_and_written(tmp_path):
    found = gimv.shortest_paths(ROADS, [("c", "a"), ("=d", "c"), ("a", "a")])
    assert found.top(1)["path"].tolist() == [["=d", "a", "b", "c"]]
    assert found.to_numpy("distance").tolist() == [None, 7, 0]
    assert "=d &gt; a" in found._repr_html_()
    assert found.plot().axes[0].get_ylabel() == "routes"
    found.write(tmp_path / "routes.parquet")
    assert pd.read_parquet(tmp_path / "routes.parquet")["path"][2].tolist() == ["a"]
    with pytest.warns(UserWarning, match="formulas"):
        found.write(tmp_path / "routes.csv")
    assert json.loads(pd.read_csv(tmp_path / "routes.csv")["path"][1]) == ["=d", "a", "b", "c"]


def test_two_kinds_of_vertex():
    graph = gimv.read(
        pd.DataFrame({"user": [1, 2], "shop": [1, 1]}), bipartite=True, undirected=True
    )
    [path] = gimv.shortest_paths(graph, [(("user", 1), "user:2")]).to_pandas()["path"]
    assert path == ["user:1", "shop:1", "user:2"]
    assert gimv.bfs(graph, source="user:1", target=("user", 2)).path(("user", 2)) == path


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gimv.shortest_paths(ROADS, [("a", "z")]), "pairs names the vertex z"),
        (lambda: gimv.shortest_paths(ROADS, ["ab"]), "item 0: expected two vertices"),
        (lambda: gimv.shortest_paths(ROADS, table(("a", None))), "row 0: the target is missing$"),
        (lambda: gimv.shortest_paths(table((1, 2, -1)), [(1, 2)]), "has weight -1"),
        (
            lambda: gimv.shortest_paths(from_arcs([0, 1], [1, 2], [2**62] * 2), [(0, 2)]),
            "too large",
        ),
        (
            lambda: gimv.sssp(from_arcs([0, 1], [1, 2], [1e308] * 2), source=0, target=2),
            "too large",
        ),
        (lambda: gimv.sssp(ROADS, source="a", cutoff=np.nan), "cutoff must be a number of 0"),
        (lambda: gimv.shortest_paths(ROADS, []).write("-", output_format="rodinia"), "no output"),
        (lambda: gimv.bfs(ROADS, source="a", target="z"), "target names the vertex z"),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(gimv.InputError, match=message):
        call()


def test_the_commands(python, tmp_path):
    (tmp_path / "pairs.txt").write_text("0 8\n")
    done = python("-m", "gimv", "shortest-paths", "grid:3", "--pairs", "pairs.txt", "-o", "-")
    assert done.stdout.startswith('source,target,distance,path\n0,8,4,"[0,')
    done = python("-m", "gimv", "sssp", "grid:3", "--source", "0", "--target", "2", "--cutoff", "9")
    assert "the target is at 2, by 0 > 1 > 2" in done.stdout
