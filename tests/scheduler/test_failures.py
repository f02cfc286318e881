"""Workers, clients and schedulers that die, stall or are busy."""

import signal
import subprocess
import sys
import time

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Event
from support import (
    ROOT,
    as_matrix,
    column,
    during_the_third_epoch,
    oracle_communities,
    random_matrix,
    ring,
    until,
)

import gimv
from gimv.scheduler.cluster.connection import Connection
from gimv.scheduler.graphs import builder
from gimv.scheduler.running import epochs
from gimv.tasks.errors import WorkerLostError
from gimv.tasks.system.threads import Pool
from gimv.tasks.worker.current import current_state

pytestmark = pytest.mark.extended
CAMPAIGN = ROOT / "benchmarks" / "faults.py"


def name_of(client, address):
    return client.scheduler_info()["workers"][address]["name"]


def are_empty(client):
    def held(dask_worker):
        plugin = dask_worker.plugins.get("gimv")
        return len(plugin.worker_state._held) + len(plugin.worker_state._stopped) if plugin else 0

    return not any(client.run(held).values())


@pytest.mark.parametrize("gpus", [0, pytest.param(1, marks=pytest.mark.gpu)])
def test_a_short_fault_campaign(python, gpus):
    jobs = "pagerank", "sssp", "communities", "load"
    done = python(CAMPAIGN, "--runs", 8, "--seed", 3, "--gpus", gpus, "--jobs", *jobs)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'right': 8" in done.stdout


@pytest.mark.usefixtures("short_epochs")
def test_a_snapshot_outlives_a_worker_that_closes_cleanly(client, hire, monkeypatch):
    workers = hire(a=None, b=None)
    owner = workers[name_of(client, min(client.nthreads()))]
    during_the_third_epoch(monkeypatch, lambda: owner.send_signal(signal.SIGINT))
    with gimv.Cluster(client, cpu_share=1), pytest.warns(UserWarning, match="the worker . at"):
        report = ring(3000)
    assert sum(epoch.iterations for epoch in report.epochs) == 3000


@pytest.mark.usefixtures("short_epochs")
def test_the_only_worker_is_restarted_by_its_nanny(client, hire, monkeypatch):
    import psutil

    hire(a=None, flags=["--nanny"])
    [pid] = client.run(lambda: psutil.Process().pid).values()
    during_the_third_epoch(monkeypatch, psutil.Process(pid).kill)
    with dask.config.set({"gimv.deadline": "200s"}):
        report = ring(8000)
    assert report.recoveries == 1
    assert sum(epoch.iterations for epoch in report.epochs) == 8000


@pytest.mark.usefixtures("short_epochs")
def test_a_traversal_resumes_without_a_stalled_worker_which_then_rejoins(client, hire, monkeypatch):
    workers, matrix, execute = hire(a=None, b=None), random_matrix(2000, 9000), epochs.execute

    def spy(session, plan, arcs):
        if plan.number == 3:
            workers["a"].send_signal(signal.SIGSTOP)
        return execute(session, plan, arcs)

    with gimv.Cluster(client, cpu_share=1) as cluster:
        monkeypatch.setattr(epochs, "execute", spy)
        with pytest.warns(UserWarning, match="a at .* no answer"):
            result = gimv.communities(matrix, iterations=5)
        monkeypatch.setattr(epochs, "execute", execute)
        np.testing.assert_array_equal(column(result), oracle_communities(matrix, 5))
        assert [epoch.iterations for epoch in result.report.epochs] == [1] * 5
        workers["a"].send_signal(signal.SIGCONT)
        until(lambda: len(cluster._session.workers(wait=True)) == 2)
        assert ring(5).epochs[-1].shares["a"] > 0


@pytest.mark.parametrize("step", ["scan", "sort"])
def test_a_builder_that_stalls_and_wakes_changes_nothing(client, hire, tmp_path, monkeypatch, step):
    workers, matrix = hire(a=None, b=None), random_matrix(50_000, 600_000)
    src, dst = matrix.nonzero()
    pd.DataFrame({"src": src, "dst": dst}).to_csv(tmp_path / "edges.csv", index=False)
    result, stalled = builder.Builder._result, []

    def spy(self, future, *addresses):
        if future.key[0] == f"gimv-{step}" and not stalled:
            stalled.append(workers[name_of(client, addresses[0])])
            stalled[0].send_signal(signal.SIGSTOP)
        return result(self, future, *addresses)

    monkeypatch.setattr(builder.Builder, "_result", spy)
    graph = gimv.read(tmp_path / "edges.csv")
    stalled[0].send_signal(signal.SIGCONT)
    until(lambda: are_empty(client))
    ids = graph._ids.all().to_numpy()
    assert (as_matrix(graph) != matrix[ids][:, ids]).nnz == 0


