"""Building on a cluster's workers: who does it, in how much memory, and when things go wrong."""

import os
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from scipy import sparse
from support import as_matrix, distance, scipy_pagerank, start_team, until

import gimv
from gimv._readers.delimited import scanning
from gimv.scheduler.dashboard.calls import Call
from gimv.scheduler.graphs import builder
from gimv.tasks.building import context, sort

VERTICES = 3000


def write_edges(path, count, prefix=""):
    """With repeats. Returns the matrix that holds each edge's least weight."""
    rng = np.random.default_rng(0)
    src = np.arange(count) % VERTICES
    frame = pd.DataFrame({"src": src, "dst": (VERTICES * rng.random(count) ** 4).astype(int)})
    frame["weight"] = rng.integers(1, 9, count)
    least = frame.groupby(["src", "dst"], as_index=False).min()
    if prefix:
        frame[["src", "dst"]] = frame[["src", "dst"]].map(f"{prefix}{{:05}}".format)
    frame.to_csv(path, index=False)
    return sparse.csr_array((least["weight"], (least["src"], least["dst"])), (VERTICES, VERTICES))


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("gimv.scheduler.graphs.input.SMALL_EDGES", 0)
    monkeypatch.setattr(scanning, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(scanning, "PART_BYTES", 100_000)


@pytest.mark.gpu
@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize(("cpus", "gpus"), [(1, 1), (0, 2)])
def test_gpu_workers_sort(tmp_path, cpus, gpus):
    matrix = write_edges(tmp_path / "a.csv", 50_000)
    with start_team(cpus, gpus) as cluster, get_task_stream(cluster.client) as stream:
        graph = gimv.read(tmp_path / "a.csv", duplicates="min")
    assert (as_matrix(graph) != matrix).nnz == 0
    names = [task["key"][0] for task in stream.data]
    assert (names.count("gimv-sort"), names.count("gimv-fill-buckets")) == (2 * gpus, 0)


@pytest.mark.usefixtures("small_parts")
@pytest.mark.extended
def test_the_workers_of_another_host_build_and_keep_it(client, hire, tmp_path, monkeypatch):
    (tmp_path / "client").mkdir()
    workers = hire(a="one", b="one")
    monkeypatch.setenv("GIMV_SCRATCH", str(tmp_path / "client"))
    matrix = write_edges(path := tmp_path / "a.csv", 50_000, "v")
    scores = scipy_pagerank(matrix, 5)
    with gimv.Cluster(client, cpu_share=1):
        with get_task_stream(client) as stream:
            graph = gimv.read(path, duplicates="min")
        for step in ("gimv-scan", "gimv-fill-buckets", "gimv-sort"):
            assert len({task["worker"] for task in stream.data if task["key"][0] == step}) == 2
        workers |= hire(c="two")
        assert distance(gimv.pagerank(graph, iterations=5), scores) < 2e-6
        assert not list((tmp_path / "client").iterdir()), "the client holds no edges"

        graph.save(tmp_path / "a.gimv")
        stored = gimv.read(tmp_path / "a.gimv")
        assert distance(gimv.pagerank(stored, iterations=5), scores) < 2e-6
        assert len(list(tmp_path.glob("[ot]*/gimv-*/link"))) == 2, "each host maps the file"
        del stored

        graph.release()
        until(lambda: len(list(tmp_path.glob("[ot]*/gimv-*"))) == 1)
        for name in "ab":
            workers[name].kill()
        until(lambda: len(client.nthreads()) == 1)
        assert distance(gimv.pagerank(graph, iterations=5), scores) < 2e-6
    os.utime(path, (0, 0))
    workers["c"].kill()
    until(lambda: not client.nthreads())
    with pytest.raises(gimv.InputError, match=r"a\.csv has changed since it was read"):
        graph.save(tmp_path / "a.gimv")


@pytest.mark.usefixtures("small_parts")
@pytest.mark.extended
def test_a_worker_that_dies_while_building_is_done_without(client, hire, tmp_path, monkeypatch):
    workers, spread = hire(a=None, b=None), builder.Builder.map
    matrix, addresses = write_edges(tmp_path / "a.csv", 50_000), sorted(client.nthreads())

    def spy(self, step, calls):
        if step in (sort.fill_buckets, sort.finish) and workers:
            workers.popitem()[1].kill()
        return spread(self, step, calls)

    monkeypatch.setattr(builder.Builder, "map", spy)
    with pytest.warns(UserWarning, match="the worker at") as warned:
        graph = gimv.read(tmp_path / "a.csv", duplicates="min")
    assert (as_matrix(graph) != matrix).nnz == 0
    assert not workers
    assert named(warned) == addresses


def named(warned):
    found = (re.match(r"the worker at (\S+)", str(each.message)) for each in warned)
    return sorted(match[1] for match in found if match)


@pytest.mark.usefixtures("small_parts")
@pytest.mark.extended
def test_a_worker_that_dies_while_reading_is_named(client, hire, tmp_path, monkeypatch):
    workers, spread, listed = hire(a=None, b=None), builder.Builder.map, []
    matrix, before = write_edges(tmp_path / "a.csv", 50_000), set(client.nthreads())

    def spy(self, step, calls):
        workers["a"].kill()
        return spread(self, step, calls)

    monkeypatch.setattr(builder.Builder, "map", spy)
    monkeypatch.setattr(Call, "note_failure", lambda _, text: listed.append(text))
    with pytest.warns(UserWarning, match="the worker at") as warned:
        graph = gimv.read(tmp_path / "a.csv", duplicates="min")
    assert (as_matrix(graph) != matrix).nnz == 0
    assert named(warned) == list(before - set(client.nthreads()))
    assert [text.split()[3] for text in listed] == named(warned), "on the dashboard"


@pytest.mark.extended
def test_memory_follows_the_budget_and_not_the_edges(tmp_path):
    matrix, budget = write_edges(tmp_path / "a.csv", 2_100_000), context.LEAST_MEMORY
    assert (tmp_path / "a.csv").stat().st_size > 5 * budget

    def measure():
        tracemalloc.start()  # it sees NumPy's arrays, and the worker is in this process
        try:
            gimv.read(tmp_path / "a.csv", duplicates="min").save(tmp_path / "a.gimv")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with gimv.Cluster(devices="cpu", host_memory=budget, dashboard=False):
        write_edges(tmp_path / "small.csv", 400_000)
        gimv.read(tmp_path / "small.csv", duplicates="min").save(tmp_path / "a.gimv")  # loads code
        peak = min(measure(), measure())  # whatever else the process allocates is counted too
    assert peak < 1.25 * budget
    assert (as_matrix(gimv.read(tmp_path / "a.gimv")) != matrix).nnz == 0


FILL_UP = """
import os, sys, gimv
for size in range(200, 3000, 150):
    os.system(f"mount -o remount,size={size}k small")
    try:
        gimv.convert("a.csv", "small/a.gimv")
    except gimv.RunError as error:
        message = str(error)  # its traceback may hold the graph that could not be written
    else:
        sys.exit(print(gimv.read("small/a.gimv").edges))
    print(message, os.listdir("small"))
"""


@pytest.mark.extended
def test_a_full_disk_at_any_step_is_an_error_that_leaves_nothing(tmp_path):
    if os.geteuid() or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("mounting a small file system needs root")
    matrix = write_edges(tmp_path / "a.csv", 40_000)
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs none small && GIMV_SCRATCH=small exec "$@"'
    command = ["unshare", "-m", "sh", "-c", script, "sh", sys.executable, "-c", FILL_UP]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    *failures, edges = done.stdout.splitlines()
    assert edges == str(matrix.nnz), done.stderr
    assert len(failures) > 5
    for message in failures:
        assert message.endswith(("more room. []", "No space left on device []"))


@pytest.mark.usefixtures("small_parts")
def test_an_interrupt_while_asking_for_the_lease_gives_it_back(distributed_cpu, monkeypatch):
    connection = distributed_cpu._session._connection

    def interrupted(granted, _):
        monkeypatch.undo()
        granted.result()
        raise KeyboardInterrupt

    monkeypatch.setattr(connection, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gimv.read("grid:9")
    client = connection.client
    until(lambda: not client.sync(client.scheduler.semaphore_value, name="gimv-epoch"))
