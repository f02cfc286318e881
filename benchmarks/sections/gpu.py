"""The sections for a machine with a GPU."""

import json
import os
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from pyarrow import csv
from timing import race

import gimv
from gimv.tasks.system.cores import CPU_COUNT
from sections.common import GIMV, compared, edge_list, figure, run, short_name, yardstick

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


def edge_table(path):
    return csv.read_csv(
        path,
        csv.ReadOptions(skip_rows=2, column_names=["src", "dst"]),
        csv.ParseOptions(delimiter="\t"),
        csv.ConvertOptions(column_types={"src": pa.int32(), "dst": pa.int32()}),
    ).combine_chunks()


def steady(graph, iterations, **options):
    """The seconds of an iteration, and of the whole call, once a first call has placed blocks."""
    with gimv.Cluster(dashboard=False, **options):
        reports = [gimv.pagerank(graph, iterations=iterations).report for _ in range(3)][1:]
    whole = median(each.seconds.prepare + each.seconds.compute for each in reports)
    return median(each.epochs[-1].iteration_seconds for each in reports), whole / iterations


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


def command(folder):
    yield "graph", "GB", "gimv, s", "CuPy script, s", "ratio"
    for scale in (24, 22, 20):
        path, out = edge_list(folder, scale), folder / "out.parquet"
        ours = partial(run, *GIMV, "pagerank", path, "-o", out)
        times = race(ours, yardstick("cupy_pagerank.py", path, out), rounds=3)
        yield f"rmat:{scale}", figure(path.stat().st_size, 1e-9), *compared(*times)


def warm(folder):
    yield "graph", "PageRank", "BFS", "components", "triangles"
    for name, graph in on_the_gpu(CUGRAPH, folder):
        hub = int(gimv.degrees(graph).top(1)["vertex"][0])
        jobs = gimv.pagerank, partial(gimv.bfs, source=hub), gimv.components, gimv.triangles
        yield short_name(name), *beside([partial(job, graph) for job in jobs], CUGRAPH[name])


def study(folder):
    yield "graph", "core numbers", "betweenness", "Leiden", "its modularity"
    for name, graph in on_the_gpu(CUGRAPH_STUDY, folder):
        jobs = gimv.core_number, partial(gimv.betweenness, k=64), gimv.leiden
        cells = beside([partial(job, graph) for job in jobs], CUGRAPH_STUDY[name], rounds=3)
        yield short_name(name), *cells, f"{gimv.leiden(graph).modularity:.4f}"


def budget(folder):
    yield "gimv info", "no budget, s", "2 GB, s", "ratio"
    for name, given in (("rmat:26", "rmat:26"), ("rmat:24 as text", edge_list(folder, 24))):
        free = partial(run, *GIMV, "info", given)
        bounded, unbounded = race(partial(free, "--gpu-memory", "2GB"), free, rounds=2)
        yield name, figure(unbounded), figure(bounded), figure(bounded / unbounded)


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


SECTIONS = table, command, warm, study, budget, iteration