def test_a_killed_client_frees_the_workers_and_the_lease(client, hire):
    hire(a=None, b=None)
    script = (
        f"import gimv; gimv.Cluster({client.scheduler.address!r}, cpu_share=1)\n"
        "gimv.pagerank('grid:50', iterations=10**9)"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as other:
        until(lambda: "pagerank-cpu" in str(client.processing()), 100)
        other.kill()
    until(lambda: are_empty(client))
    assert ring(5).recoveries == 0


def test_a_search_leaves_a_worker_that_becomes_busy(client, hire):
    hire(a=None, b=None, flags=["--nthreads", "1"])
    graph, free = gimv.read("grid:9"), Event("free")
    with gimv.Cluster(client, cpu_share=1):  # so that both have compiled
        gimv.bfs(graph, source=0)
    shares = gimv.bfs(graph, source=0).report.epochs[-1].shares
    [busy] = [each for each in client.nthreads() if shares[name_of(client, each)]]
    task = client.submit(lambda: Event("free").wait(), workers=[busy])
    until(lambda: client.processing()[busy])
    with dask.config.set({"gimv.deadline": "4s"}), pytest.warns(UserWarning, match="stayed busy"):
        assert gimv.bfs(graph, source=0).report.levels == 17
    free.set()
    assert task.result()


def test_a_busy_worker_is_gone_on_without(client, hire):
    hire(a=None, b=None, flags=["--nthreads", "1"])
    ring(1)
    busy, free = min(client.nthreads()), Event("free")
    task = client.submit(lambda: Event("free").wait(), workers=[busy])
    until(lambda: client.processing()[busy])
    with dask.config.set({"gimv.deadline": "8s"}), gimv.Cluster(client, cpu_share=1):
        assert name_of(client, busy) not in ring(5).epochs[-1].shares
    free.set()
    assert task.result()


def test_a_scheduler_that_stalls_or_dies_is_an_error(tmp_path):
    from distributed import Client

    command = [sys.executable, "-m", "dask", "scheduler", "--host", "127.0.0.1", "--port", "0"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", "s"]
    with (
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as scheduler,
        Client(scheduler_file=tmp_path / "s", set_as_default=False, timeout=20) as client,
    ):
        try:
            scheduler.send_signal(signal.SIGSTOP)
            with (
                dask.config.set({"gimv.deadline": "1s"}),
                pytest.raises(gimv.RunError, match="scheduler gave no answer"),
                gimv.Cluster(client),
            ):
                gimv.pagerank("grid:3")
        finally:
            scheduler.kill()
        with pytest.raises(gimv.RunError, match="connection to the Dask scheduler is closed"):
            Connection(client).addresses()


def test_cancelling_a_task_ends_a_kernel_that_is_running(distributed_cpu, tmp_path):
    def spin():
        worker_state, tickets = current_state(), np.zeros(1, np.int64)

        def kernel():
            (tmp_path / "started").touch()
            while not tickets[0]:
                time.sleep(0.01)

        with pytest.raises(WorkerLostError), worker_state.task():
            worker_state.device.pool.spread(kernel, 2, tickets)
        assert Pool().spread(lambda: 1, 1) == worker_state.device.pool.spread(lambda: 1, 1)
        (tmp_path / "stopped").touch()

    future = distributed_cpu.client.submit(spin)
    until((tmp_path / "started").exists)
    future.release()
    until((tmp_path / "stopped").exists)


@pytest.mark.gpu
@pytest.mark.cuda
@pytest.mark.usefixtures("short_epochs")
@pytest.mark.parametrize(("devices", "cpu_share"), [("gpu", None), ("hybrid", 0.5)])
def test_a_cuda_error_is_survived_and_the_worker_restarted(monkeypatch, devices, cpu_share):
    def break_the_gpu():
        import cupy

        cupy.RawKernel('extern "C" __global__ void f() { __trap(); }', "f")((1,), (1,), ())

    with gimv.Cluster(devices=devices, cpu_share=cpu_share, dashboard=False) as cluster:
        assert cluster.client
        [gpu] = [each.address for each in cluster._session.workers(wait=True) if each.kind == "gpu"]
        during_the_third_epoch(
            monkeypatch, lambda: cluster.client.run(break_the_gpu, workers=[gpu])
        )
        with pytest.warns(UserWarning, match="had a CUDA error"):
            report = ring(8000)
        assert sum(epoch.iterations for epoch in report.epochs) == 8000
        until(lambda: "gpu" in {each.kind for each in ring(1).workers}, 100)
