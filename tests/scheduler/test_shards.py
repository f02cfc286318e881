"""Graphs whose arcs are spread over hosts. Here a host is a worker with its own scratch folder."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse import csgraph
from support import distance, scipy_pagerank, three_hosts

import gimv
from gimv.scheduler.graphs import loading
from gimv.scheduler.graphs.sharded_source import ShardedSource
from gimv.tasks.errors import ScratchFullError

pytestmark = pytest.mark.extended
HOSTS = 3
VERTICES = 3000


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def hosts(request, tmp_path_factory):
    with three_hosts(tmp_path_factory, gpus=request.param == "gpu") as client:
        client.cpu_share = 0.5 if request.param == "gpu" else 1  # so that every worker takes blocks
        yield client


@pytest.fixture(scope="module")
def sharded(hosts):
    with gimv.Cluster(hosts, shards=HOSTS, cpu_share=hosts.cpu_share, dashboard=False) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def edges():
    """Skewed, with loops, repeats, a chain, and many strong components."""
    random = np.random.default_rng(22)
    ends = (VERTICES * random.random((2, 6 * VERTICES)) ** 2).astype(int)
    chain = np.arange(VERTICES - 40, VERTICES)
    src, dst = np.r_[ends[0], chain[:-1], 7], np.r_[ends[1], chain[1:], 7]
    return pd.DataFrame({"src": src, "dst": dst, "weight": random.integers(1, 9, len(src))})


@pytest.fixture(scope="module")
def matrix(edges):
    least = edges.groupby(["src", "dst"], as_index=False).min()
    return sparse.csr_array((least.weight, (least.src, least.dst)), (VERTICES, VERTICES))


@pytest.fixture(scope="module")
def path(edges, tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "edges.parquet"
    edges.to_parquet(path, row_group_size=2000)
    return path


@pytest.fixture(scope="module")
def pair(cpu, sharded, path):
    """The same graph on one worker, and in shards."""
    options = {"duplicates": "min", "weight": "weight", "vertices": range(VERTICES)}
    return [(gimv.read(path, **options, cluster=each), each) for each in (cpu, sharded)]


def assert_same_graph(source, whole, **options):
    alone = gimv.read(source, cluster=whole, **options)
    graph = gimv.read(source, **options)
    assert isinstance(graph._graph_source, ShardedSource)
    assert graph._manifest == alone._manifest
    assert graph._fingerprint.matches(alone._fingerprint)
    ours, theirs = graph._stored, alone._stored
    for name, dtype in graph._manifest.arrays.items():
        np.testing.assert_array_equal(ours.open(name, dtype), theirs.open(name, dtype), name)
    return graph


@pytest.mark.parametrize("name", ["rmat:12", "grid:2", "grid:1"])
def test_a_generated_graph_is_the_same_in_shards(cpu, sharded, name):
    assert len(assert_same_graph(name, cpu)._graph_source.shards) == HOSTS


@pytest.mark.filterwarnings("ignore:.*so every id is text")
@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("ids", ["integer", "sparse", "text", "mixed"])
def test_ids_are_ranked_across_hosts(cpu, sharded, edges, tmp_path, ids, bipartite, undirected):
    for number, part in enumerate(np.array_split(np.arange(len(edges)), 4)):
        some = edges.iloc[part].copy()
        for end in ("src", "dst"):
            if ids == "sparse":
                some[end] = some[end] * 10**12 - 10**14
            elif ids == "text" or (ids == "mixed" and number == 2):
                some[end] = "é" + some[end].astype(str)
        some.to_csv(tmp_path / f"part{number}.csv", index=False)
    options = {"bipartite": bipartite, "undirected": undirected, "duplicates": "sum"}
    assert_same_graph(tmp_path, cpu, **options)


def test_a_dask_dataframe_is_built_where_its_partitions_are(cpu, sharded, edges):
    frame = dd.from_pandas(edges, npartitions=5)
    graph = gimv.read(frame, duplicates="max")
    assert len(graph._graph_source.shards) == HOSTS
    assert graph._fingerprint == gimv.read(edges, duplicates="max", cluster=cpu)._fingerprint


def test_each_host_has_only_its_own_arcs(sharded):
    source = gimv.read("rmat:16")._graph_source
    taken = source.ask_each(lambda graph: 512 * (graph.folder.path / "in-columns").stat().st_blocks)
    assert max(taken) < 0.4 * 4 * source.manifest.arcs <= 0.4 * sum(taken)


def test_answers_agree_with_scipy(pair, matrix):
    graph, _ = pair[1]
    assert distance(gimv.pagerank(graph, iterations=30), scipy_pagerank(matrix, 30)) < 1e-5
    for strong in (False, True):
        _, labels = csgraph.connected_components(matrix, connection=["weak", "strong"][strong])
        least = pd.Series(np.arange(VERTICES)).groupby(labels).transform("min")
        assert gimv.components(graph, strong=strong).to_pandas().component.tolist() == list(least)
    for search, unweighted in ((gimv.bfs, True), (gimv.sssp, False)):
        found = search(graph, source=3).to_numpy("distance").astype(float).filled(np.inf)
        expected = csgraph.dijkstra(matrix, indices=3, unweighted=unweighted)
        np.testing.assert_array_equal(found, expected)


CALLS = {
    "degrees": gimv.degrees,
    "tiles": lambda graph, **rest: gimv.pagerank(graph, iterations=3000, **rest),
    "push": lambda graph, **rest: gimv.pagerank(graph, method="push", **rest),
    "sssp": lambda graph, **rest: gimv.sssp(graph, source=[3, 9], **rest),
    "communities": gimv.communities,
    "core_number": gimv.core_number,
    "betweenness": lambda graph, **rest: gimv.betweenness(graph, k=3, seed=1, **rest),
    "closeness": lambda graph, **rest: gimv.closeness(graph, k=3, seed=1, **rest),
    "radius": gimv.radius,
    "hits": gimv.hits,
    "katz": lambda graph, **rest: gimv.katz(graph, alpha=0.001, **rest),
    "rwr": lambda graph, **rest: gimv.rwr(graph, source=[3], top=5, exclude_adjacent=True, **rest),
    "subgraph": lambda graph, **rest: gimv.degrees(graph.subgraph(range(900), **rest), **rest),
    "reverse": lambda graph, **rest: gimv.degrees(graph.reverse(**rest), **rest),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_algorithm_gives_what_one_worker_does(pair, call):
    alone, shared = (call(graph, cluster=cluster).to_pandas() for graph, cluster in pair)
    pd.testing.assert_frame_equal(shared, alone, rtol=1e-4, atol=1e-7)


def test_the_planner_places_each_shard_on_its_own_host(hosts, path, matrix):
    with gimv.Cluster(hosts, shards=HOSTS, dashboard=False):
        graph = gimv.read(path, weight="weight", duplicates="min", vertices=range(VERTICES))
        assert distance(gimv.pagerank(graph, iterations=9), scipy_pagerank(matrix, 9)) < 1e-5
        found = gimv.bfs(graph, source=3)
        assert len(found.report.workers) >= HOSTS
        expected = csgraph.dijkstra(matrix, indices=3, unweighted=True)
        np.testing.assert_array_equal(
            found.to_numpy("distance").astype(float).filled(np.inf), expected
        )


def test_a_table_of_the_clients_is_dealt_out(sharded, edges, matrix):
    graph = gimv.read(edges, weight="weight", duplicates="min", vertices=range(VERTICES))
    assert distance(gimv.pagerank(graph, iterations=9), scipy_pagerank(matrix, 9)) < 1e-5
    assert len(graph._on(sharded._session).sharded.shards) == HOSTS


def test_a_negative_weight_is_named(sharded, edges, tmp_path):
    bad = pd.concat([edges, pd.DataFrame({"src": [9998], "dst": [9999], "weight": [-2]})])
    bad.to_parquet(tmp_path / "bad.parquet")
    graph = gimv.read(tmp_path / "bad.parquet", weight="weight", duplicates="min")
    with pytest.raises(gimv.InputError, match="9998 -> 9999 has weight -2"):
        gimv.sssp(graph, source=0)


def test_a_graph_that_outgrows_one_host_is_built_again_in_shards(hosts, monkeypatch):
    def no_room(*_, **__):
        raise ScratchFullError("full")

    with gimv.Cluster(hosts, dashboard=False):
        assert not isinstance(gimv.read("rmat:16")._graph_source, ShardedSource)
        monkeypatch.setattr(loading, "_load", no_room)
        assert len(gimv.read("rmat:12")._graph_source.shards) == HOSTS
    with gimv.Cluster(hosts, shards=1), pytest.raises(gimv.RunError, match="full"):
        gimv.read("rmat:12")


def test_too_few_hosts_are_refused(hosts):
    with pytest.raises(gimv.InputError, match="shards=2 needs a scheduler"):
        gimv.Cluster(shards=2)
    with gimv.Cluster(hosts, shards=4), pytest.raises(gimv.InputError, match="the cluster has 3"):
        gimv.read("grid:5")
