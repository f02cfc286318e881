"""Graphs back out: as objects, turned round, and as other tools' files."""

import gc
import gzip
import sys

import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from support import random_matrix, table

import gimv
from gimv._readers.common import arcs
from gimv._writers import foreign

PAYMENTS = pd.DataFrame({"account": [1, 2, 2], "device": [2, 3, 1], "weight": [4, 5, 6]})
NAMES = ["O'Brien", "a b", "a\tb", "<é&>", "007", "x\\y", "*edges", "#1", "&#38;", " pad "]
READERS = {
    "graphml": nx.read_graphml,
    "gexf": nx.read_gexf,
    "gml": nx.read_gml,
    "net": nx.read_pajek,
}
pytestmark = pytest.mark.usefixtures("cpu")


def sample(directed=True, weighted=True, name=lambda node: 3 * node - 7):
    """With a loop, a weight of 0 and an isolated vertex, and nodes in ascending order."""
    edges = nx.gnm_random_graph(9, 25, seed=1, directed=directed).edges
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from(sorted(map(name, range(10))))
    for number, (u, v) in enumerate([*edges, (3, 3)]):
        graph.add_edge(name(u), name(v), **{"weight": number / 7} if weighted else {})
    return graph


def same(one, other):
    return one.is_directed() == other.is_directed() and nx.utils.graphs_equal(one, other)


def gathered(frame):
    return frame.compute().to_numpy().tolist()


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("name", [lambda node: 2**60 - 3 * node, NAMES.__getitem__])
def test_objects_agree_with_networkx(directed, weighted, name, monkeypatch):
    monkeypatch.setattr(arcs, "BATCH_ARCS", 5)
    monkeypatch.setattr(arcs, "BATCH_ROWS", 4)
    expected = sample(directed, weighted, name)
    graph = gimv.read(expected)
    rows = nx.to_pandas_edgelist(expected).sort_values(["source", "target"], ignore_index=True)
    pd.testing.assert_frame_equal(graph.to_pandas(), rows)
    assert gathered(graph.to_dask(npartitions=3)) == gathered(dd.from_pandas(rows))
    assert gimv.read(graph.to_arrow()).directed == directed
    assert same(graph.to_networkx(), expected)
    matrix, wanted = graph.to_scipy(), nx.to_scipy_sparse_array(expected)
    np.testing.assert_array_equal(matrix.toarray(), wanted.toarray(), strict=True)
    assert (matrix.nnz, matrix.has_canonical_format) == (graph._manifest.arcs, True)


def test_a_graph_with_no_edges():
    graph = gimv.read(table((1, 2, 5))).subgraph([1])
    assert (
        list(graph.to_pandas()) == list(graph.to_dask().compute()) == ["source", "target", "weight"]
    )
    assert graph.to_scipy().toarray().tolist() == [[0]]
    assert list(graph.reverse().to_undirected().to_networkx()) == [1]


def test_partitions_are_listed_only_when_wanted(monkeypatch):
    graph, listed, list_arcs = gimv.read("grid:9"), [], arcs.list_arcs
    monkeypatch.setattr(arcs, "list_arcs", lambda *a, **k: listed.append(1) or list_arcs(*a, **k))
    frame = graph.to_dask(npartitions=4)
    assert (frame.npartitions, listed) == (4, [])
    assert 20 < len(frame.partitions[1].compute()) < 50
    assert listed == [1]
    assert len(graph.to_dask(npartitions=200).compute()) == 144
    with pytest.raises(gimv.InputError, match="npartitions"):
        graph.to_dask(npartitions=0)


@pytest.mark.extended
def test_workers_list_the_partitions(cpu, client, hire):
    matrix = random_matrix(3000, 20_000, weighted=True)
    expected = np.column_stack([*matrix.tocoo().coords, matrix.data]).tolist()
    hire(far="elsewhere")
    assert gathered(gimv.read(matrix).to_dask(npartitions=3)) == expected
    hire(near=None)
    frame = gimv.read(matrix).to_dask(npartitions=6)
    gc.collect()
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(arcs, "list_arcs")
        assert gathered(frame) == expected
        pieces = client.compute(frame.to_delayed(), workers=["far"], sync=True)
    assert pd.concat(pieces).to_numpy().tolist() == expected
    with gimv.Cluster(client, devices="cpu") as cluster:
        assert gimv.read(frame, cluster=cluster).edges == matrix.nnz


