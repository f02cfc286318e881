"""The builder and the generators, on each device, against SciPy."""

from itertools import cycle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import as_matrix, gpu_device

import gimv
from gimv.scheduler.graphs import builder, loading
from gimv.tasks.building import context, renumber
from gimv.tasks.building.batches import Batch
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.devices.cpu import radix
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.graph import id_table
from gimv.tasks.graph.blocks import sweep_blocks
from gimv.tasks.graph.edges import Generated
from gimv.tasks.graph.layout import SEGMENT


def built(parts, recipe, device, workers=1, memory=None):
    """Runs the steps in this process, divided as they would be among ``workers``."""

    sizes = cycle([1, 3])  # workers may differ in memory

    def run(allowance, step, *arguments):
        chosen = device if allowance.kind == device.kind else CpuDevice()
        with context.BuildContext(chosen, memory and memory * next(sizes)) as mine:
            return step(mine, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder, "run_here", run)
        patch.setattr("gimv.scheduler.graphs.input.SMALL_EDGES", 0)
        patch.setattr(radix, "is_numpy_slow", lambda: workers > 1)  # so that both sorts are tried
        patch.setattr(builder.Builder, "size", workers)
        recruited = {"kind": device.kind, "gpu_bytes": (memory or 2**40) // workers**2}
        patch.setattr(builder.Builder, "recruit", lambda self, *_: vars(self).update(recruited))
        patch.setattr(
            builder.Builder, "_allowance", lambda self, _: context.Allowance(self.kind, 2)
        )
        if memory:  # many chunks, buckets and passes
            patch.setattr(context, "LEAST_MEMORY", 1)
            patch.setattr(renumber, "LEAST_MERGED", 1)
            patch.setattr(device, "free_bytes", lambda: memory)
        source = loading.Input(parts, lambda results: [*results, recipe][-1], 0)
        return loading.load(source, None, lambda _: None).local


def arcs(csr, ids):
    rows = np.repeat(np.arange(len(csr.offsets) - 1), np.diff(csr.offsets))
    keys = rows << 32 | csr.columns
    assert (np.diff(keys) > 0).all(), "rows must be sorted and free of repeats"
    weights = [1] * len(rows) if csr.weights is None else csr.weights.tolist()
    ends = zip(ids[rows].tolist(), ids[csr.columns].tolist(), strict=True)
    return dict(zip(ends, weights, strict=True))


@settings(max_examples=60)
@given(
    edges=st.lists(
        st.tuples(st.integers(0, 12), st.integers(0, 12), st.integers(-3, 3)),
        min_size=1,
        max_size=80,
    ),
    spread=st.sampled_from([1, 10**15, "text"]),
    workers=st.sampled_from([1, 3]),
    dtype=st.sampled_from([None, "int64", "float32", "float64"]),
    directed=st.booleans(),
    duplicates=st.sampled_from(["min", "max", "sum"]),
    small_steps=st.booleans(),
)
def test_listed_edges(device, edges, spread, workers, dtype, directed, duplicates, small_steps):
    src, dst, weights = (np.array(each) for each in zip(*edges, strict=True))
    scale = 1 if spread == "text" else spread
    src, dst, lone = (src - 5) * scale, (dst - 5) * scale, 9 * scale
    batches = [
        Batch(
            src[at : at + 9],
            dst[at : at + 9],
            weights[at : at + 9].astype(dtype) if dtype else None,
        )
        for at in range(0, len(edges), 9)
    ]
    if spread == "text":  # one text id makes all the others text
        src, dst, lone = src.astype(str), dst.astype(str), "lone"
    parts = [
        lambda intake, batch=batch: intake.add(batch)
        for batch in [*batches, Batch(pa.array([lone]))]
    ]
    recipe = Recipe(directed, duplicates, weighted=bool(dtype))
    graph = built(parts, recipe, device, workers, 2000 if small_steps else None)

    groups = {}
    for u, v, weight in zip(src.tolist(), dst.tolist(), weights.tolist(), strict=True):
        for arc in {(u, v)} if directed else {(u, v), (v, u)}:
            groups.setdefault(arc, []).append(weight if dtype else 1)
    merge = {"min": min, "max": max, "sum": sum}[duplicates]
    ids = id_table.assemble(graph.manifest.id_kind, graph.open).to_numpy(zero_copy_only=False)
    assert ids.tolist() == sorted({*src, *dst, lone})
    assert arcs(graph.outgoing, ids[graph.rank]) == {
        arc: merge(each) for arc, each in groups.items()
    }
    assert arcs(graph.incoming, ids[graph.rank]) == {
        arc[::-1]: merge(each) for arc, each in groups.items()
    }
    manifest = graph.manifest
    assert manifest.connected == len(ids) - 1
    assert manifest.self_loops == sum(u == v for u, v in groups)
    assert manifest.edges + manifest.duplicates == len(edges)
    assert manifest.weights_differed == any(len(set(each)) > 1 for each in groups.values())


@pytest.mark.gpu
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(
    "rule",
    [Generated("rmat", 13, 16, 2**63 + 5), Generated("uniform", 11, 3), Generated("grid", 37)],
)
def test_generators_are_the_same_on_the_gpu(rule, directed):
    first, second = (built(rule, Recipe(directed), each) for each in (CpuDevice(), gpu_device()))
    assert first.manifest == second.manifest
    for name in first.manifest.arrays:
        assert (first.folder.path / name).read_bytes() == (second.folder.path / name).read_bytes()


@pytest.mark.parametrize("workers", [1, 3])
def test_short_rows_fill_several_buckets(workers):
    """A bucket's rows take 16 bits, however few arcs they have."""
    src = np.random.default_rng(0).permutation(150_000)
    dst, weights = np.roll(src, 1), np.arange(len(src))
    parts = [lambda intake: intake.add(Batch(src, dst, weights))] * 2
    graph = built(parts, Recipe(True, "sum", weighted=True), CpuDevice(), workers)
    expected = dict(zip(zip(src, dst, strict=True), 2 * weights, strict=True))
    assert arcs(graph.outgoing, graph.rank) == expected


def test_grid_is_a_lattice():
    import networkx as nx

    lattice = nx.grid_2d_graph(7, 7)
    assert (
        as_matrix(gimv.read("grid:7")) != nx.adjacency_matrix(lattice, sorted(lattice))
    ).nnz == 0


def test_rmat_follows_graph500():
    scale, graph = 14, gimv.read("rmat:14", directed=True)
    matrix = as_matrix(graph)
    assert graph.vertices == 2**scale
    assert not matrix.diagonal().any()
    # The busiest source has all its bits in the likelier half. A destination with k bits in the
    # less likely one is then drawn with chance 0.57^(scale - k) 0.19^k.
    ones = np.bitwise_count(np.arange(1, 2**scale))
    expected = (1 - np.exp(-(16 << scale) * 0.57 ** (scale - ones) * 0.19**ones)).sum()
    degrees = matrix.sum(axis=1)
    assert degrees.max() == pytest.approx(expected, rel=0.06)
    assert abs(np.corrcoef(degrees[1:], ones)[0, 1]) < 0.03, "ids must be shuffled"


def test_uniform_is_uniform_and_seeded():
    first, again, other = (as_matrix(gimv.read("uniform:12:8", seed=seed)) for seed in (1, 1, 2))
    degrees = first.sum(axis=1)
    assert (degrees.mean(), degrees.var()) == pytest.approx((16, 16), rel=0.1)
    assert (first != first.T).nnz == (first != again).nnz == 0 < (first != other).nnz


@pytest.mark.parametrize("name", ["rmat:18:4", "grid:400", "grid:2"])
def test_blocks_cover_each_arc_once(name):
    stored = gimv.read(name)._stored
    offsets, columns, _ = stored.incoming
    covered = np.zeros(len(columns), int)
    for block in sweep_blocks(stored, CpuDevice().pool):
        span = slice(offsets[block.rows.start], offsets[block.rows.stop])
        inside = (block.columns.start <= columns[span]) & (columns[span] < block.columns.stop)
        assert inside.sum() == block.arcs <= max(len(columns) // 32, 1)
        covered[span] += inside
    assert (covered == 1).all()


def test_a_cpu_is_offered_the_hub_blocks_that_are_dearest_to_stream():
    stored = gimv.read("rmat:19:8")._stored
    blocks = sweep_blocks(stored, CpuDevice().pool)
    hubs = [block for block in blocks if block.columns.stop <= SEGMENT]
    assert list(blocks[: len(hubs)]) == hubs
    densities = np.array([block.nbytes / block.work for block in hubs])
    assert (np.diff(densities) < 0.1).all()
    assert densities[0] > densities[-1] + 0.3


@pytest.mark.parametrize("bits", [0, 1, 11, 12, 34, 47, 62])
@pytest.mark.parametrize("count", [0, 1, 5000])
def test_the_radix_sort_agrees_with_numpy(monkeypatch, bits, count):
    monkeypatch.setattr(radix, "is_numpy_slow", lambda: True)
    keys = np.random.default_rng(bits).integers(1 << bits, size=count)
    np.testing.assert_array_equal(keys[radix.argsort(keys, bits)], np.sort(keys))
    np.testing.assert_array_equal(radix.sort(keys.copy(), bits), np.sort(keys))


@pytest.mark.parametrize("slow", [False, True])
def test_either_sort_keeps_repeats_in_order(monkeypatch, slow):
    monkeypatch.setattr(radix, "is_numpy_slow", lambda: slow)
    keys = np.random.default_rng(0).integers(64, size=5000)
    np.testing.assert_array_equal(radix.argsort(keys, 6), keys.argsort(kind="stable"))
