"""Oracles, graphs and clusters that several test files use."""

import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse
from scipy.sparse import csgraph

import gimv
from gimv.scheduler.cluster.gpus import has_gpu
from gimv.scheduler.running import epochs
from gimv.tasks.devices.gpu import finding
from gimv.tasks.devices.gpu.device import GpuDevice
from gimv.tasks.exchange.collectives import Collectives
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.pauses import Pauses
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.worker_graph import WorkerGraph

ROOT = Path(__file__).parent.parent
HAS_GPU = has_gpu()
BACKEND = finding.find().backend if HAS_GPU else None
REAL = [
    *("wiki-Vote.txt.gz", "ca-GrQc.txt", "email-Eu-core.txt.gz", "facebook_combined.txt.gz"),
    *("soc-Slashdot0902.txt.gz", "soc-sign-bitcoinotc.csv.gz", "cnr-2000.txt.gz"),
    *("USA-road-d.NY.gr.gz", "rome99.gr", "astro-ph.graph", "lesmis.graph"),
    *("foodweb-baydry.konect", "web-edu.mtx", "wb-cs-stanford.mtx", "netscience.mtx"),
]


def table(*edges):
    return pd.DataFrame(edges, columns=["src", "dst", "weight"][: len(edges[0])])


def column(result):
    return result.to_pandas().iloc[:, 1].to_numpy()