def test_reverse_and_to_undirected():
    expected = sample()
    graph = gimv.read(expected)
    assert same(graph.reverse().to_networkx(), expected.reverse())
    for duplicates, merge in ("min", min), ("max", max), ("sum", sum):
        merged = expected.to_undirected()
        for u, v, data in merged.edges(data=True):
            both = {(u, v), (v, u)} & set(expected.edges)
            data["weight"] = merge(expected.edges[each]["weight"] for each in both)
        plain = graph.to_undirected(duplicates=duplicates)
        assert same(plain.to_networkx(), merged)
    assert plain.reverse() is plain.to_undirected() is plain
    with pytest.warns(UserWarning, match="kept its least"):
        assert gimv.read(table((1, 2, 4), (2, 1, 3))).to_undirected().to_scipy()[0, 1] == 3
    with pytest.raises(gimv.InputError, match="duplicates must be min, max or sum"):
        graph.to_undirected(duplicates="mean")


def test_sides_come_out_too(tmp_path):
    graph = gimv.read(PAYMENTS, bipartite=True)
    assert gathered(graph.to_dask()) == [[1, 2, 4], [2, 1, 6], [2, 3, 5]]
    expected = nx.DiGraph()
    for account, device, weight in PAYMENTS.itertuples(index=False):
        expected.add_node(("account", account), bipartite=0)
        expected.add_node(("device", device), bipartite=1)
        expected.add_edge(("account", account), ("device", device), weight=weight)
    back = graph.reverse()
    assert same(graph.to_networkx(), expected)
    assert same(back.to_networkx(), expected.reverse())
    assert same(back.to_undirected().to_networkx(), expected.to_undirected())
    assert back.to_pandas().to_numpy().tolist() == [[1, 2, 6], [2, 1, 4], [3, 2, 5]]
    assert not (back.to_scipy() != graph.to_scipy().T).nnz
    for suffix, reader in READERS.items():
        with pytest.warns(UserWarning, match="SIDE:ID"):
            gimv.convert(graph, tmp_path / f"g.{suffix}")
        assert set(reader(tmp_path / f"g.{suffix}")) == {f"{s}:{id}" for s, id in expected}


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("name", [lambda node: 2**60 - 3 * node, NAMES.__getitem__])
def test_files_come_back_through_networkx(suffix, directed, weighted, name, tmp_path):
    expected, path = sample(directed, weighted, name), tmp_path / f"g.{suffix}"
    gimv.convert(expected, path)
    found, expected = READERS[suffix](path), nx.relabel_nodes(expected, str)
    assert (list(found), found.is_directed()) == (list(expected), directed)
    assert nx.utils.edges_equal(found.edges(data="weight"), expected.edges(data="weight"))


@pytest.mark.parametrize("suffix", READERS)
def test_large_weights_and_compression(suffix, tmp_path):
    gimv.convert(table((1, 2, 2**40)), path := tmp_path / f"g.{suffix}.gz")
    with gzip.open(path) as file:
        assert list(READERS[suffix](file).edges(data="weight")) == [("1", "2", 2**40)]
    gimv.convert(table((1, 2)), path := tmp_path / f"g.{suffix}.zst")
    assert path.read_bytes().startswith(b"\x28\xb5\x2f\xfd")


@pytest.mark.parametrize(
    ("suffix", "edge", "message"),
    [
        ("graphml", ("a\x01", "b"), "GraphML cannot hold the id"),
        ("gexf", ("a\uffff", "b"), "GEXF cannot hold the id"),
        ("gml", ("[]", "b"), "GML cannot hold the id"),
        ("net", ('a"', "b"), "Pajek cannot hold the id"),
        ("net", ("a\\", "b"), "Pajek cannot hold the id"),
        ("gexf", (1, 2, 2**53 + 1), "would round a weight"),
    ],
)
def test_what_would_not_come_back_is_refused(suffix, edge, message, tmp_path):
    with pytest.raises(gimv.InputError, match=message):
        gimv.convert(table(edge), tmp_path / f"g.{suffix}")
    assert not list(tmp_path.iterdir())


def test_limits_and_missing_packages_are_named(tmp_path, monkeypatch):
    graph = gimv.read("grid:3")
    for module in "networkx", "scipy.sparse":
        monkeypatch.setitem(sys.modules, module, None)
    for call in graph.to_networkx, lambda: gimv.convert(graph, tmp_path / "g.gml"):
        with pytest.raises(gimv.InputError, match=r"pip install 'gimv\[networkx\]'"):
            call()
    with pytest.raises(gimv.InputError, match="pip install scipy"):
        graph.to_scipy()
    monkeypatch.setattr(foreign, "MOST", 11)
    with pytest.raises(gimv.InputError, match="at most 11 vertices and as many edges as GML"):
        gimv.convert(graph, tmp_path / "g.gml")
