"""Each device's kernels without a cluster, against SciPy. This is the file to sanitize."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from support import as_matrix, gpu_device, random_matrix, scipy_labels, scipy_pagerank

import gimv
from gimv._algorithms.pagerank import _program
from gimv.tasks.arrays import Span
from gimv.tasks.devices.cpu import sweep as cpu_sweep
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.graph import subrows
from gimv.tasks.graph.blocks import sweep_blocks
from gimv.tasks.graph.layout import SPARSE, TIGHT, slice_work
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
    blocks = spec.cut(stored, device.pool)
    plans = [subrows.plan_subrows(stored.incoming, each, 0) for each in blocks]
    assert [each.work for each in blocks] == [slice_work(plan.slices).sum() for plan in plans]
    slices = np.concatenate([plan.slices for plan in plans])
    assert TIGHT in slices["width"]
    assert SPARSE + 1 in slices["segment"]
    expected = scipy_pagerank(matrix if weighted else matrix != 0, 2)
    assert np.abs(run(spec, graph, device, tmp_path, 2)[:, 0] - expected).sum() < 2e-6


@pytest.mark.extended
@pytest.mark.parametrize("gathers", [False, True])
@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(("dtype", "weighted"), [("float32", False), ("float64", True)])
def test_a_cpu_is_right_with_or_without_gathers(
    tmp_path, monkeypatch, dtype, weighted, tiled, gathers
):
    """Rows of every length up to 300 give slices of every width, with padding in their rounds."""
    monkeypatch.setattr(cpu_sweep, "gathers_fast", lambda: gathers)
    rng, rows = np.random.default_rng(2), np.arange(300).repeat(np.arange(300))
    matrix = random_matrix(200_000, 200_000, 1, True)
    for columns in (rng.integers(0, 2000, len(rows)), rng.integers(0, 200_000, len(rows))):
        matrix = matrix + sparse.csr_array((rng.random(len(rows)), (columns, rows)), matrix.shape)
    spec = replace(SweepSpec.of(_program(200_000, 0.85, None, dtype, weighted)), tiled=tiled)
    assert spec.traced.is_product
    found = run(spec, gimv.read(matrix), CpuDevice(), tmp_path, 2)
    expected = scipy_pagerank(matrix if weighted else matrix != 0, 2)
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-5)


def test_only_an_ordinary_product_may_gather():
    for weighted in (False, True):
        product = _program(9, 0.85, None, "float32", weighted)
        assert replace(product, combine2=lambda weight, sent: sent * weight).trace().is_product
        assert replace(product, combine2=lambda _, sent: sent).trace().is_product != weighted
        for change in ({"combine_all": "max"}, {"combine2": lambda weight, sent: sent + weight}):
            assert not replace(product, **change).trace().is_product


@pytest.mark.extended
def test_programs_that_sweep_alike_share_their_schedules(graph, device, tmp_path):
    stored, plain = graph._stored, _program(graph.vertices, 0.85, None, "float32", False)
    worker_graph = WorkerGraph(StoredGraph.find(stored.folder.name), device, str(tmp_path))
    blocks, schedules = sweep_blocks(stored, device.pool), []
    for program in (plain, replace(plain, initial=lambda v: 0), replace(plain, combine_all="max")):
        job = SweepSpec.of(program).open(worker_graph, blocks)
        job.arrange(Homes(0, 0, 0, len(blocks)), 0, 0, lambda: None)
        schedules.append(job.holding._steps[0])
    worker_graph.close()
    assert schedules[0] is schedules[1] is not schedules[2]


@pytest.mark.gpu
@pytest.mark.parametrize("slot_bytes", [1 << 19, 1 << 30])
def test_streamed_blocks_cross_in_batches(graph, tmp_path, slot_bytes):
    """A move leaves gaps between the blocks in host memory, and changes their batches."""
    stored, device = graph._stored, gpu_device()
    spec = SweepSpec.of(_program(graph.vertices, 0.85, None, "float32", False))
    blocks = spec.cut(stored, device.pool)
    worker_graph = WorkerGraph(StoredGraph.find(stored.folder.name), device, str(tmp_path))
    job, (offsets, columns, _) = spec.open(worker_graph, blocks), stored.incoming
    arcs = sparse.csr_array((np.ones(len(columns)), columns, offsets), (len(job.sent),) * 2)
    sent, found = np.random.default_rng(0).random((2, *job.sent.shape), np.float32)
    device.write(sent, job.sent)
    for start, end in ((5, len(blocks) - 5), (0, len(blocks)), (2, 20)):
        homes = Homes(0, start, end, len(blocks), slot_bytes=slot_bytes)
        job.arrange(homes, 0, 1 << 30, lambda: None)
        assert len(job.holding._stream.order) - start < (end - start) / 2
        job.sweep(0, lambda: None)
        device.read(job.combined, found)
        job.clear(Span(0, len(found)))
        np.testing.assert_allclose(found, arcs @ sent, rtol=1e-5)
    worker_graph.close()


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
