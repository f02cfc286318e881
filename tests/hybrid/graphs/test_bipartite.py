"""Two kinds of vertex. The oracle is NetworkX, with nodes named SIDE:ID."""

from dataclasses import replace
from functools import partial

import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import io
from support import as_matrix, start_team

import gimv
from gimv._cli.summary import describe, summarize
from gimv._display.progress import Progress
from gimv._graphs.building import build
from gimv._graphs.graph import Graph
from gimv._readers.common.source import Request, add_batches
from gimv._readers.tables import frames
from gimv.tasks.building.batches import Batch, on_side

SMALL = pd.DataFrame({"account": [1, 2, 2], "device": [2, 3, 1], "weight": [4, 5, 6]})
KINDS = {
    "dense": lambda ids, side: ids,
    "sparse": lambda ids, side: (ids - 20) * 10**15,
    "text": lambda ids, side: np.char.add("é:", ids.astype(str)),
    "mixed": lambda ids, side: np.char.add("d", ids.astype(str)) if side else ids,
}
pytestmark = pytest.mark.usefixtures("cpu")


def payments(kind="dense", rows=90, ids=60):
    rng = np.random.default_rng(0)
    ends = [KINDS[kind](rng.integers(0, ids, rows), side) for side in (0, 1)]
    frame = pd.DataFrame({"account": ends[0], "device": ends[1]}).drop_duplicates()
    return frame.assign(weight=rng.integers(1, 9, len(frame)))


def sided(frame, **options):
    return gimv.read(frame, src="account", dst="device", bipartite=True, **options)


def oracle(frame, kind=nx.Graph):
    rows = frame.itertuples(index=False)
    return kind((f"account:{a}", f"device:{d}", {"weight": w}) for a, d, w in rows)


def names(frame):
    return (frame["side"] + ":" + frame["vertex"].astype(str)).tolist()


def by_name(result, column):
    frame = result.to_pandas()
    return dict(zip(names(frame), frame[column], strict=True))


def same(graph, expected):
    nodes = names(gimv.degrees(graph).to_pandas())
    assert (sorted(nodes), graph.directed) == (sorted(expected), expected.is_directed())
    return not (as_matrix(graph) != nx.to_scipy_sparse_array(expected, nodes)).nnz


@pytest.mark.parametrize("kind", KINDS)
def test_the_sides_have_separate_ids(kind, read):
    frame = payments(kind)
    assert same(sided(frame), oracle(frame, nx.DiGraph))
    assert same(sided(pa.table(frame), undirected=True), oracle(frame))
    assert same(read(frame.to_csv(index=False), bipartite=True), oracle(frame, nx.DiGraph))


def test_konect_implies_it(read):
    graph = read("% bip unweighted\n1 1\n1 2\n2 3\n")
    assert gimv.info(graph)["sides"] == {"source": 2, "target": 3}
    assert gimv.components(graph).top()["size"].tolist() == [3, 2]


@pytest.mark.parametrize("kind", ["dense", "text"])
def test_algorithms_agree_with_networkx(kind):
    frame = payments(kind)
    graph, expected = sided(frame, undirected=True), oracle(frame)
    pair = "device", frame["device"][0]
    start = f"device:{pair[1]}"
    ranks = nx.pagerank(expected, personalization={start: 1}, tol=1e-12, max_iter=999)
    for options in {"restart_at": pair}, {"personalization": {start: 2}}:
        found = by_name(gimv.pagerank(graph, **options), "pagerank")
        assert found == pytest.approx(ranks, abs=1e-5)
    walks = gimv.rwr(graph, source=[pair], top=None)
    assert set(walks.to_pandas()["source"]) == {start}
    best = max((name for name in ranks if name.startswith("account")), key=ranks.get)
    assert names(walks.top(1, side="account")) == [best]
    assert by_name(gimv.degrees(graph), "degree") == dict(expected.degree)
    assert set(by_name(gimv.triangles(sided(frame)), "triangles").values()) == {0}
    hubs = nx.hits(oracle(frame, nx.DiGraph))[0]
    assert by_name(gimv.hits(sided(frame), tol=1e-9), "hub") == pytest.approx(hubs, abs=1e-5)

    labels = by_name(gimv.components(graph), "component")
    for members in nx.connected_components(expected):
        [label] = {labels[each] for each in members}
        assert label in members
    paths, lengths = (
        gimv.sssp(graph, source=start),
        nx.shortest_path_length(expected, start, weight="weight"),
    )
    distances = by_name(paths, "distance")
    assert {name: each for name, each in distances.items() if pd.notna(each)} == lengths
    for name, parent in by_name(paths, "predecessor").items():
        assert (
            pd.isna(parent) or lengths[parent] + expected[parent][name]["weight"] == lengths[name]
        )


