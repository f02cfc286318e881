"""Graphs past GPU memory and past host memory."""

import gc
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import (
    beside,
    column,
    distance,
    random_matrix,
    scipy_labels,
    scipy_pagerank,
    start_team,
    until,
)

import gimv
from gimv._algorithms.pagerank import _program
from gimv.tasks.devices.allocation import Tier
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.graph.blocks import sweep_blocks
from gimv.tasks.memory.tile_cache import TileCache
from gimv.tasks.operators.sweep import SweepJob
from gimv.tasks.worker import worker_graph
from gimv.tasks.worker.job import Homes


@pytest.fixture(scope="module", params=[False, True], ids=["unweighted", "weighted"])
def case(request):
    matrix = random_matrix(120_000, 3_000_000, weighted=request.param)
    return gimv.read(matrix), scipy_pagerank(matrix, 8), scipy_labels(matrix)


@pytest.fixture(scope="module")
def both(distributed):
    with start_team(1, 1, distributed=distributed) as cluster:
        yield cluster


def least(graph, cluster, budget, algorithm=gimv.pagerank, **options):
    """A budget that is too small is refused with the bytes needed."""
    message = f"{budget} is 1,000"
    with (
        beside(cluster, **{budget: 1000}, **options),
        pytest.raises(gimv.InputError, match=message) as refusal,
    ):
        algorithm(graph)
    return int(re.search(r"at least ([\d,]+) bytes", str(refusal.value))[1].replace(",", ""))


def check(case):
    graph, scores, _ = case
    for _ in range(2):  # the second run finds blocks already on their way
        result = gimv.pagerank(graph, iterations=8)
        assert distance(result, scores) < 2e-6
        assert result.report.recoveries == 0
    return result.report


@pytest.mark.parametrize("extra", [0, 2_000_000])
def test_a_cpu_reads_what_does_not_fit_from_disk(case, either_cpu, extra):
    with beside(either_cpu, host_memory=least(case[0], either_cpu, "host_memory") + extra):
        report = check(case)
    assert report.epochs[-1].disk_bytes > 0
    assert extra / 2 <= report.workers[0].block_bytes <= extra
    assert "read from disk" in report.explain()


@pytest.mark.gpu
@pytest.mark.parametrize("extra", [0, 1_000_000])
@pytest.mark.parametrize("share", [0.0, 0.3])
def test_a_gpu_streams_what_does_not_fit(case, both, extra, share):
    graph, _, labels = case
    budget = least(graph, both, "gpu_memory", devices="gpu") + extra
    with beside(both, cpu_share=share, gpu_memory=budget):
        report = check(case)
    assert report.epochs[-1].streamed_bytes > report.epochs[-1].disk_bytes == 0
    assert 0 < max(worker.gpu_bytes for worker in report.workers) <= budget

    budget = least(graph, both, "gpu_memory", gimv.components, devices="gpu") + extra
    with beside(both, cpu_share=share, gpu_memory=budget):
        labelled = gimv.components(graph)
    np.testing.assert_array_equal(column(labelled), labels)
    assert labelled.report.epochs[-1].streamed_bytes > labelled.report.recoveries == 0


@pytest.mark.gpu
def test_a_gpu_streams_from_memory_and_disk_at_once(case, both):
    on_gpu = least(case[0], both, "gpu_memory", devices="gpu") + 500_000
    on_host = least(case[0], both, "host_memory", devices="gpu") + 1_000_000
    with beside(both, devices="gpu", gpu_memory=on_gpu, host_memory=on_host):
        epoch = check(case).epochs[-1]
    assert epoch.streamed_bytes > epoch.disk_bytes > 0


@pytest.mark.gpu
@pytest.mark.usefixtures("tiles_at_once")
def test_graphs_take_turns_in_a_small_budget(both):
    graphs = [gimv.read("uniform:15:64", seed=seed, cluster=both) for seed in range(3)]
    expected = [column(gimv.pagerank(graph, iterations=3, cluster=both)) for graph in graphs]
    with beside(both, devices="gpu", gpu_memory="14MB"):
        for graph, scores in 2 * list(zip(graphs, expected, strict=True)):
            result = gimv.pagerank(graph, iterations=3)
            assert distance(result, scores) < 1e-6
            assert (result.report.recoveries, result.report.epochs[-1].streamed_bytes) == (0, 0)


