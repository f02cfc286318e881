"""Users' own Dask clusters: plain workers, several hosts, sharing, and workers that fail."""

import gc
import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import psutil
import pytest
from distributed import get_task_stream
from support import (
    column,
    dask_worker,
    distance,
    during_the_third_epoch,
    random_matrix,
    ring,
    scipy_labels,
    scipy_pagerank,
    start_team,
    until,
)

import gimv
from gimv.tasks.worker.current import current_state

MATRIX = random_matrix(60_000, 300_000, weighted=True)


@pytest.mark.parametrize("second", ["b", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_current_client_and_plain_workers(client, hire, python, second):
    hire(**{"a": None, second: None})
    graph = gimv.read(MATRIX)
    assert distance(gimv.pagerank(graph, iterations=5), scipy_pagerank(MATRIX, 5)) < 2e-6

    kind = "gpu" if second == "gpu" else "cpu"
    with (
        gimv.Cluster(client, cpu_share=0.5 if kind == "gpu" else 1),
        get_task_stream(client) as stream,
    ):
        report = gimv.pagerank(graph, iterations=3).report
    assert {(each.name, each.kind) for each in report.workers} == {("a", "cpu"), (second, kind)}
    names = {task["key"][0] for task in stream.data}
    assert {"gimv-plan", "pagerank-cpu", f"pagerank-{kind}", "gimv-merge"} <= names

    done = python("-m", "gimv", "components", "grid:9", "--scheduler", client.scheduler.address)
    assert "1 component among 81 vertices" in done.stdout, done.stderr
    assert client.submit(sum, [1, 2]).result() == 3


def test_several_hosts_shared_by_threads_and_then_freed(client, hire, tmp_path):
    hire(a="one", b="one", c="two")
    graph, scores, labels = gimv.read(MATRIX), scipy_pagerank(MATRIX, 5), scipy_labels(MATRIX)

    def work(_):
        with gimv.Cluster(client.scheduler.address, cpu_share=1) as cluster:
            return gimv.pagerank(graph, iterations=5, cluster=cluster), gimv.components(
                graph, cluster=cluster
            )

    with gimv.Cluster(client, cpu_share=1):
        gimv.components(graph)
        assert len(list(tmp_path.glob("*/gimv-*"))) == 2, "one copy for each host"
        with ThreadPoolExecutor(3) as threads:
            for ranks, labelled in threads.map(work, range(3)):
                assert distance(ranks, scores) < 2e-6
                assert min(ranks.report.epochs[-1].shares.values()) > 0
                np.testing.assert_array_equal(column(labelled), labels)
        graph = None
        gc.collect()
        until(lambda: not list(tmp_path.glob("*/gimv-*")))


@pytest.mark.usefixtures("short_epochs")
@pytest.mark.parametrize("hosts", [(None, None), ("one", "two")], ids=["one host", "two hosts"])
def test_a_killed_owner_is_replaced_from_the_snapshot(client, hire, monkeypatch, hosts):
    workers = hire(a=hosts[0], b=hosts[1])
    owner = client.scheduler_info()["workers"][min(client.nthreads())]["name"]
    during_the_third_epoch(monkeypatch, workers[owner].kill)
    with gimv.Cluster(client, cpu_share=1):
        report = ring(3000)
    assert report.recoveries == 1
    assert sum(epoch.iterations for epoch in report.epochs) == 3000, "no finished epoch is repeated"
    assert owner not in report.epochs[-1].shares


@pytest.mark.usefixtures("short_epochs")
def test_a_stalled_worker_is_named_and_dropped(client, hire, monkeypatch):
    workers = hire(a=None, b=None)
    helper = max(client.nthreads())
    stalled = workers[client.scheduler_info()["workers"][helper]["name"]]
    with gimv.Cluster(client, cpu_share=1):
        ring(1)
        during_the_third_epoch(monkeypatch, lambda: stalled.send_signal(signal.SIGSTOP))
        with dask.config.set({"gimv.deadline": "2s"}):
            report = ring(3000)
    assert report.recoveries == 1
    assert f"{helper} gave no answer" in report.explain()


@pytest.mark.usefixtures("short_epochs")
def test_losing_the_last_worker_is_an_error(client, hire, monkeypatch):
    during_the_third_epoch(monkeypatch, hire(a=None)["a"].kill)
    with (
        dask.config.set({"gimv.deadline": "10s"}),
        pytest.raises(gimv.RunError, match="no worker is left"),
    ):
        gimv.pagerank("grid:30", iterations=10**8)


@pytest.mark.usefixtures("short_epochs")
def test_a_worker_that_joins_is_taken_in(client, hire, monkeypatch):
    """The first worker's sweeps are slowed, so that the newcomer is worth taking on any machine."""

    def slow_down():
        from gimv.tasks.operators.sweep import SweepJob

        sweep = SweepJob.sweep
        SweepJob.sweep = lambda *arguments: (time.sleep(0.05), sweep(*arguments))[1]

    hire(a=None)
    client.run(slow_down)
    during_the_third_epoch(monkeypatch, lambda: hire(b=None, wait=False))
    report = ring(1500)
    assert report.epochs[0].shares == {"a": 1}
    assert report.epochs[-1].shares == {"a": 0, "b": 1}
    assert report.recoveries == 0


def test_a_worker_that_restarts_at_the_same_address(client):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    graph = gimv.read(MATRIX)
    for _ in range(2):
        with dask_worker(client.scheduler.address, "a", flags=["--worker-port", str(port)]):
            client.wait_for_workers(1, timeout=100)
            assert distance(gimv.pagerank(graph, iterations=5), scipy_pagerank(MATRIX, 5)) < 2e-6
        until(lambda: not client.nthreads())


@pytest.mark.usefixtures("short_epochs")
@pytest.mark.extended
def test_releasing_a_graph_or_closing_a_cluster_during_a_run(either_cpu, monkeypatch):
    graph = gimv.read("grid:40")
    during_the_third_epoch(monkeypatch, graph.release)
    assert len(gimv.pagerank(graph, iterations=40_000, cluster=either_cpu).report.epochs) > 3

    session = either_cpu._session
    with gimv.Cluster(None if session.in_process else session.address, devices="cpu") as other:
        during_the_third_epoch(monkeypatch, other.close)
        with pytest.raises(gimv.RunError, match="closed"):
            gimv.pagerank(graph, iterations=10**8)
    assert len(gimv.components(graph, cluster=either_cpu).top()) == 1, "the lease is free"


@pytest.mark.parametrize(
    "workers", [(1, 0, 1), (2, 0, 1), pytest.param((1, 1, 0.5), marks=pytest.mark.gpu)]
)
def test_an_interrupt_leaves_the_cluster_and_graph_usable(workers):
    with start_team(*workers):
        graph = gimv.read(MATRIX)
        gimv.pagerank(graph, iterations=1)
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            gimv.pagerank(graph, iterations=10**8)
        signal.signal(signal.SIGINT, previous)
        assert distance(gimv.pagerank(graph, iterations=5), scipy_pagerank(MATRIX, 5)) < 2e-6


@pytest.mark.parametrize("devices", ["cpu", pytest.param("hybrid", marks=pytest.mark.gpu)])
def test_an_embedded_cluster_listens_on_loopback_and_leaves_no_process(devices):
    me = psutil.Process()
    before = set(me.children(recursive=True))
    with gimv.Cluster(devices=devices, cpu_workers=2):
        gimv.components("grid:3")
        started = set(me.children(recursive=True)) - before
        sockets = [each for process in [me, *started] for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert started
    until(lambda: not any(each.is_running() and each.status() != "zombie" for each in started))


def test_a_script_with_no_main_guard(python, tmp_path):
    (tmp_path / "script.py").write_text(
        "import gimv\n"
        "print(len(gimv.components('grid:3')))\n"
        "gimv.Cluster(cpu_workers=2, cpu_share=1)\n"
        "print(len(gimv.components('grid:3').report.workers))\n"
    )
    done = python("script.py")
    assert (done.stdout, done.stderr, done.returncode) == ("9\n2\n", "", 0)


def test_what_a_killed_process_leaves_is_cleared_by_the_next(python, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    environment = {**os.environ, "GIMV_SCRATCH": str(scratch)}
    python(
        "-c", "import gimv, os; g = gimv.read('grid:3'); os.kill(os.getpid(), 9)", env=environment
    )
    [left] = scratch.iterdir()
    assert left.stat().st_mode & 0o077 == 0
    python("-c", "import gimv; gimv.read('grid:3')", env=environment)
    assert not list(scratch.iterdir())


def test_a_cancelled_task_is_told_to_stop(distributed_cpu, tmp_path):
    """What `dask_internals` relies on: a running task's state, and the plugin's transitions."""

    def wait_for_the_flag():
        with current_state().task() as check:
            (tmp_path / "started").touch()
            with pytest.raises(gimv.RunError, match="stopped"):
                until(check)
        (tmp_path / "stopped").touch()

    future = distributed_cpu.client.submit(wait_for_the_flag)
    until((tmp_path / "started").exists)
    future.release()
    until((tmp_path / "stopped").exists)