def random_matrix(vertices, arcs, seed=0, weighted=False):
    """Skewed, so that a large one has hub columns, dense tiles and sparse tiles."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(vertices)
    src, dst = (ids[(vertices * rng.random(arcs) ** 6).astype(int)] for _ in range(2))
    matrix = sparse.csr_array((np.ones(arcs), (src, dst)), (vertices, vertices))
    matrix.data = rng.random(matrix.nnz) if weighted else np.ones(matrix.nnz)
    return matrix if weighted else matrix.astype(bool)


def as_matrix(graph):
    """What gimv stored, as a matrix in id order."""
    stored = graph._stored
    offsets, columns, weights = stored.outgoing
    rows = np.repeat(stored.rank[: len(offsets) - 1], np.diff(offsets))
    values = np.ones(len(columns)) if weights is None else weights
    return sparse.csr_array((values, (rows, stored.rank[columns])), (graph.vertices,) * 2)


def edges_of(graph):
    """Every arc, by id, with its weight if the graph has weights."""
    matrix, ids = as_matrix(graph).tocoo(), graph._ids.all().to_pylist()
    arcs = zip(matrix.row, matrix.col, matrix.data.tolist(), strict=True)
    return sorted((ids[u], ids[v], weight)[: 2 + graph.weighted] for u, v, weight in arcs)


def scipy_pagerank(matrix, iterations=200, alpha=0.85):
    matrix = sparse.csr_array(matrix, dtype=float)
    count, out, transposed = matrix.shape[0], matrix.sum(axis=1), matrix.T.tocsr()
    scores = np.full(count, 1 / count)
    for _ in range(iterations):
        sent = np.divide(scores, out, out=np.zeros(count), where=out > 0)
        scores = alpha * (transposed @ sent) + (1 - alpha + alpha * scores[out == 0].sum()) / count
    return scores


def scipy_labels(matrix):
    _, labels = csgraph.connected_components(matrix, directed=False)
    return np.unique(labels, return_index=True)[1][labels]


def scipy_strong_labels(matrix):
    _, labels = csgraph.connected_components(matrix, connection="strong")
    return np.unique(labels, return_index=True)[1][labels]


def check_paths(matrix, sources, distances, parents, *, weighted, limit=np.inf):
    """Both are by rank, with inf and -1 for none. Parents must form a tree of shortest paths."""
    matrix = sparse.csr_array(matrix, dtype=float)
    expected = csgraph.dijkstra(
        matrix, indices=sources, unweighted=not weighted, min_only=True, limit=limit
    )
    np.testing.assert_array_equal(distances, expected)
    children = np.setdiff1d(np.flatnonzero(expected < np.inf), sources)
    np.testing.assert_array_equal(np.flatnonzero(parents >= 0), children)
    if not len(children):
        return
    numbered = sparse.csr_array(
        (np.arange(matrix.nnz) + 1, matrix.indices, matrix.indptr), matrix.shape
    )
    arcs = numbered[parents[children], children] - 1
    assert arcs.min() >= 0, "a predecessor must be a neighbour"
    steps = matrix.data[arcs] if weighted else 1
    np.testing.assert_array_equal(expected[parents[children]] + steps, expected[children])
    above = np.where(parents < 0, np.arange(len(parents)), parents)
    for _ in range(len(parents).bit_length()):
        above = above[above]
    assert np.isin(above[children], sources).all(), "the predecessors must have no cycle"


def check_search(matrix, sources, result, **options):
    """For a graph whose ids are its ranks."""
    frame = result.to_pandas()
    distances = frame["distance"].to_numpy(float, na_value=np.inf)
    check_paths(
        matrix, sources, distances, frame["predecessor"].to_numpy(int, na_value=-1), **options
    )


def from_arcs(src, dst, weights=None):
    count = max(max(src), max(dst)) + 1
    return sparse.csr_array(
        (np.ones(len(src), bool) if weights is None else weights, (src, dst)), (count, count)
    )


def awkward_shapes(size):
    """Those on which trimming and colouring alone take quadratic time."""
    steps, triples = np.arange(size), np.arange(0, size - 5, 3)
    return {
        "cycle": from_arcs(steps, (steps + 1) % size),
        "chain of cycles": from_arcs(np.r_[steps[:-1], triples + 2], np.r_[steps[1:], triples]),
        "reversed chain": from_arcs(np.r_[steps[1:], triples], np.r_[steps[:-1], triples + 2]),
        "deep DAG": from_arcs(np.r_[steps[:-1], steps[:-2]], np.r_[steps[1:], steps[2:]]),
    }


def distance(result, expected):
    return np.abs(column(result) - expected).sum()


def run_alone(algorithm, graph, device, streamed=0.0, head_bytes=0):
    """Without a cluster. On a GPU, the fraction ``streamed`` of the blocks is not resident."""
    stored = graph._stored
    blocks = algorithm.cut(stored, device.pool)
    worker_graph = WorkerGraph(StoredGraph.find(stored.folder.name), device, "")
    job = algorithm.open(worker_graph, blocks)
    cut = int(streamed * len(blocks)) * (device.kind == "gpu")
    job.arrange(Homes(0, 0, cut, len(blocks), head_bytes), 0, 0, lambda: None)
    peers = Collectives(device, None, [], True, 0)
    context = Context(worker_graph, job.holding, peers, lambda: None, Pauses(peers))
    answer = job.run(context)
    allocated = sum(map(len, context.allocated.values()))
    assert allocated <= algorithm.vertex_bytes * graph.vertices + 4 * len(context.allocated)
    values = np.empty(job.values.shape, np.uint32)
    device.gather(job.values, stored.position, values)
    worker_graph.close()
    return values.view(algorithm.columns)[:, 0], answer, job


def oracle_communities(matrix, iterations):
    arcs, labels = sparse.coo_array(matrix), np.arange(matrix.shape[0])
    ends = np.column_stack([np.r_[arcs.row, arcs.col], np.r_[arcs.col, arcs.row]])
    ends = ends[ends[:, 0] != ends[:, 1]]
    for _ in range(iterations):
        votes = sparse.csr_array(
            (np.ones(len(ends)), (ends[:, 0], labels[ends[:, 1]])), matrix.shape
        )
        labels = np.where(np.diff(votes.indptr) > 0, votes.argmax(axis=1), labels)
    return labels


def oracle_triangles(matrix):
    """At each vertex, its triangles and the arcs between its neighbours."""
    arcs = sparse.csr_array(matrix != 0, dtype=np.int64)
    arcs = arcs - sparse.diags_array(arcs.diagonal(), dtype=np.int64)
    edges = sparse.csr_array((arcs + arcs.T) != 0, dtype=np.int64)
    if arcs.nnz > 50 * arcs.shape[0]:
        arcs, edges = (each.toarray().astype(float) for each in (arcs, edges))
    return ((edges @ edges) * edges).sum(axis=1) // 2, ((edges @ arcs) * edges).sum(axis=1)


def during_the_third_epoch(monkeypatch, action):
    execute = epochs.execute

    def spy(session, plan, arcs):
        if plan.number == 3:
            threading.Timer(0.05, action).start()
        return execute(session, plan, arcs)

    monkeypatch.setattr(epochs, "execute", spy)


def ring(iterations, size=2000):
    """Mass that starts on one vertex of a cycle: the scores count the iterations that were run."""
    matrix, alpha = sparse.eye_array(size, k=1, format="lil"), 0.9999
    matrix[size - 1, 0] = matrix[size - 1, size // 3] = 1
    result = gimv.pagerank(matrix, alpha=alpha, iterations=iterations, dtype="float64")
    assert distance(result, scipy_pagerank(matrix, iterations, alpha)) < 1e-10
    return result.report


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


@contextmanager
def start_team(cpus, gpus, cpu_share=None, *, distributed=False, **options):
    """An embedded cluster, in this process if it can be. Several GPU workers share one card."""
    devices = "hybrid" if cpus and gpus else "gpu" if gpus else "cpu"
    options |= {"cpu_workers": cpus or None, "cpu_share": cpu_share, "dashboard": False}
    with gimv.Cluster(devices=devices, **options) as cluster:
        if distributed or gpus > 1:
            embedded = cluster._distributed().embedded
            for number in range(1, gpus):
                embedded.add_gpus(f"gpu-{number}")
            embedded.wait()
        yield cluster


def gpu_device():
    """Outside a budget none of CUDA's memory is pooled, so compute-sanitizer sees every bound."""
    backend = finding.open_backend()
    if BACKEND != "opencl":
        backend.xp.cuda.set_allocator(None)
    return GpuDevice(backend)


