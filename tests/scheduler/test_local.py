"""Workers in the calling process: what starts, what does not, and asking for a cluster late."""

import gc
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import (
    column,
    distance,
    during_the_third_epoch,
    random_matrix,
    ring,
    scipy_labels,
    scipy_pagerank,
    until,
)

import gimv
from gimv.scheduler.cluster import gpus, local_session
from gimv.tasks.building import sort
from gimv.tasks.worker import dask_internals

MATRIX = random_matrix(20_000, 100_000, weighted=True)
HEAVY = "{'distributed', 'tornado', 'pandas', 'numba', 'cupy'}"


@pytest.mark.parametrize("command", [["pagerank"], ["components"], ["bfs", "--source", "5"]])
def test_a_command_starts_no_cluster_and_imports_little(python, tmp_path, command):
    (tmp_path / "edges.txt").write_text("5 7\n7 9\n")
    script = (
        "import atexit, sys, psutil; from gimv._cli.commands import main\n"
        f"atexit.register(lambda: print({HEAVY} & set(sys.modules), "
        "psutil.Process().net_connections()))\n"
        "main()"
    )
    for _ in range(2):  # the first may compile
        done = python("-c", script, *command, "edges.txt", "-o", "out.parquet")
    assert (done.stdout, done.stderr) == ("set() []\n", "")


def test_a_missing_file_is_refused_before_anything_starts(python):
    script = (
        "import atexit, sys; from gimv._cli.commands import main\n"
        "atexit.register(lambda: print({'dask', 'numpy'} & set(sys.modules))); main()"
    )
    done = python("-c", script, "pagerank", "absent.txt", "--devices", "gpu", "--hold")
    assert (done.stdout, done.returncode) == ("set()\n", 2)
    assert "cannot read absent.txt: No such file" in done.stderr


def test_the_dashboard_is_one_flag_away(python):
    done = python("-m", "gimv", "components", "grid:3", "--dashboard")
    assert done.stderr.startswith("gimv: dashboard: http://127.0.0.1:")
    assert "1 component among 9 vertices" in done.stdout


@pytest.mark.parametrize("devices", ["cpu", pytest.param("hybrid", marks=pytest.mark.gpu)])
def test_an_epoch_is_the_same_task_graph(monkeypatch, devices):
    names, graph = set(), local_session.LocalFuture.graph

    def spy(future):
        names.add(future.key[0])
        return graph(future)

    monkeypatch.setattr(local_session.LocalFuture, "graph", spy)
    with gimv.Cluster(devices=devices, cpu_share=0.5 if devices == "hybrid" else None):
        assert distance(gimv.pagerank(MATRIX, iterations=4), scipy_pagerank(MATRIX, 4)) < 2e-6
    shared = {"gimv-plan", "pagerank-gpu", "gimv-merge"} if devices == "hybrid" else set()
    assert {"pagerank-cpu", *shared} <= names


@pytest.mark.usefixtures("short_epochs")
@pytest.mark.parametrize("asked", ["client", "dashboard_link", "_repr_html_"])
def test_asking_for_a_cluster_late_loses_no_graph_and_no_run(monkeypatch, asked):
    with gimv.Cluster(devices="cpu") as cluster:
        graph = gimv.read(MATRIX)
        gimv.components(graph)
        assert repr(cluster) == "<gimv.Cluster: in this process, devices=cpu>"

        def ask():
            found = getattr(cluster, asked)
            return found() if callable(found) else found

        during_the_third_epoch(monkeypatch, ask)
        assert ring(8000).recoveries == 0
        until(lambda: "tcp://127.0.0.1" in repr(cluster) or "inproc://" in repr(cluster))
        assert ask()
        np.testing.assert_array_equal(column(gimv.components(graph)), scipy_labels(MATRIX))
        plugins = cluster.client.cluster.scheduler.plugins
        until(lambda: "gimv-dashboard" in plugins)
        stories = plugins["gimv-dashboard"].history.stories
        until(lambda: len(stories) == 4)
        until(lambda: all(each.state not in (None, "running") for each in stories.values()))
        names = sorted(each.call["name"] for each in stories.values())
        assert names == ["components", "components", "pagerank", "read"]


