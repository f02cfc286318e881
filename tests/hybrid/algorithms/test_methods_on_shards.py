"""Communities, triangles, routes and similarity on a graph that no host has all of."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csgraph
from support import (
    as_networkx,
    check_search,
    column,
    oracle_triangles,
    random_matrix,
    three_hosts,
)

import gimv
from gimv._results.held import Held

pytestmark = pytest.mark.extended
MATRIX = random_matrix(3000, 30_000, weighted=True)


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def sharded(request, tmp_path_factory):
    gpus = request.param == "gpu"
    with (
        three_hosts(tmp_path_factory, gpus=gpus) as client,
        gimv.Cluster(client, shards=3, cpu_share=0.5 if gpus else 1) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder, arcs = tmp_path_factory.mktemp("edges"), MATRIX.tocoo()
    edges = pd.DataFrame({"src": arcs.row, "dst": arcs.col, "weight": arcs.data})
    for part in range(3):
        edges[part::3].to_parquet(folder / f"{part}.parquet", index=False)
    return folder


def read(path, **options):
    return gimv.read(path, vertices=range(MATRIX.shape[0]), duplicates="sum", **options)


@pytest.mark.parametrize(("name", "undirected"), [("leiden", True), ("louvain", False)])
def test_the_communities_are_those_of_one_host(sharded, path, name, undirected):
    with gimv.Cluster(devices="cpu", dashboard=False):
        whole = read(path, undirected=undirected)
        expected = getattr(gimv, name)(whole, seed=5)
    found = getattr(gimv, name)(graph := read(path, undirected=undirected), seed=5)
    assert "the 3 hosts" in found.report.explain()
    pd.testing.assert_frame_equal(found.top(3), expected.top(3))
    assert isinstance(found, Held)
    np.testing.assert_array_equal(labels := column(found), column(expected))
    sets = pd.Series(np.arange(len(labels))).groupby(labels).apply(set)
    theirs = nx.community.modularity(as_networkx(whole), sets)
    assert [found.modularity, gimv.modularity(graph, found)] == pytest.approx([theirs] * 2)


@pytest.mark.parametrize("undirected", [True, False])
@pytest.mark.usefixtures("short_epochs")
def test_triangles_in_many_rounds_and_pieces(sharded, path, undirected):
    def shrink():
        from gimv.tasks.operators import far_rows, neighbourhoods

        far_rows.LEAST_PIECE_ARCS, neighbourhoods.LEAST_PART_ARCS = 2000, 5000

    sharded.client.run(shrink)
    found = gimv.triangles(read(path, undirected=undirected))
    assert isinstance(found, Held)
    counts, arcs = oracle_triangles(MATRIX + MATRIX.T if undirected else MATRIX)
    np.testing.assert_array_equal(column(found), counts)
    edges = (MATRIX + MATRIX.T) != 0
    neighbours = edges.sum(axis=1) - edges.diagonal()
    clustering = arcs / np.maximum(neighbours * (neighbours - 1), 1)
    np.testing.assert_allclose(found.to_pandas()["clustering"], clustering)


@pytest.mark.parametrize("unweighted", [False, True])
def test_routes(sharded, path, unweighted):
    rng = np.random.default_rng(0)
    pairs = np.column_stack([rng.choice(MATRIX.indices[:3], 20), rng.integers(3000, size=20)])
    pairs[0, 1] = pairs[0, 0]
    found = gimv.shortest_paths(graph := read(path), pairs, unweighted=unweighted).to_arrow()
    distances = csgraph.dijkstra(MATRIX, indices=pairs[:, 0], unweighted=unweighted)
    for row, (source, target), from_it in zip(found.to_pylist(), pairs, distances, strict=True):
        if from_it[target] == np.inf:
            assert row["distance"] is row["path"] is None
            continue
        steps = [MATRIX[u, v] for u, v in zip(row["path"], row["path"][1:], strict=False)]
        assert (row["path"][0], row["path"][-1], all(steps)) == (source, target, True)
        length = len(steps) if unweighted else sum(steps)
        assert [row["distance"], length] == pytest.approx([from_it[target]] * 2)
    assert not len(gimv.shortest_paths(graph, []).to_arrow())


def test_a_search_with_a_cutoff(sharded, path):
    source = int(MATRIX.sum(axis=1).argmax())
    found = gimv.sssp(read(path), source=source, cutoff=0.3)
    check_search(MATRIX, [source], found, weighted=True, limit=0.3)


def test_similarity_says_what_one_host_would_need(sharded, path):
    with pytest.raises(gimv.InputError, match=r"similarity needs the whole graph .* [\d.]+ kiB"):
        gimv.similarity(read(path))
