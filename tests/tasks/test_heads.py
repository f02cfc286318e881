"""What a GPU keeps of rows that do not fit, and what it is brought. This is a file to sanitize."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import as_matrix, check_paths, gpu_device, random_matrix, run_alone, scipy_labels

import gimv
from gimv.tasks.algorithms.bfs import Bfs
from gimv.tasks.arrays import Span
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.devices.gpu import device as gpu
from gimv.tasks.devices.rows import HEAD_WIDTH, LONGER
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.store import MAX_VERTICES, Csr, StoredGraph
from gimv.tasks.memory import gathering
from gimv.tasks.memory.heads import make_heads
from gimv.tasks.operators import search
from gimv.tasks.operators.union_find import ITERATIONS, ForestSpec
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.worker_graph import WorkerGraph

DEGREES = st.lists(st.integers(0, 3) | st.integers(0, 90), min_size=2, max_size=150)
SHAPES = {
    "skewed": lambda: gimv.read("rmat:12"),
    "directed": lambda: gimv.read(random_matrix(5000, 30_000)),
    "sparse": lambda: gimv.read("uniform:12:1"),
    "grid": lambda: gimv.read("grid:40"),
}


def any_csr(degrees, dtype=None):
    offsets = np.r_[0, np.cumsum(degrees)]
    arcs = np.arange(offsets[-1])
    return Csr(offsets, arcs.astype(np.uint32), None if dtype is None else (-arcs).astype(dtype))


@settings(max_examples=60)
@given(
    degrees=DEGREES,
    seed=st.integers(0, 99),
    piece=st.sampled_from([8, 400, 10**6]),
    arcs=st.sampled_from([Span(0, MAX_VERTICES), Span(0, 2), Span(2, 9)]),
    dtype=st.sampled_from([None, "float32", "int64"]),
    lone=st.sampled_from([0, 50, 10**6]),
)
def test_each_chosen_row_is_gathered_once(degrees, seed, piece, arcs, dtype, lone):
    csr, rng, device = any_csr(degrees, dtype), np.random.default_rng(seed), CpuDevice()
    rows = Span(int(rng.integers(len(degrees))), len(degrees))
    bits = rng.integers(0, 2**32, len(degrees) // 32 + 1, np.uint32)
    gatherer, found = gathering.Gatherer(device, csr, rows, piece), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gathering, "LONE_LOAD", lone)
        for each in gatherer.pieces(bits, arcs, lambda n: np.empty(n, np.uint8), int):
            assert len(each.columns) + 3 * len(each.vertices) <= max(piece // 4, max(degrees) + 3)
            assert dtype is None or (each.weights == -each.columns.astype(dtype)).all()
            packed = np.split(each.columns, each.offsets[1:-1])
            found += zip(each.vertices.tolist(), map(list, packed), strict=True)
    chosen = (v for v in range(*rows) if int(bits[v // 32]) >> v % 32 & 1)
    expected = ((v, list(range(*csr.offsets[v : v + 2]))[arcs.slice]) for v in chosen)
    assert sorted(found) == [pair for pair in expected if pair[1]]


@settings(max_examples=40)
@given(degrees=DEGREES, first=st.integers(0, 1), room=st.integers(0, 5000))
def test_heads_are_the_first_arcs_and_fit_their_room(degrees, first, room):
    csr, rows = any_csr(degrees), Span(first, len(degrees))
    heads = make_heads(CpuDevice(), csr, rows, room, len(degrees))
    assert heads.cells.nbytes <= room
    assert heads.width >= min(room // (4 * rows.size), max(degrees[first:]), HEAD_WIDTH)
    for place, cells in enumerate(np.split(heads.cells, heads.starts[1:])[:-1]):
        for v in range(*rows):
            goes_on = LONGER * (place + 1 == heads.width < degrees[v])
            expected = csr.offsets[v] + place + goes_on if place < degrees[v] else NO_VERTEX
            assert (cells[v - first] if v - first < len(cells) else NO_VERTEX) == expected


@pytest.fixture(scope="module", params=SHAPES)
def graph(request):
    return SHAPES[request.param]()


@pytest.fixture(scope="module")
def card():
    return gpu_device()


@pytest.mark.gpu
@pytest.mark.parametrize("streamed", [0.6, 1])
def test_searches_bring_less_as_the_heads_grow(graph, card, streamed, monkeypatch):
    monkeypatch.setattr(search, "HOST_LOAD", 0)
    stored, moved = graph._stored, []
    sources = np.unique(stored.rank[[3, -1, -2, -3]])  # the last may be isolated
    for head_bytes in (0, 8 * graph.vertices, 10**6):
        found, _, job = run_alone(Bfs(sources), graph, card, streamed, head_bytes)
        depths = np.where(found["depth"] == NO_VERTEX, np.inf, found["depth"])
        parents = found["parent"].astype(np.int32)
        check_paths(as_matrix(graph), sources, depths, parents, weighted=False)
        moved.append(job.holding.moved_bytes)
    assert moved[0] >= moved[-1] + (streamed == 1)
    assert moved[-1] < stored.manifest.arcs


@pytest.mark.gpu
@pytest.mark.parametrize("streamed", [0.6, 1])
@pytest.mark.parametrize("width", [0, 1, 3, HEAD_WIDTH])
def test_union_find_brings_only_rows_outside_the_largest_tree(
    graph, card, streamed, width, monkeypatch
):
    monkeypatch.setattr(gpu, "PIECE_BYTES", 3000)  # so that the result is scattered in several
    stored, spec = graph._stored, ForestSpec()
    blocks = spec.cut(stored, card.pool)
    worker_graph = WorkerGraph(StoredGraph.find(stored.folder.name), card, "")
    job, cut = spec.open(worker_graph, blocks), int(streamed * len(blocks))
    job.arrange(Homes(0, 0, cut, len(blocks), 4 * width * blocks[cut - 1].rows.stop), 0, 0, int)
    job.start(Span(0, graph.vertices), None)
    for iteration in range(ITERATIONS):
        job.sweep(iteration, int)
        job.update(iteration, ())
    worker_graph.in_id_order(job.values, labels := np.empty(job.values.shape, np.uint32), 0)
    worker_graph.close()
    np.testing.assert_array_equal(labels[:, 0], scipy_labels(as_matrix(graph)))
    assert width < 3 or job.holding.moved_bytes < 2 * stored.manifest.arcs