def test_a_warm_call_on_a_cluster_is_one_task(distributed_cpu, monkeypatch):
    graph, session, asked = gimv.read("grid:8"), distributed_cpu._session, []
    gimv.bfs(graph, source=0, cluster=distributed_cpu)
    submit, call = session.submit, dask_internals._call
    monkeypatch.setattr("gimv.scheduler.cluster.lease.POLL_SECONDS", 60)
    monkeypatch.setattr(session, "submit", lambda *a: (asked.append(a[0]), submit(*a))[1])
    monkeypatch.setattr(
        dask_internals, "_call", lambda *a, **k: (asked.append(a[1]), call(*a, **k))[1]
    )
    assert gimv.bfs(graph, source=0, cluster=distributed_cpu).report.levels == 15
    assert [each for each in asked if each.startswith(("gimv", "bfs", "semaphore_a"))] == [
        "bfs-cpu"
    ]


def test_a_result_and_its_graph_share_nothing_with_the_caller(cpu):
    edges = pa.table({"src": (ends := np.arange(10, 20)), "dst": ends[::-1].copy()})
    graph = gimv.read(edges)
    ends[:] = 0
    result = gimv.pagerank(graph)
    for name in ("vertex", "pagerank"):
        result.to_numpy(name)[:] = 0
    assert result.to_numpy("vertex").tolist() == list(range(10, 20))
    assert result.to_numpy("pagerank").sum() == pytest.approx(1)


def test_threads_share_the_workers_and_nothing_is_left(cpu):
    graph, scores = gimv.read(MATRIX), scipy_pagerank(MATRIX, 5)
    folder = graph._stored.folder.path
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda g: gimv.pagerank(g, iterations=5), [graph] * 12))
    assert max(distance(result, scores) for result in results) < 2e-6
    del graph
    gc.collect()
    until(lambda: not folder.exists())


def test_a_forked_process_gets_workers_of_its_own(python):
    script = (
        "import gimv, multiprocessing\n"
        "def count(name): return len(gimv.components(name))\n"
        "print(count('grid:2'))\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool: \n"
        "    print(pool.apply(count, ['grid:3']))\n"
        "print(count('grid:4'))"
    )
    done = python("-W", "ignore", "-c", script)
    assert (done.stdout, done.stderr) == ("4\n9\n16\n", "")


def test_a_forked_process_can_use_a_graph_that_has_run(python):
    script = (
        "import gimv, multiprocessing\n"
        "graph = gimv.read('uniform:20:1')\n"
        "def total(): return round(gimv.pagerank(graph, iterations=2).to_numpy('pagerank').sum())\n"
        "total()\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool: print(pool.apply(total))"
    )
    done = python("-W", "ignore", "-c", script)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_call_after_the_workers_have_stopped_fails_at_once(python):
    script = (
        "import atexit\n"
        "atexit.register(lambda: gimv.components('grid:3'))\n"
        "import gimv; gimv.components('grid:2')"
    )
    assert "after interpreter shutdown" in python("-c", script).stderr


def test_a_partition_may_itself_call_gimv(cpu):
    def labelled(frame):
        return gimv.components(frame).to_pandas().set_axis(["src", "dst"], axis=1)

    pairs = pd.DataFrame({"src": [1, 3, 5, 7], "dst": [2, 4, 6, 8]})
    lazy = dd.from_pandas(pairs, npartitions=2).map_partitions(labelled, meta=pairs)
    assert gimv.read(lazy).edges == 8


def test_a_shuffled_dask_table_is_read_while_another_client_is_the_default(client):
    pairs = pd.DataFrame({"src": np.arange(100), "dst": np.arange(100) % 7})
    with gimv.Cluster(devices="cpu", dashboard=False):
        assert gimv.read(dd.from_pandas(pairs, npartitions=4).shuffle("dst")).edges == 100


