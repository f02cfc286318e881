"""Scratch on a file system that several machines mount, such as NFS. The machines are made up."""

import gc
from contextlib import ExitStack

import pytest
from support import dask_worker, distance, random_matrix, scipy_pagerank, until

import gimv
from gimv.tasks.system import machines
from gimv.tasks.system.scratch import Scratch, new_name

POSE = "from gimv.tasks.system import machines as m; m.UNSHARED = (); m.machine = lambda: {!r}"


@pytest.fixture
def become(tmp_path, monkeypatch):
    def become(name):
        monkeypatch.setattr(machines, "machine", lambda: name)
        machines.suffix.cache_clear()

    monkeypatch.setenv("GIMV_SCRATCH", str(tmp_path))
    monkeypatch.setattr(machines, "UNSHARED", ())
    yield become
    machines.suffix.cache_clear()


def test_a_machine_neither_opens_nor_clears_anothers_folder(become, tmp_path):
    become("a")
    (theirs := tmp_path / ((name := new_name()) + machines.suffix(tmp_path))).mkdir()
    (theirs / "token").touch()  # it has no lock that can be seen
    become("b")
    assert Scratch.find(name) is None
    mine = Scratch.create(name, 0)
    assert (mine.name, mine.path != theirs, theirs.exists()) == (name, True, True)
    become("a")
    Scratch.create(new_name(), 0).close()
    assert list(tmp_path.iterdir()) == [mine.path], "it clears what it has itself abandoned"


@pytest.mark.extended
def test_each_machine_keeps_its_own_copy(client, tmp_path):
    matrix = random_matrix(50_000, 400_000)
    with ExitStack() as stack:
        for name in "ab":
            options = {"flags": ["--preload", POSE.format(name)], "GIMV_SCRATCH": str(tmp_path)}
            stack.enter_context(dask_worker(client.scheduler.address, name, **options))
        client.wait_for_workers(2, timeout=100)
        with gimv.Cluster(client, cpu_share=1):
            ranks = gimv.pagerank(graph := gimv.read(matrix), iterations=5)
            assert distance(ranks, scipy_pagerank(matrix, 5)) < 2e-6
            assert len(ranks.report.epochs[-1].shares) == 2
            assert len(list(tmp_path.glob("gimv-*-on-*"))) == 2
            del graph, ranks
            gc.collect()
            until(lambda: not list(tmp_path.glob("gimv-*")))
