"""Hosts of a sharded graph that are lost, replaced or slow."""

import os
import shutil
import signal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import distance, during_the_third_epoch, scipy_pagerank

import gimv
from gimv.scheduler.planning import sharding

pytestmark = [pytest.mark.extended, pytest.mark.filterwarnings("ignore:the worker")]
SIZE, ALPHA = 2000, 0.9999


@pytest.fixture
def ring(tmp_path):
    """A file, and its matrix. Mass goes round a cycle, so the scores count the iterations."""
    src = np.r_[np.arange(SIZE), SIZE - 1, 5]
    dst = np.r_[np.arange(1, SIZE), 0, SIZE // 3, 5]
    weights = 1.0 + src % 3
    table = pd.DataFrame({"src": src, "dst": dst, "weight": weights})
    table.to_parquet(tmp_path / "ring.parquet", row_group_size=100)
    return tmp_path / "ring.parquet", sparse.csr_array((weights, (src, dst)))


@pytest.fixture
def lose(client, hire, tmp_path):
    """Four hosts. It ends the one that has a shard, with all its files."""
    processes = hire(**{name: name for name in "abcd"})

    def lose(shard):
        name = client.scheduler_info(-1)["workers"][shard.address]["name"]
        os.killpg(processes[name].pid, signal.SIGKILL)
        shutil.rmtree(tmp_path / name, ignore_errors=True)

    return lose


def assert_ranks(graph, matrix, iterations):
    result = gimv.pagerank(graph, alpha=ALPHA, iterations=iterations, dtype="float64")
    assert distance(result, scipy_pagerank(matrix, iterations, ALPHA)) < 1e-10
    return result.report


def test_a_spare_host_takes_lost_rows_and_then_the_others_share_them(
    client, lose, ring, monkeypatch, short_epochs
):
    with gimv.Cluster(client, shards=3, dashboard=False):
        graph = gimv.read(ring[0], weight="weight")
        source, undirected = graph._graph_source, graph.to_undirected(duplicates="sum")
        before = source.shards
        during_the_third_epoch(monkeypatch, lambda: lose(before[1]))
        report = assert_ranks(graph, ring[1], 600)
        assert report.recoveries >= 1
        assert not any("iteration 0." in note for note in report._notes)
        assert [each.rows for each in source.shards] == [each.rows for each in before]
        assert source.shards[::2] == before[::2]

        monkeypatch.undo()
        lose(source.shards[0])
        assert_ranks(graph, ring[1], 20)
        assert len(source.shards) == 2
        assert_ranks(
            undirected, ring[1] + sparse.triu(ring[1], 1).T + sparse.tril(ring[1], -1).T, 20
        )


def test_every_host_may_be_lost(client, lose, ring):
    with gimv.Cluster(client, shards=2, dashboard=False):
        graph = gimv.read(ring[0], weight="weight")
        for shard in graph._graph_source.shards:
            lose(shard)
        assert_ranks(graph, ring[1], 20)
        assert len(graph._graph_source.shards) == 2

        ring[0].write_bytes(b"")
        lose(graph._graph_source.shards[0])
        with pytest.raises(gimv.RunError, match="no other can read its input"):
            gimv.components(graph)


def test_rows_move_in_mid_run(client, hire, ring, monkeypatch, short_epochs):
    hire(a="a", b="b")
    monkeypatch.setattr(
        sharding, "better_parts", lambda *given: [3.0, 1.0] if given[2] == [1, 1] else None
    )
    with gimv.Cluster(client, shards=2, dashboard=False):
        graph = gimv.read(ring[0], weight="weight")
        notes = assert_ranks(graph, ring[1], 600)._notes
        assert sum("Rows moved" in note for note in notes) == 1
        assert not any("went back" in note for note in notes)
        assert graph._graph_source.shards[0].rows.size == pytest.approx(0.75 * SIZE, 0.01)
        assert gimv.bfs(graph, source=0, depth_limit=5).to_numpy("distance").count() == 6
