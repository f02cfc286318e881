"""Measures BFS, shortest paths and strong components.

Every answer that is timed is checked first: searches by Graph500's rules, the rest against SciPy.
"""

import argparse
import csv
import io
import statistics
import subprocess
import sys
import time
from collections import defaultdict

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

import gimv
from gimv._running import engine
from gimv.scheduler.cluster.gpus import has_gpu
from gimv.tasks.algorithms.bfs import Bfs
from gimv.tasks.algorithms.strong_components import StrongComponents
from gimv.tasks.arrays import Span, cut_rows
from gimv.tasks.devices.gpu.finding import open_backend
from gimv.tasks.exchange.collectives import Collectives
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.pauses import Pauses
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.plan import Stopping
from gimv.tasks.worker.worker_graph import WorkerGraph

VARIANTS = {"frontier": {}, "legacy": {"method": "legacy"}}
VARIANTS |= {each: {"balance": each} for each in ("local", "even", "strided")}


def spread(seconds):
    middle, least, most = (1e3 * each(seconds) for each in (statistics.median, min, max))
    return f"{middle:.3g} ms ({least:.3g} to {most:.3g})"


def roots_of(graph, count):
    """As Graph500 draws them: at random among the vertices with an edge."""
    stored = graph._stored
    leaving = np.flatnonzero(np.diff(stored.outgoing.offsets))
    ranks = stored.rank[np.random.default_rng(0).choice(leaving, count, replace=False)]
    return graph._ids.take(ranks).to_pylist()