def test_labels_are_never_shared():
    strong = gimv.components(sided(SMALL), strong=True).to_pandas()
    assert strong["component"].tolist() == names(strong)
    labels = gimv.communities(sided(SMALL), iterations=1).to_pandas()["community"]
    assert labels.tolist() == ["device:2", "device:1", "account:2", "account:1", "account:2"]


def test_naming_a_vertex(tmp_path):
    graph = sided(SMALL, undirected=True)
    (tmp_path / "p.csv").write_text("vertex,weight\ndevice:3,1\n")
    expected = gimv.pagerank(graph, restart_at=3).to_numpy("pagerank")
    index = pd.MultiIndex.from_tuples([(3, "device")], names=["vertex", "side"])
    for given in (
        tmp_path / "p.csv",
        {("device", "3"): 1},
        pd.Series([1], index),
        pd.Series([1], index.swaplevel()),
        pd.Series([1], pd.Index([3], name="device")),
    ):
        found = gimv.pagerank(graph, personalization=given).to_numpy("pagerank")
        assert found == pytest.approx(expected)
    assert gimv.bfs(graph, source=SMALL["account"]).to_numpy("distance").tolist() == [0, 0, 1, 1, 1]
    with pytest.raises(gimv.InputError, match="both sides have; write account:2 or device:2"):
        gimv.bfs(graph, source=2)
    for wrong in ("account", 3), "account:3", "user:1", [("user", 1)], 9:
        with pytest.raises(gimv.InputError, match="not in the graph; its sides are account and"):
            gimv.bfs(graph, source=wrong)
    with pytest.raises(gimv.InputError, match="account:1 -> device:2 has weight -4"):
        gimv.pagerank(sided(SMALL.assign(weight=[-4, 1, 1])))


def test_iterate():
    run = partial(
        gimv.iterate, combine2=lambda w, x: x, combine_all="min", assign=min, dtype="int64"
    )
    graph = sided(SMALL, undirected=True)
    assert run(graph, initial={("device", 2): -1}).to_numpy("value").tolist() == [-1, 0, 0, -1, 0]
    with pytest.raises(gimv.InputError, match=r"v\.id cannot tell account:1 from device:1"):
        run(graph, initial=lambda v: v.id)
    with pytest.raises(gimv.InputError, match="name cannot be side"):
        run(graph, initial=0, name="side")
    apart = sided(pd.DataFrame({"account": [0, 9], "device": [1, 3]}), undirected=True)
    assert run(apart, initial=lambda v: v.id).to_numpy("value").tolist() == [0, 3, 0, 3]


def test_outputs(tmp_path):
    graph = sided(SMALL, undirected=True)
    result, rings = gimv.bfs(graph, source="account:2"), gimv.components(graph)
    result.write(tmp_path / "r.csv")
    assert (tmp_path / "r.csv").read_text().splitlines() == [
        *("vertex,side,distance,predecessor", "1,account,,", "2,account,0,"),
        *("1,device,1,account:2", "2,device,,", "3,device,1,account:2"),
    ]
    assert result.to_numpy().dtype.names == tuple(result.to_dask().columns)
    assert names(result.top(1, side="device")) == ["device:1"]
    assert names(gimv.degrees(graph).top(9, side="account")) == ["account:2", "account:1"]
    assert rings.top(side="device").to_numpy().tolist() == [["account:2", 2], ["account:1", 1]]
    assert "account:2" in result._repr_html_()
    assert "account:2" in summarize("x", graph._describe(), rings)
    for shown in repr(graph), graph._repr_html_(), describe("x", gimv.info(graph)):
        assert "2 account and 3 device" in shown
    for call, message in (
        (partial(result.top, side="user"), "side must be account or device"),
        (partial(gimv.degrees("grid:2").top, side="a"), "only a bipartite graph"),
        (partial(gimv.degrees(graph, distribution=True).top, side="device"), "have no side"),
        (partial(result.write, tmp_path / "r", output_format="rodinia"), "sides apart"),
    ):
        with pytest.raises(gimv.InputError, match=message):
            call()