def beside(cluster, **options):
    """A cluster with other options, on the same workers."""
    if cluster._session.in_process:
        return gimv.Cluster(**{"devices": cluster._session.options.devices, **options})
    return gimv.Cluster(cluster.client, **options)


def run_on_workers(cluster, function, *arguments):
    in_process = cluster._session.in_process
    return function(*arguments) if in_process else cluster.client.run(function, *arguments)


@contextmanager
def dask_worker(address, name, *, gpu=False, prefix=(), flags=(), host="127.0.0.1", **environment):
    """A plain `dask worker` process, or what `dask cuda worker` runs."""
    command = (
        ["-c", "from dask_cuda.cli import worker; worker()"]
        if gpu and BACKEND == "cuda"
        else ["-m", "dask", "worker", "--no-nanny", *["--resources", "GPU=1"] * gpu]
    )
    command += [
        address,
        "--name",
        name,
        "--host",
        host,
        "--no-dashboard",
        "--dashboard-address",
        f"{host}:0",
    ]
    process = subprocess.Popen(
        [*prefix, sys.executable, *command, *flags],
        env={**os.environ, **environment},
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, 9)
        process.wait()


@contextmanager
def three_hosts(tmp_path_factory, *, gpus=False):
    """A client. The first host has two workers. With ``gpus``, it and the second have one each."""
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    options |= {"n_workers": 0, "processes": False, "scheduler_kwargs": {"dashboard": False}}
    folders = [str(tmp_path_factory.mktemp("host")) for _ in range(3)]
    with (
        LocalCluster(**options) as local,
        Client(local, set_as_default=False) as client,
        ExitStack() as stack,
    ):
        for number, folder in enumerate([*folders, folders[0]]):
            gpu, address = gpus and number < 2, client.scheduler.address
            stack.enter_context(dask_worker(address, f"w{number}", gpu=gpu, GIMV_SCRATCH=folder))
        client.wait_for_workers(4, timeout=100)
        yield client


def in_mounts(folder, mounts, script, **environment):
    """Runs Python after these shell commands, in a mount namespace of its own."""
    if os.geteuid() or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("mounting needs root")
    (folder / "tmp").mkdir(exist_ok=True)
    environment = {
        **{name: value for name, value in os.environ.items() if name != "GIMV_SCRATCH"},
        "TMPDIR": str(folder / "tmp"),
        "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")]),
        **environment,
    }
    command = ["unshare", "-m", "sh", "-ec", f'{mounts}\nexec "$@"', "sh", sys.executable, "-c"]
    done = subprocess.run(
        [*command, script], cwd=folder, env=environment, capture_output=True, text=True, timeout=280
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def read_only(*folders):
    return "\n".join(f"mount --bind '{f}' '{f}'; mount -o remount,ro,bind '{f}'" for f in folders)


def as_networkx(graph):
    import networkx as nx

    kind = nx.DiGraph if graph.directed else nx.Graph
    return nx.from_scipy_sparse_array(as_matrix(graph).astype(float), create_using=kind)
