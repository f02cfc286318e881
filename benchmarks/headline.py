"""Measures the figures of docs/benchmarks.md, and writes them into that page.

    python benchmarks/headline.py                  every section for this kind of machine
    python benchmarks/headline.py table warm       only those
    python benchmarks/headline.py --write          also replace those sections' tables in the page

GIMV_YARDSTICKS names a folder with cupy_pagerank.py and scipy_pagerank.py, and GIMV_GRAPHS one with
real/ graphs. What needs a folder that is not there is left out.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import gimv
from gimv.scheduler.cluster.gpus import has_gpu
from gimv.tasks.system.cores import CPU_COUNT

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
GIMV = [sys.executable, "-m", "gimv"]
BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has it
SECTIONS = {"gpu": {}, "cpu": {}}
# In ms, from pylibcugraph 26.10 on an H100: PageRank, BFS, components and triangles.
CUGRAPH = {
    "soc-Slashdot0902.txt.gz": (4.4, 2.8, 14.0, 5.4),
    "cnr-2000.txt.gz": (11.2, 7.7, 23.2, 10.3),
    "USA-road-d.NY.gr.gz": (6.4, 199, 29.1, 9.4),
    "rmat:20": (6.9, 3.3, 23.1, 114),
    "rmat:22": (21.7, 5.2, 28.4, 776),
    "rmat:24": (98.3, 43.5, 73.5, None),
}
# The same for core numbers, betweenness from 64 sources, and Leiden.
CUGRAPH_STUDY = {
    "soc-Slashdot0902.txt.gz": (124, 42, 113),
    "cnr-2000.txt.gz": (442, 138, 117),
    "USA-road-d.NY.gr.gz": (35, 512, 127),
    "rmat:20": (255, 554, 490),
    "rmat:22": (344, 2065, 1739),
}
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


def section(machine):
    return lambda function: SECTIONS[machine].setdefault(function.__name__, function)


def race(*calls, rounds=5, warm_up=True):
    """Each call's median seconds. They take turns, and one that is None gives None."""
    times = [[] for _ in calls]
    for _ in range(rounds + warm_up):
        for call, mine in zip(calls, times, strict=True):
            if call:
                started = time.perf_counter()
                call()
                mine.append(time.perf_counter() - started)
    return [median(each[warm_up:]) if each else None for each in times]


def repeated(call, pause):
    """The median of 20. Dask holds a message back if it has just sent another, so pauses matter."""
    return median(time.sleep(pause) or race(call, rounds=1, warm_up=False)[0] for _ in range(20))