@pytest.mark.parametrize("kind", ["dense", "text"])
def test_subgraphs_keep_the_sides(kind):
    frame = payments(kind)
    graph, whole = sided(frame), oracle(frame, nx.DiGraph)
    rows = gimv.degrees(graph).to_pandas()
    mask = rows["degree"] > 1
    chosen = rows[mask]
    for given in (
        mask,
        chosen,
        pa.table(chosen),
        chosen.to_records(),
        names(chosen),
        list(zip(chosen["side"], chosen["vertex"], strict=True)),
        rows.set_index(["vertex", "side"])["degree"] > 1,
    ):
        assert same(graph.subgraph(given), whole.subgraph(names(chosen)))
    devices = graph.subgraph(frame["device"])
    assert gimv.info(devices)["sides"] == {"account": 0, "device": frame["device"].nunique()}
    assert gimv.bfs(devices, source=frame["device"][0]).top(side="account").empty
    with pytest.raises(gimv.InputError, match="both sides have"):
        graph.subgraph(chosen["vertex"])


def test_stored_and_rebuilt(tmp_path):
    frame, path = payments("text"), tmp_path / "g.gimv"
    sided(frame).save(path)
    assert same(gimv.read(path), oracle(frame, nx.DiGraph))
    gimv.read(path, undirected=True).save(path)
    both = gimv.read(path, directed=True)
    assert same(both, oracle(frame).to_directed())
    with pytest.warns(UserWarning, match="written as SIDE:ID"):
        gimv.convert(both, tmp_path / "g.csv")
    written = pd.read_csv(tmp_path / "g.csv")[["source", "target"]].itertuples(index=False)
    assert set(written) == set(oracle(frame).to_directed().edges)


def test_other_formats_say_what_they_lose(tmp_path):
    graph = sided(payments())
    for name in "g.csv", "g.txt", "g.parquet":
        with pytest.warns(UserWarning, match="sources are of account .* with bipartite=True"):
            gimv.convert(graph, tmp_path / name)
        assert not (as_matrix(gimv.read(tmp_path / name, bipartite=True)) != as_matrix(graph)).nnz
    with pytest.warns(UserWarning, match="does not keep the (ids|two sides)"):
        gimv.convert(graph, tmp_path / "g.mtx")
    assert not (io.mmread(tmp_path / "g.mtx", spmatrix=False) != as_matrix(graph)).nnz


def test_a_fingerprint_knows_where_the_sides_part():
    one, other = (
        sided(pd.DataFrame({"account": [1, 2], "device": [3, 3]}), undirected=True),
        gimv.read(pd.DataFrame({"src": [1, 2], "dst": [3, 3]}), undirected=True),
    )
    assert not one._fingerprint.matches(other._fingerprint)


def test_listed_vertices_need_a_side():
    request = Request(bipartite=True)
    source, listing = frames.read_pandas(SMALL, request), partial(add_batches, [Batch(np.r_[2, 8])])

    def built(part):
        with Progress("") as progress:
            longer = replace(source, parts=[*source.parts, part])
            graph_source, shape = build(longer, request, None, progress)
        return Graph(graph_source, shape.reading, 0)

    assert gimv.info(built(on_side(1, listing)))["sides"] == {"account": 2, "device": 4}
    with pytest.raises(gimv.InputError, match="which side"):
        built(listing)


@pytest.mark.extended
@pytest.mark.parametrize("kind", ["sparse", "mixed"])
def test_every_team_builds_it(team, kind):
    """Large enough for workers and GPUs to build."""
    frame = payments(kind, 300_000, 4000)
    for given in frame, dd.from_pandas(frame, npartitions=3):
        found = gimv.degrees(sided(given, cluster=team), cluster=team).to_pandas()
        for side, rows in found.groupby("side"):
            expected = frame[side].astype(str).value_counts().to_dict()
            assert dict(zip(rows["vertex"].astype(str), rows["degree"], strict=True)) == expected


@pytest.mark.extended
@pytest.mark.parametrize("kind", ["sparse", "text"])
def test_a_small_budget_builds_the_same(kind):
    frame = payments(kind, 300_000, 4000)
    with start_team(1, 0, host_memory="16MB") as cluster:
        frugal = sided(frame, cluster=cluster)
    assert frugal._fingerprint == sided(frame)._fingerprint


@pytest.mark.extended
def test_a_graph_that_only_another_host_has(client, hire, tmp_path):
    hire(far="elsewhere")
    frame = payments("text")
    with gimv.Cluster(client, devices="cpu"):
        graph = sided(dd.from_pandas(frame, npartitions=2))
        assert not graph._graph_source.local
        graph.save(tmp_path / "g.gimv")
        assert set(graph.to_dask().compute()["target"]) == set(frame["device"])
        assert same(graph.reverse(), oracle(frame, nx.DiGraph).reverse())
    assert same(gimv.read(tmp_path / "g.gimv"), oracle(frame, nx.DiGraph))
