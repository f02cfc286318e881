"""Each device's kernels without a cluster, against SciPy. This is the file to sanitize."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from support import as_matrix, random_matrix, scipy_labels, scipy_pagerank

import gimv
from gimv._algorithms.pagerank import _program
from gimv.tasks.arrays import Span
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.graph import subrows
from gimv.tasks.graph.layout import SPARSE, TIGHT
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.operators.sweep import SweepSpec
from gimv.tasks.operators.union_find import ForestSpec
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.worker_graph import WorkerGraph


@pytest.fixture(scope="module")
def graph():
    return gimv.read(random_matrix(200_000, 500_000, weighted=True))


def run(spec, graph, device, folder, iterations):
    """An owner and a helper on one device, each with blocks in every home that it has.

    The helper's results come through shared memory and from the device in turn.
    """
    stored = graph._stored
    blocks = spec.cut(stored, device.pool)
    graphs = [
        WorkerGraph(StoredGraph.find(stored.folder.name), device, str(folder)) for _ in range(2)
    ]
    owner, helper = jobs = [spec.open(worker_graph, blocks) for worker_graph in graphs]
    half, rows = len(blocks) // 2, Span(0, stored.manifest.connected)
    for job, start, stop in ((owner, 0, half), (helper, half, len(blocks))):
        spilled = 3 * spec.needs(stored.manifest).packed
        streamed = 3 * (device.kind == "gpu")
        homes = Homes(start, start + spilled, start + spilled + streamed, stop)
        job.arrange(homes, 0, 0, lambda: None)
    sums = owner.start(Span(0, graph.vertices), None)
    shared = graphs[0].buffers.take(helper.combined.nbytes)[0].array
    shared = shared.view(helper.combined.dtype).reshape(helper.combined.shape)
    for iteration in range(iterations):
        device.write(owner.sent, helper.sent)
        for job in jobs:
            job.sweep(iteration, lambda: None)
        device.read(helper.combined, shared)
        owner.merge(rows, helper.combined if iteration % 2 else shared)
        helper.clear(rows)
        sums = owner.update(iteration, sums)
    values = np.empty(owner.values.shape, owner.values.dtype)
    device.gather(owner.values, stored.position, values)
    for worker_graph in graphs:
        worker_graph.close()
    return values


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(("dtype", "weighted"), [("float32", False), ("float64", True)])
def test_sums(graph, device, tmp_path, dtype, weighted, tiled):
    spec = replace(SweepSpec.of(_program(graph.vertices, 0.85, None, dtype, weighted)), tiled=tiled)
    matrix = as_matrix(graph)
    expected = scipy_pagerank(matrix if weighted else matrix != 0, 2)
    assert np.abs(run(spec, graph, device, tmp_path, 2)[:, 0] - expected).sum() < 2e-6


@pytest.mark.parametrize(("dtype", "weighted"), [("float32", False), ("float64", True)])
def test_tight_slices_and_several_bands(device, tmp_path, monkeypatch, dtype, weighted):
    monkeypatch.setattr(subrows, "BAND", 1)
    near = np.random.default_rng(1).random((1200, 1200))
    matrix = sparse.block_diag([near * (near > 0.4), random_matrix(300_000, 200_000, 1, True)])
    matrix = sparse.csr_array(matrix)
    matrix.eliminate_zeros()
    graph = gimv.read(matrix)
    spec, stored = (
        SweepSpec.of(_program(graph.vertices, 0.85, None, dtype, weighted)),
        graph._stored,
    )
    plans = [
        subrows.plan_subrows(stored.incoming, each, 0) for each in spec.cut(stored, device.pool)
    ]
    slices = np.concatenate([plan.slices for plan in plans])
    assert TIGHT in slices["width"]
    assert SPARSE + 1 in slices["segment"]
    expected = scipy_pagerank(matrix if weighted else matrix != 0, 2)
    assert np.abs(run(spec, graph, device, tmp_path, 2)[:, 0] - expected).sum() < 2e-6


def test_a_cpu_keeps_no_array_for_a_graph_that_has_gone(graph, tmp_path):
    spec = SweepSpec.of(_program(graph.vertices, 0.85, None, "float32", False))
    run(spec, graph, CpuDevice(), tmp_path, 1)  # compiles, which is slow when traced
    tracemalloc.start()
    try:
        run(spec, graph, device := CpuDevice(), tmp_path, 1)
        gc.collect()
        traces = tracemalloc.take_snapshot().traces
    finally:
        tracemalloc.stop()
    kept = sum(each.size for each in traces if each.domain == np.lib.tracemalloc_domain)
    assert kept < 4096, device


@pytest.mark.parametrize("tiled", [False, True])
def test_maxima_of_vectors(graph, device, tmp_path, tiled):
    program = replace(
        _program(graph.vertices, 0.85, None, "float32", True),
        width=3,
        initial=lambda v: (1, 2, -1),
        send=lambda value, v: value,
        combine_all="max",
        assign=lambda old, arriving, v: arriving,
        sums={"first": lambda old, new, v: old[0]},
        residual_floor=None,
    )
    arcs, expected = as_matrix(graph).tocoo(), np.full((graph.vertices, 3), -np.inf, np.float32)
    np.maximum.at(
        expected, arcs.col, np.outer(arcs.data.astype(np.float32), np.float32([1, 2, -1]))
    )
    spec = replace(SweepSpec.of(program), tiled=tiled)
    np.testing.assert_array_equal(run(spec, graph, device, tmp_path, 1), expected)


def test_union_find(graph, device, tmp_path):
    labels = run(ForestSpec(), graph, device, tmp_path, 2)
    np.testing.assert_array_equal(labels[:, 0], scipy_labels(as_matrix(graph)))