class Validator:
    """Graph500's rules, in plain array operations over every arc."""

    def __init__(self, graph):
        self.xp = xp = __import__("cupy") if has_gpu("cuda") else np
        self.graph, stored = graph, graph._stored
        self.rank, self.position = xp.asarray(stored.rank), xp.asarray(stored.position)
        offsets, columns, _ = stored.incoming
        self.pieces = []
        for rows in cut_rows(offsets, Span(0, len(offsets) - 1), 1 << 26):
            arcs = offsets[rows.start], offsets[rows.stop]
            ends = xp.asarray(offsets[rows.start + 1 : rows.stop + 1])
            heads = rows.start + xp.searchsorted(ends, xp.arange(*arcs), side="right")
            self.pieces.append((xp.asarray(columns[slice(*arcs)]), heads.astype(np.uint32)))

    def check(self, root, result):
        xp, none = self.xp, 2**32 - 1
        depth, parent = (xp.asarray(each)[self.rank] for each in (result._values, result._parents))
        reached, children = depth != none, parent != none
        parent[children] = self.position[parent[children]]
        start = self.position[int(self.graph._ids.ranks([root], "root")[0])]
        assert depth[start] == 0
        assert xp.flatnonzero(reached != children).tolist() == [int(start)]
        assert (depth[parent[children]] + 1 == depth[children]).all(), "a tree edge spans one level"
        depth, tree_edges, arcs = xp.minimum(depth, 2**31), 0, 0
        for tails, heads in self.pieces:
            above = depth[tails]
            assert (depth[heads] <= above + 1).all(), "no edge skips a level or leaves the tree"
            tree_edges += int(xp.count_nonzero(parent[heads] == tails))
            arcs += int(xp.count_nonzero(above < 2**31))
        assert tree_edges == children.sum(), "every tree edge is an edge"
        assert result.report.traversed_edges == (arcs if self.graph.directed else -(-arcs // 2))


def bfs(graph, options):
    """The harmonic mean of TEPS over the roots, and the median times."""
    validator, roots = Validator(graph), roots_of(graph, options.roots)
    for name in options.variants:
        gimv.bfs(graph, source=roots[0], **VARIANTS[name])
        reports = []
        for root in roots if name == "frontier" else roots[: options.repeats]:
            validator.check(root, result := gimv.bfs(graph, source=root, **VARIANTS[name]))
            reports.append(result.report)
        kernels = [report.seconds.kernel for report in reports]
        calls = [report.seconds.prepare + report.seconds.compute for report in reports]
        rate = statistics.harmonic_mean([report.teps for report in reports])
        levels = statistics.median(report.levels for report in reports)
        moved = statistics.median(each.epochs[0].streamed_bytes * each.levels for each in reports)
        print(
            f"  {name}, {len(reports)} roots: kernels {spread(kernels)}, "
            f"first {options.repeats} {spread(kernels[: options.repeats])}, call {spread(calls)}, "
            f"{rate / 1e9:.3g} GTEPS, {levels:g} levels, {moved / 1e6:.0f} MB moved, "
            f"{reports[-1].epochs[0].shares}",
            flush=True,
        )


def as_scipy(graph):
    stored = graph._stored
    offsets, columns, weights = stored.outgoing
    rows = np.repeat(stored.rank[: len(offsets) - 1], np.diff(offsets)).astype(np.int32)
    values = np.ones(len(columns)) if weights is None else weights.astype(float)
    return sparse.csr_array(
        (values, (rows, stored.rank[columns].astype(np.int32))), (graph.vertices,) * 2
    )


def scc(graph, options):
    """With the two searches in two streams, and in one. The first run also places the transpose."""
    offsets, columns, _ = graph._stored.outgoing
    offsets = np.pad(offsets, (0, graph.vertices + 1 - len(offsets)), "edge").astype(np.int32)
    data = np.broadcast_to(1.0, len(columns))
    matrix = sparse.csr_array((data, columns.view(np.int32), offsets), (graph.vertices,) * 2)
    found = csgraph.connected_components(matrix, connection="strong")[1][graph._stored.position]
    expected = np.unique(found, return_index=True)[1][found]
    for placed in (True, False):
        reports = defaultdict(list)
        for overlap in (True, False) * (options.repeats + 1):
            if not placed:
                graph.release()
            labels, report = engine.run(graph, StrongComponents(overlap), Stopping(1), None)
            assert np.array_equal(labels[:, 0], expected)
            reports[overlap].append(report)
        for overlap, (_, *timed) in reports.items():
            print(
                f"  {'placed' if placed else 'first run'}, {'two streams' if overlap else 'one'}: "
                f"kernels {spread([each.seconds.kernel for each in timed])}, "
                f"call {spread([each.seconds.prepare + each.seconds.compute for each in timed])}, "
                f"{timed[0].iterations} steps",
                flush=True,
            )


def sssp(graph, options):
    """A graph with no weights is given whole ones from 1 to 255."""
    matrix = as_scipy(graph)
    if not graph.weighted:
        matrix.data = np.random.default_rng(0).integers(1, 256, matrix.nnz)
    graph = gimv.read(matrix)
    [root] = roots_of(graph, 1)
    results = [gimv.sssp(graph, source=root) for _ in range(options.repeats + 1)][1:]
    started = time.perf_counter()
    expected = csgraph.dijkstra(matrix, indices=root)
    elapsed = time.perf_counter() - started
    for result in results:
        assert np.array_equal(
            result.to_pandas()["distance"].to_numpy(float, na_value=np.inf), expected
        )
    seconds = [result.report.seconds for result in results]
    print(
        f"  kernels {spread([each.kernel for each in seconds])}, "
        f"call {spread([each.prepare + each.compute for each in seconds])}, "
        f"{results[0].report.iterations} rounds; SciPy once {1e3 * elapsed:.3g} ms"
    )


def launches(graph, options):
    """One search by each method in this process, for a profiler to watch."""
    from gimv.tasks.devices.gpu.device import GpuDevice

    device, stored = GpuDevice(open_backend()), graph._stored
    sources = graph._ids.ranks(roots_of(graph, 1), "root")
    worker_graph = WorkerGraph(stored, device, "")
    for legacy in (False, True):
        spec = Bfs(sources, legacy=legacy)
        blocks = spec.cut(stored, device.pool)
        job = spec.open(worker_graph, blocks)
        job.arrange(Homes(0, 0, 0, len(blocks)), 0, 0, lambda: None)
        peers = Collectives(device, None, [], True, 0)
        job.run(Context(worker_graph, job.holding, peers, lambda: None, Pauses(peers)))


def occupancy(name):
    """Nsight Compute's achieved occupancy, weighted by each launch's time."""
    metrics = "gpu__time_duration.sum", "sm__warps_active.avg.pct_of_peak_sustained_active"
    command = ["ncu", "--clock-control", "none", "--csv", "--print-units", "base"]
    command += ["--target-processes", "application-only", "--metrics", ",".join(metrics)]
    command += ["-k", "regex:^(expand_|find|collect|stay|legacy_)"]
    command += [sys.executable, __file__, "launches", name]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = list(csv.DictReader(io.StringIO(output[output.index('"ID"') :])))
    values = np.array([float(row["Metric Value"].replace(",", "")) for row in rows]).reshape(-1, 2)
    kernels = np.array([row["Kernel Name"] for row in rows[::2]])
    legacy = np.char.startswith(kernels, "legacy")
    groups = {"frontier": ~legacy, "legacy": legacy} | {each: kernels == each for each in kernels}
    for label, chosen in groups.items():
        nanoseconds, percent = values[chosen].T
        print(
            f"  {label}: {np.average(percent, weights=nanoseconds):.1f}% over "
            f"{nanoseconds.sum() / 1e6:.3g} ms"
        )


if __name__ == "__main__":
    measures = {each.__name__: each for each in (bfs, scc, sssp, launches, occupancy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--devices", default="gpu" if has_gpu() else "cpu")
    parser.add_argument("--gpu-memory")
    parser.add_argument("--roots", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["frontier"])
    options = parser.parse_args()
    if options.measure == "occupancy":
        for name in options.graphs:
            print(name)
            occupancy(name)
        sys.exit()
    with gimv.Cluster(devices=options.devices, gpu_memory=options.gpu_memory, dashboard=False):
        for name in options.graphs:
            print(name, flush=True)
            measures[options.measure](
                gimv.read(name, directed=options.measure == "scc" or None), options
            )
