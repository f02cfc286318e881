"""Clusters whose workers come late, go between calls, or have little memory."""

import threading
import warnings

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import as_matrix, column, distance, random_matrix, scipy_labels, scipy_pagerank, until

import gimv

pytestmark = pytest.mark.extended
WAITING = "no workers yet; waiting"


@pytest.fixture
def edges(tmp_path, monkeypatch):
    """A file that workers read, on a host that is not the client's."""
    (tmp_path / "client").mkdir()
    monkeypatch.setenv("GIMV_SCRATCH", str(tmp_path / "client"))
    monkeypatch.setattr("gimv.scheduler.graphs.input.SMALL_EDGES", 0)
    src, dst = random_matrix(500, 2000).nonzero()
    pd.DataFrame({"src": src, "dst": dst}).to_csv(path := tmp_path / "edges.csv", index=False)
    return path


def labels(graph):
    return column(gimv.components(graph)).tolist()


def test_an_adaptive_cluster_starts_from_nothing_and_returns_to_it(edges, tmp_path):
    (tmp_path / "host").mkdir()
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    scratch = {"GIMV_SCRATCH": str(tmp_path / "host")}
    with (
        LocalCluster(n_workers=0, env=scratch, **options) as cluster,
        Client(cluster) as client,
    ):
        cluster.adapt(minimum=0, maximum=1, interval="200ms")
        with pytest.warns(UserWarning, match=WAITING):
            graph = gimv.read(edges)
        assert not graph._graph_source.local
        assert len(labels(graph)) == graph.vertices
        del graph
        until(lambda: not client.nthreads())
        with pytest.warns(UserWarning, match=WAITING):
            assert labels(pd.DataFrame({"src": [0], "dst": [1]})) == [0, 0]


def test_a_call_waits_for_a_queued_worker(client, hire):
    def leave_the_queue():
        until(lambda: client.cluster.scheduler.adaptive_target() == 1)
        hire(a=None)

    (queue := threading.Thread(target=leave_the_queue)).start()
    with gimv.Cluster(client, devices="cpu"), pytest.warns(UserWarning, match=WAITING):
        assert labels("grid:2") == [0] * 4
    queue.join()


def test_the_wait_can_be_limited(client):
    with (
        dask.config.set({"gimv.worker-wait": "0s"}),
        pytest.warns(UserWarning, match=WAITING),
        pytest.raises(gimv.RunError, match="no worker started"),
    ):
        gimv.components("grid:2")
    until(lambda: client.cluster.scheduler.adaptive_target() == 0)


def test_scaling_down_spares_the_worker_that_keeps_a_graph(client, hire, edges):
    def retirable():
        return set(client.sync(client.scheduler.workers_to_close, target=0))

    hire(a="one", b="two")
    graph = gimv.read(edges)
    expected, keeper = labels(graph), graph._graph_source.keeper.address
    assert retirable() == set(client.nthreads()) - {keeper}
    client.retire_workers(list(retirable()))
    edges.unlink()
    assert labels(graph) == expected
    del graph
    until(lambda: retirable() == {keeper})


def test_a_graph_outlives_all_its_workers(client, hire, edges):
    workers = hire(a="one", b="two")
    graph = gimv.read(edges)
    expected = labels(graph)
    for worker in workers.values():
        worker.terminate()
    until(lambda: not client.nthreads())
    hire(c="three")
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert labels(graph) == expected


def test_a_graph_larger_than_dasks_memory_limit_kills_no_worker():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "600MB"}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        before, graph = client.nthreads(), gimv.read("rmat:21")
        ranks, labels = gimv.pagerank(graph, iterations=3), gimv.components(graph)
        assert gimv.pagerank(graph, iterations=40).report.recoveries == 0
        assert client.nthreads() == before
    matrix = as_matrix(graph)
    assert distance(ranks, scipy_pagerank(matrix, 3)) < 2e-6
    assert (column(labels) == scipy_labels(matrix)).all()