def test_a_result_keeps_only_its_own_share_of_the_graph(cpu):
    ends = np.arange(100_000) * 3
    ids = gimv.read(pa.table({"src": ends, "dst": ends[::-1]}))._stored.open("ids", np.int64)
    while isinstance(ids.base, np.ndarray):
        ids = ids.base
    assert ids.nbytes == ends.nbytes


def test_smaller_jobs_add_up_to_waking_the_gpu(monkeypatch):
    started = []
    monkeypatch.setattr(local_session, "may_find", lambda _: True)
    monkeypatch.setattr(local_session, "is_started", lambda _: False)
    with gimv.Cluster() as cluster:
        session, worthy = cluster._session, gpus.WORTHY_ARCS_PER_CORE * gpus.CPU_COUNT
        monkeypatch.setattr(session, "_start", started.append)
        for arcs in [1000] * 10**5 + [worthy // 2]:
            session.grow_for(arcs)
        assert not started
        session.grow_for(worthy // 2)
        assert (started, session._awaited) == (["gpu"], {"cpu"}), "the CPU does that job"


@pytest.mark.parametrize("algorithm", [gimv.pagerank, gimv.components, gimv.triangles])
def test_a_small_budget_is_refused_before_the_graph_is_built(monkeypatch, algorithm):
    with gimv.Cluster(devices="cpu", host_memory="1MB"):
        assert gimv.read("rmat:17:1").vertices == 2**17, "only a run needs vectors"
        monkeypatch.delattr(sort, "divide")
        with pytest.raises(gimv.InputError, match=r"is 1,000,000\. That is for its 1,073,741,824"):
            algorithm("rmat:30")


@pytest.mark.gpu
@pytest.mark.parametrize("tol", [0.3, 1e-3, 1e-9])
def test_a_gpus_batches_end_on_the_iteration_that_converges(cpu, tol):
    def sudden(cluster):
        """Its residual falls slowly, and then at once."""
        return gimv.iterate(
            "grid:3",
            initial=100.0,
            combine2=lambda weight, value: value,
            combine_all="sum",
            assign=lambda old, _: old * 0.99 if old > 80 else old - tol / 100,
            tol=tol,
            dtype="float64",
            cluster=cluster,
        )

    with gimv.Cluster(devices="gpu") as gpu:
        for job in (lambda on: gimv.pagerank(MATRIX, tol=tol, dtype="float64", cluster=on), sudden):
            found, expected = job(gpu), job(cpu)
            assert found.report.iterations == expected.report.iterations
            assert distance(found, column(expected)) < 1e-9


@pytest.mark.gpu
@pytest.mark.cuda
@pytest.mark.parametrize(("devices", "share"), [("gpu", None), ("hybrid", 0.5)])
def test_a_cuda_error_in_this_process_is_survived(python, devices, share):
    script = f"""
import threading, cupy, gimv
from gimv.scheduler.running import epochs
trap = [cupy.RawKernel('extern "C" __global__ void f() {{ __trap(); }}', "f")]
execute = epochs.execute
def spy(session, plan, arcs):
    if trap:
        trap.pop()((1,), (1,), ())
    return execute(session, plan, arcs)
with gimv.Cluster(devices={devices!r}, cpu_share={share}):
    graph = gimv.read("grid:30")
    expected = gimv.pagerank(graph, iterations=9).to_numpy("pagerank")
    epochs.execute = spy
    for _ in range(2):
        result = gimv.pagerank(graph, iterations=9)
        print(abs(result.to_numpy("pagerank") - expected).sum() < 1e-6, result.report.recoveries)
    print("gpu" in {{each.kind for each in result.report.workers}})
"""
    done = python("-c", script)
    assert done.stdout == "True 1\nTrue 0\nTrue\n", done.stderr