def run(*command, **environment):
    options = {"capture_output": True, "text": True, "env": os.environ | BYTECODE | environment}
    done = subprocess.run(list(map(str, command)), **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def yardstick(name, *arguments):
    folder = os.environ.get("GIMV_YARDSTICKS")
    return folder and partial(run, sys.executable, Path(folder, name), *arguments)


def figure(value, scale=1):
    return "not run" if value is None else f"{float(f'{value * scale:.3g}'):,g}"


def compared(ours, theirs, scale=1):
    return figure(ours, scale), figure(theirs, scale), figure(theirs and ours / theirs)


def edge_list(folder, scale):
    if not (path := folder / f"rmat{scale}.txt").exists():
        run(*GIMV, "convert", f"rmat:{scale}", path)
    return path


def edge_table(path):
    return csv.read_csv(
        path,
        csv.ReadOptions(skip_rows=2, column_names=["src", "dst"]),
        csv.ParseOptions(delimiter="\t"),
        csv.ConvertOptions(column_types={"src": pa.int32(), "dst": pa.int32()}),
    ).combine_chunks()


def named_edges(path, rows, names):
    """Every name occurs, and the rest of the ends are drawn evenly."""
    rng = np.random.default_rng(0)
    ends = rng.permutation(np.r_[np.arange(names), rng.integers(0, names, 2 * rows - names)])
    ids = pa.array([f"user{number}" for number in rng.permutation(names)])
    parquet.write_table(
        pa.table({"src": ids.take(ends[:rows]), "dst": ids.take(ends[rows:])}), path
    )
    return path


def steady(graph, iterations, **options):
    """The seconds of an iteration, and of the whole call, once a first call has placed blocks."""
    with gimv.Cluster(dashboard=False, **options):
        reports = [gimv.pagerank(graph, iterations=iterations).report for _ in range(3)][1:]
    whole = median(each.seconds.prepare + each.seconds.compute for each in reports)
    return median(each.epochs[-1].iteration_seconds for each in reports), whole / iterations


def short_name(name):
    return re.sub(r"\.(txt|gr)\.gz", "", name)


def power_iterations(incoming):
    """As much work as 20 of PageRank's, given its degrees."""
    scores = share = np.full(incoming.shape[0], 0.01, np.float32)
    for _ in range(20):
        scores, old = incoming @ (scores * share) + np.float32(0.15), scores
        abs(scores - old).sum()


def cusparse_iteration(graph):
    """With gimv's degree order for free."""
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    offsets, columns, _ = graph._stored.incoming
    offsets, columns = (cupy.asarray(each.astype(np.int32)) for each in (offsets, columns))
    count = len(offsets) - 1
    matrix = csr_matrix((cupy.ones(len(columns), np.float32), columns, offsets), (count, count))
    share, scores = (0.85 / cupy.diff(offsets)).astype(np.float32), cupy.ones(count, np.float32)

    def twenty():
        for _ in range(20):
            float(abs(matrix @ (scores * share) + np.float32(0.15) - scores).sum())

    return race(twenty, rounds=3)[0] / 20


@section("gpu")
def table(folder):
    yield "graph", "M edges", "gimv, ms", "CuPy script, ms", "ratio"

    def answer(edges):
        return gimv.pagerank(gimv.read(edges, undirected=True)).to_numpy("pagerank")

    for scale in (24, 22, 20):  # the first wakes the GPU
        edges, ours, theirs = edge_table(path := edge_list(folder, scale)), [], []
        for _ in range(2):
            ours += race(partial(answer, edges))
            if script := yardstick("cupy_pagerank.py", path):
                theirs.append(json.loads(script())["arrays"]["ms"] / 1000)
        times = compared(median(ours), median(theirs) if theirs else None, 1000)
        yield f"rmat:{scale}", figure(len(edges), 1e-6), *times


@section("gpu")
def command(folder):
    yield "graph", "GB", "gimv, s", "CuPy script, s", "ratio"
    for scale in (24, 22, 20):
        path, out = edge_list(folder, scale), folder / "out.parquet"
        ours = partial(run, *GIMV, "pagerank", path, "-o", out)
        times = race(ours, yardstick("cupy_pagerank.py", path, out), rounds=3)
        yield f"rmat:{scale}", figure(path.stat().st_size, 1e-9), *compared(*times)


def on_the_gpu(names, folder):
    """Each as cuGraph was given it: undirected, unweighted and without loops."""
    for name in names:
        if name.startswith("rmat"):
            edges = edge_table(edge_list(folder, int(name[5:])))
        elif graphs := os.environ.get("GIMV_GRAPHS"):
            stored = gimv.read(Path(graphs, "real", name))._stored
            offsets, columns, _ = stored.outgoing
            rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
            kept = rows != columns
            edges = pa.table({"src": stored.rank[rows[kept]], "dst": stored.rank[columns[kept]]})
        else:
            continue
        with gimv.Cluster(devices="gpu"):
            graph = gimv.read(edges, undirected=True)
            assert graph._stored.incoming  # the host copy, which would be made in the background
            yield name, graph
            del graph


def beside(calls, theirs, rounds=5):
    return [
        f"{figure(race(call, rounds=rounds)[0], 1000)} / {ms:,g}" if ms else ""
        for call, ms in zip(calls, theirs, strict=True)
    ]


@section("gpu")
def warm(folder):
    yield "graph", "PageRank", "BFS", "components", "triangles"
    for name, graph in on_the_gpu(CUGRAPH, folder):
        hub = int(gimv.degrees(graph).top(1)["vertex"][0])
        jobs = gimv.pagerank, partial(gimv.bfs, source=hub), gimv.components, gimv.triangles
        yield short_name(name), *beside([partial(job, graph) for job in jobs], CUGRAPH[name])


@section("gpu")
def study(folder):
    yield "graph", "core numbers", "betweenness", "Leiden", "its modularity"
    for name, graph in on_the_gpu(CUGRAPH_STUDY, folder):
        jobs = gimv.core_number, partial(gimv.betweenness, k=64), gimv.leiden
        cells = beside([partial(job, graph) for job in jobs], CUGRAPH_STUDY[name], rounds=3)
        yield short_name(name), *cells, f"{gimv.leiden(graph).modularity:.4f}"


@section("gpu")
def budget(folder):
    yield "gimv info", "no budget, s", "2 GB, s", "ratio"
    for name, given in (("rmat:26", "rmat:26"), ("rmat:24 as text", edge_list(folder, 24))):
        free = partial(run, *GIMV, "info", given)
        bounded, unbounded = race(partial(free, "--gpu-memory", "2GB"), free, rounds=2)
        yield name, figure(unbounded), figure(bounded), figure(bounded / unbounded)


@section("gpu")
def iteration(folder):
    yield "rmat:24 on", "steady, ms", "whole call, ms an iteration"
    with gimv.Cluster(devices="gpu"):
        graph = gimv.read("rmat:24")
    for name, iterations, options in [
        ("the GPU, 20 iterations (rows)", 20, {"devices": "gpu"}),
        ("the GPU, 1,000 iterations (tiles)", 1000, {"devices": "gpu"}),
        (f"{CPU_COUNT} cores, 5 iterations (rows)", 5, {"devices": "cpu"}),
        (f"{CPU_COUNT} cores, 70 iterations (tiles)", 70, {"devices": "cpu"}),
        ("the GPU in 512 MB, 100 iterations", 100, {"devices": "gpu", "gpu_memory": "512MB"}),
        ("both in 512 MB, 100 iterations", 100, {"devices": "hybrid", "gpu_memory": "512MB"}),
    ]:
        yield name, *(figure(each, 1000) for each in steady(graph, iterations, **options))
    yield "cuSPARSE, in degree order", figure(cusparse_iteration(graph), 1000), ""


@section("cpu")
def small(folder):
    yield "graph", "MB", "gimv, s", "SciPy script, s", "ratio"
    for scale in (16, 18, 20):
        path, out = edge_list(folder, scale), folder / "out.parquet"
        ours = partial(run, *GIMV, "pagerank", path, "-o", out)
        times = race(ours, yardstick("scipy_pagerank.py", path, out), rounds=7)
        yield f"rmat:{scale}", figure(path.stat().st_size, 1e-6), *compared(*times)


@section("cpu")
def text(folder):
    yield "components of", "gimv, s", "pandas and SciPy, s", "ratio"
    path, out = named_edges(folder / "named.parquet", 4_000_000, 1_500_000), folder / "out.parquet"
    ours = partial(run, *GIMV, "components", path, "-o", out)
    times = race(ours, partial(run, sys.executable, "-c", FACTORIZE, path, out))
    yield "4 M rows, 1.5 M text ids", *compared(*times)


@section("cpu")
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


@section("cpu")
def real(folder):
    from scipy import sparse
    from scipy.sparse import csgraph

    yield "graph", "M arcs", "20 PageRank iterations", "BFS", "components"
    graphs = os.environ.get("GIMV_GRAPHS")
    for name in ("wiki-Vote.txt.gz", *list(CUGRAPH)[:3]) if graphs else ():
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


@section("cpu")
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


@section("cpu")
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


def as_markdown(rows):
    head, *body = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *body))


def main():
    known = SECTIONS["gpu"] | SECTIONS["cpu"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(known))
    parser.add_argument("--write", action="store_true", help=f"replace the tables in {PAGE.name}")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(known):
        parser.error(f"there is no section {unknown.pop()}")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for name in given.sections or SECTIONS["gpu" if has_gpu() else "cpu"]:
            started = time.monotonic()
            written = as_markdown(list(known[name](Path(folder))))
            print(
                f"{name}, measured in {time.monotonic() - started:.0f} s\n\n{written}", flush=True
            )
            if given.write:
                marked = rf"(?<=<!-- {name} -->\n)(\|.*\n)*"
                PAGE.write_text(re.sub(marked, written, PAGE.read_text()))


if __name__ == "__main__":
    main()
