"""The sections for a machine with no GPU."""

import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from timing import race

import gimv
from sections.common import GIMV, compared, edge_list, figure, run, short_name, yardstick

REAL = "wiki-Vote.txt.gz", "soc-Slashdot0902.txt.gz", "cnr-2000.txt.gz", "USA-road-d.NY.gr.gz"
FACTORIZE = """
import sys, numpy as np, pandas as pd, scipy.sparse as sp, scipy.sparse.csgraph as csgraph
edges = pd.read_parquet(sys.argv[1])
codes, ids = pd.factorize(pd.concat([edges["src"], edges["dst"]]))
matrix = sp.coo_array((np.ones(len(edges), bool), np.split(codes, 2)), (len(ids), len(ids)))
labels = csgraph.connected_components(matrix, directed=False)[1]
pd.DataFrame({"vertex": ids, "component": labels}).to_parquet(sys.argv[2])
"""
# A child's peak would start from its parent's, so a small process starts it.
PEAK = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_maxrss * 1024)
sys.exit(status and 1)
"""


def repeated(call, pause):
    """The median of 20. Dask holds a message back if it has just sent another, so pauses matter."""
    return median(time.sleep(pause) or race(call, rounds=1, warm_up=False)[0] for _ in range(20))


def named_edges(path, rows, names):
    """Every name occurs, and the rest of the ends are drawn evenly."""
    rng = np.random.default_rng(0)
    ends = rng.permutation(np.r_[np.arange(names), rng.integers(0, names, 2 * rows - names)])
    ids = pa.array([f"user{number}" for number in rng.permutation(names)])
    parquet.write_table(
        pa.table({"src": ids.take(ends[:rows]), "dst": ids.take(ends[rows:])}), path
    )
    return path


def power_iterations(incoming):
    """As much work as 20 of PageRank's, given its degrees."""
    scores = share = np.full(incoming.shape[0], 0.01, np.float32)
    for _ in range(20):
        scores, old = incoming @ (scores * share) + np.float32(0.15), scores
        abs(scores - old).sum()


def small(folder):
    yield "graph", "MB", "gimv, s", "SciPy script, s", "ratio"
    for scale in (16, 18, 20):
        path, out = edge_list(folder, scale), folder / "out.parquet"
        ours = partial(run, *GIMV, "pagerank", path, "-o", out)
        times = race(ours, yardstick("scipy_pagerank.py", path, out), rounds=7)
        yield f"rmat:{scale}", figure(path.stat().st_size, 1e-6), *compared(*times)


def text(folder):
    yield "components of", "gimv, s", "pandas and SciPy, s", "ratio"
    path, out = named_edges(folder / "named.parquet", 4_000_000, 1_500_000), folder / "out.parquet"
    ours = partial(run, *GIMV, "components", path, "-o", out)
    times = race(ours, partial(run, sys.executable, "-c", FACTORIZE, path, out))
    yield "4 M rows, 1.5 M text ids", *compared(*times)


def call(folder):
    from distributed import Client, LocalCluster

    yield "BFS on grid:8", "gimv, ms", "an empty Dask task, ms", "ratio"
    graph = gimv.read("grid:8")
    search = partial(gimv.bfs, graph, source=0)
    with gimv.Cluster():
        yield "embedded", figure(race(search, rounds=500)[0], 1000), "", ""
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        calls = search, lambda: client.submit(int, pure=False).result()
        for name, pause in (("in a loop", 0), ("after a pause", 0.03)):
            times = [[repeated(each, pause) for each in calls] for _ in range(5)]
            yield f"one worker, {name}", *compared(*np.median(times, axis=0), 1000)


def real(folder):
    from scipy import sparse
    from scipy.sparse import csgraph

    yield "graph", "M arcs", "20 PageRank iterations", "BFS", "components"
    graphs = os.environ.get("GIMV_GRAPHS")
    for name in REAL if graphs else ():
        graph = gimv.read(Path(graphs, "real", name), unweighted=True)
        stored = graph._stored
        offsets, columns, _ = stored.outgoing
        rows = stored.rank[np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))]
        entries = np.ones(len(rows)), (rows.astype("i4"), stored.rank[columns].astype("i4"))
        matrix = sparse.csr_array(entries, (graph.vertices,) * 2)
        incoming, hub = matrix.T.tocsr().astype("f4"), int(stored.rank[0])
        source = gimv.degrees(graph).to_numpy("vertex")[hub]
        pairs = [
            (partial(gimv.pagerank, graph, iterations=20), partial(power_iterations, incoming)),
            (
                partial(gimv.bfs, graph, source=source),
                partial(csgraph.breadth_first_order, matrix, hub),
            ),
            (partial(gimv.components, graph), partial(csgraph.connected_components, matrix)),
        ]
        cells = (" / ".join(figure(each, 1000) for each in race(*pair)) for pair in pairs)
        yield short_name(name), figure(matrix.nnz, 1e-6), *cells


def first(folder):
    yield "gimv pagerank rmat:16", "s"

    def cold():
        """Kernels are kept beside their source, so it runs a copy of the package without them."""
        with tempfile.TemporaryDirectory() as fresh:
            ignored = shutil.ignore_patterns("*.kernel")
            shutil.copytree(Path(gimv.__file__).parent, Path(fresh, "gimv"), ignore=ignored)
            started = time.perf_counter()
            run(*GIMV, "pagerank", "rmat:16", XDG_CACHE_HOME=fresh, PYTHONPATH=fresh)
            return time.perf_counter() - started

    times = median(cold() for _ in range(3)), *race(partial(run, *GIMV, "pagerank", "rmat:16"))
    yield "with no kernel compiled yet", figure(times[0])
    yield "afterwards", figure(times[1])


def memory(folder):
    yield "command", "peak MB"
    named, out = (
        named_edges(folder / "named.parquet", 10_000_000, 1_000_000),
        folder / "out.parquet",
    )
    for name, arguments in {
        "info, on 1 edge": ("info", named_edges(folder / "one.parquet", 1, 2)),
        "info, on 10 M edges among 1 M names": ("info", named),
        "the same with --host-memory 100MB": ("info", named, "--host-memory", "100MB"),
        "pagerank, on rmat:20 as text": ("pagerank", edge_list(folder, 20), "-o", out),
    }.items():
        peaks = [int(run(sys.executable, "-c", PEAK, *GIMV, *arguments)) for _ in range(3)]
        yield name, figure(median(peaks), 1e-6)


SECTIONS = small, text, call, real, first, memory
