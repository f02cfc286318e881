"""Leiden on shards finds the labels of one host. Here the hosts are threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import random_matrix, table

import gimv
from gimv.tasks.algorithms.leiden import Leiden, modularity
from gimv.tasks.arrays import Span
from gimv.tasks.building.context import BuildContext
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.operators import cpu_level, sharded_level
from gimv.tasks.operators.host import Host, ShardHost

pytestmark = pytest.mark.usefixtures("cpu")


class ThreadHosts:
    """Stands in for `Hosts`."""

    def __init__(self, me, posts, barrier):
        self.me, self.count, self._posts, self._barrier = me, len(posts), posts, barrier

    def tell(self, note):
        self._posts[self.me] = note
        self._barrier.wait()
        notes = list(self._posts)
        self._barrier.wait()
        return notes

    def swap(self, parcels):
        copies = [[array.copy() for array in parcel] for parcel in parcels]
        return [theirs[self.me] for theirs in self.tell(copies)]

    def share(self, *arrays):
        return self.swap([arrays] * self.count)

    def add_up(self, array):
        array[:] = sum(self.tell(array.copy()))


def shard_of(stored, rows):
    """The other rows lead to vertex 0, with a weight that would show."""

    def held_csr(side):
        offsets, *arrays = stored.incoming if side == "in" else stored.outgoing
        arcs = slice(*offsets[list(rows)])
        kept = [None if a is None else np.full_like(a, 99 * i) for i, a in enumerate(arrays)]
        for whole, part in zip(arrays, kept, strict=True):
            if whole is not None:
                part[arcs] = whole[arcs]
        return offsets, *kept

    known = {name: getattr(stored, name) for name in ("manifest", "rank", "position")}
    return SimpleNamespace(held_rows=rows, held_csr=held_csr, **known)


def on_shards(method, stored, shares, budget=None):
    """What each host finds. They have different numbers of threads."""
    cuts = (np.r_[0, shares, 1] * stored.manifest.connected).astype(int).tolist()
    count = len(cuts) - 1
    posts, barrier = [None] * count, threading.Barrier(count, timeout=100)

    def run(me):
        context = BuildContext(CpuDevice(), budget)
        context.pool.threads = 1 + me
        shard = shard_of(stored, Span(*cuts[me : me + 2]))
        try:
            return method(ShardHost(context, ThreadHosts(me, posts, barrier), shard))
        except threading.BrokenBarrierError:
            return None
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(run, range(count)))


def assert_same(graph, shares, resolution=1.0, refines=True):
    stored, greatest = graph._stored, graph._weight_extremes[2] if graph.weighted else None
    method = Leiden(resolution, 3, greatest, refines)
    expected = method(Host(stored, None))
    for found in on_shards(method, stored, shares):
        np.testing.assert_array_equal(found.labels, expected.labels)
        assert found[1:] == expected[1:]
    measure = partial(modularity, expected.labels, resolution, greatest)
    assert set(on_shards(measure, stored, shares)) == {measure(Host(stored, None))}


@settings(max_examples=15)
@given(
    edges=st.lists(
        st.tuples(*[st.integers(0, 24)] * 2, st.integers(0, 5)), min_size=1, max_size=70
    ),
    directed=st.booleans(),
    resolution=st.sampled_from([0, 1, 3]),
    shares=st.lists(st.floats(0, 1), min_size=1, max_size=2).map(sorted),
)
def test_any_small_graph_cut_anywhere(edges, directed, resolution, shares):
    graph = gimv.read(table(*edges), directed=directed, duplicates="sum", vertices=range(25))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gimv.tasks.algorithms.leiden.MOST_ATTEMPTS", 1)
        patch.setattr(sharded_level, "LEAST_PIECE_ARCS", 8)
        assert_same(graph, shares, resolution)


@pytest.mark.parametrize("refines", [False, pytest.param(True, marks=pytest.mark.extended)])
@pytest.mark.parametrize("kind", ["rmat", "float32", "float64"])
def test_batches_that_the_hosts_choose_for_together(monkeypatch, kind, refines):
    monkeypatch.setattr(cpu_level, "PIECE_ARCS", 100)
    monkeypatch.setattr(sharded_level, "LEAST_PIECE_ARCS", 2000)
    monkeypatch.setattr("gimv.tasks.algorithms.leiden.MOST_ATTEMPTS", 1)
    if kind == "rmat":
        graph = gimv.read("rmat:11")
    else:
        matrix = random_matrix(3000, 15_000).astype(kind)
        matrix.data[:] = np.random.default_rng(0).random(matrix.nnz)
        graph = gimv.read(matrix, undirected=kind == "float32", duplicates="sum")
    assert_same(graph, [0.05, 0.4], refines=refines)