@pytest.mark.gpu
@pytest.mark.usefixtures("tiles_at_once")
def test_running_out_of_gpu_memory_shrinks_the_resident_set(both, distributed):
    def squeeze(on):
        """The allocator now fails before the plan says so, as when a neighbour grows."""
        from gimv.tasks.worker.current import current_state

        device = current_state().device
        usual = type(device).budget
        device.budget = lambda nbytes: usual(device, 30_000_000 if on else nbytes)

    graph = gimv.read("uniform:17:64", cluster=both)
    with beside(both, devices="cpu"):
        expected = column(gimv.pagerank(graph, iterations=5))
    graph.release()
    with start_team(0, 1, distributed=distributed) as cluster:
        gimv.components(graph)
        session, [gpu] = cluster._session, cluster._session.workers(wait=True)
        session.result(session.submit("squeeze", gpu.address, squeeze, True), [gpu.address])
        try:
            result = gimv.pagerank(graph, iterations=5)
        finally:
            session.result(session.submit("squeeze", gpu.address, squeeze, False), [gpu.address])
    assert distance(result, expected) < 1e-6
    assert result.report.recoveries >= 1
    assert result.report.epochs[-1].streamed_bytes > 0
    assert "ran out of memory" in result.report.explain()


@pytest.mark.usefixtures("tiles_at_once")
def test_a_cpu_that_runs_out_of_memory_goes_on_from_disk(case, either_cpu, monkeypatch):
    graph, scores, _ = case
    failures, empty = [MemoryError("no room")], CpuDevice.empty

    def failing(device, shape, dtype):
        if failures and dtype == np.uint8:
            raise failures.pop()
        return empty(device, shape, dtype)

    graph.release()
    monkeypatch.setattr(CpuDevice, "empty", failing)
    with beside(either_cpu):
        result = gimv.pagerank(graph, iterations=8)
        until(
            lambda: (gc.collect(), not any(type(each) is SweepJob for each in gc.get_objects()))[1]
        )
    assert distance(result, scores) < 2e-6
    assert result.report.recoveries == 1
    assert result.report.epochs[-1].disk_bytes > 0


@settings(max_examples=25)
@example(moves=[([2, 2, 10], 0), ([4, 4, 10], 10**7), ([4, 4, 14], 0)])
@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 30), min_size=3, max_size=3), st.integers(0, 10**6)),
        min_size=2,
        max_size=6,
    )
)
def test_a_tile_cache_is_right_after_any_moves(case, tmp_path, moves):
    """Freed slabs are overwritten, so a schedule that still points at one gives a wrong sum."""
    stored, device = case[0]._stored, CpuDevice()
    blocks = [
        replace(block, sparse=i % 7 < 3)
        for i, block in enumerate(sweep_blocks(stored, device.pool))
    ]
    kernels = device.compile(_program(9, 0.85, None, "float32", False).trace())
    cache = TileCache(device, stored.incoming, blocks, None, str(tmp_path))
    freed = []

    def allocate(nbytes):
        array = np.empty(nbytes, np.uint8)
        return array, lambda: (array.fill(255), freed.append(array))

    cache._resident = Tier(allocate)
    for cuts, spare in moves:
        start, middle, stop = sorted(cuts)
        cache.place(Homes(start, middle, middle, stop), kernels, (spare, spare), lambda: None)
        sent = np.ones((stored.manifest.connected, 1), np.float32)
        cache.sweep(sent, combined := np.zeros_like(sent), lambda: None)
        assert combined.sum(dtype=float) == sum(block.arcs for block in blocks[start:stop])
    cache.clear()


@pytest.mark.gpu
def test_a_full_gpu_orders_later_results_by_a_pinned_table(monkeypatch):
    matrix, sizes, pinned = random_matrix(120_000, 1_000_000), [], worker_graph.pinned
    monkeypatch.setattr(
        worker_graph, "pinned", lambda size, device: sizes.append(size) or pinned(size, device)
    )
    graph, expected = gimv.read(matrix), scipy_pagerank(matrix, 3)
    gc.collect()  # an earlier test's failed task may still hold some of the GPU
    with start_team(0, 1) as gpu, beside(gpu, gpu_memory=least(graph, gpu, "gpu_memory")):
        for count in (0, 1, 1):
            assert distance(gimv.pagerank(graph, iterations=3), expected) < 2e-6
            assert sizes == [4 * graph.vertices] * count
