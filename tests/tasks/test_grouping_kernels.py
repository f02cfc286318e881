"""The operators of a level on each device, against SciPy."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph
from support import as_matrix, random_matrix

import gimv
from gimv.tasks.arrays import Span
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.operators import gpu_level
from gimv.tasks.operators.cpu_level import CpuLevel
from gimv.tasks.operators.host import Gpu, Host
from gimv.tasks.operators.level import on_host
from gimv.tasks.worker.worker_graph import WorkerGraph

pytestmark = pytest.mark.usefixtures("cpu")
SIZE = 9000


@pytest.fixture(params=["directed", "undirected"])
def level(request, device, monkeypatch):
    """With its arcs by position, both ways. Its first row overfills a GPU's shared memory."""
    matrix = random_matrix(SIZE, 20_000, weighted=True).tolil()
    matrix[0] = np.random.default_rng(0).random(SIZE) / 10
    graph = gimv.read(matrix.tocsr(), directed=request.param == "directed", duplicates="sum")
    worker_graph = WorkerGraph(StoredGraph.find(graph._stored.folder.name), device, "")
    gpu = Gpu(worker_graph, [], lambda: None) if device.kind == "gpu" else None
    arcs = as_matrix(graph)[graph._stored.rank][:, graph._stored.rank]
    monkeypatch.setattr(gpu_level, "LEAST_ARCS", 1)
    level = gpu_level.first_level(Host(graph._stored, None, gpu=gpu), 1.0)
    assert isinstance(level, CpuLevel) == (device.kind == "cpu")
    monkeypatch.setattr(gpu_level, "LEAST_ARCS", 1 << 30)  # so the next level comes to the host
    level.shuffle(np.random.default_rng(0))
    yield level, arcs + arcs.T if graph.directed else arcs
    worker_graph.close()


def test_contracting_sums_the_arcs_between_groups(level):
    level, arcs = level
    labels = np.random.default_rng(1).permutation(SIZE).astype(np.uint32) % 700
    members = sparse.csr_array((np.ones(SIZE), (np.arange(SIZE), labels)))
    expected = (members.T @ arcs @ members).toarray() * (1 - np.eye(700))
    coarse = level.contract(level.own(labels), 700)
    [(_, offsets, columns, weights)] = coarse.packed(Span(0, 700))
    found = sparse.csr_array(
        (np.concatenate(weights), np.concatenate(columns), offsets), (700, 700)
    )
    assert found.nnz == np.count_nonzero(expected)
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-6, atol=1e-5)
    np.testing.assert_allclose(coarse.strengths, members.T @ on_host(level.strengths), atol=1e-8)


def test_moving_gains_and_refining_gives_connected_parts(level):
    level, arcs = level
    before = level.modularity(communities := level.alone(), 1.0)
    level.move(communities, 1.0)
    assert level.modularity(communities, 1.0) > before + 0.1
    groups, communities = on_host(level.refine(communities, 1.0)), on_host(communities)
    count, arcs = len(np.unique(groups)), arcs.tocoo()
    assert count == np.unique([groups, communities], axis=1).shape[1] < 0.8 * SIZE
    arcs.data *= groups[arcs.row] == groups[arcs.col]
    arcs.eliminate_zeros()
    assert csgraph.connected_components(arcs, directed=False)[0] == count
