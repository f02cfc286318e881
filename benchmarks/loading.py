"""Measures reading, building and storing.

A text file of scale S has the 16 * 2^S edges that `rmat:S` draws, in the order drawn, repeats and
all, and is read as directed. Files go to --folder, and are kept for the next run.
"""

import argparse
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from timing import timed

import gimv
from gimv.tasks.arrays import chunks
from gimv.tasks.devices.cpu.generate import generate
from gimv.tasks.graph.edges import NO_VERTEX, Generated
from gimv.tasks.system.threads import Pool

# Each peer merges repeats, as gimv does, and writes the same two columns with pyarrow.
WRITE = """
import pyarrow as pa, pyarrow.csv
pa.csv.write_csv(pa.table({"vertex": pa.arange(0, len(scores)), "pagerank": scores}), sys.argv[2])
"""
PEERS = {
    "networkit": """
import sys, networkit as nk
graph = nk.graphio.EdgeListReader("\\t", 0, "#", continuous=True, directed=True).read(sys.argv[1])
sinks = nk.centrality.SinkHandling.DistributeSinks
ranks = nk.centrality.PageRank(graph, 0.85, 1e-6, distributeSinks=sinks)
ranks.norm = nk.centrality.Norm.L1_NORM
scores = ranks.run().scores()
""",
    "igraph": """
import sys, igraph
scores = igraph.Graph.Read_Edgelist(sys.argv[1], directed=True).simplify(loops=False).pagerank()
""",
}


def text_file(folder, scale, factor=16):
    path, rule = folder / f"rmat-{scale}-{factor}.txt", Generated("rmat", scale, factor)

    def lines(span):
        src, dst, _ = generate(rule, span)
        sink, kept = pa.BufferOutputStream(), src != NO_VERTEX
        options = csv.WriteOptions(include_header=False, delimiter="\t", batch_size=1 << 16)
        csv.write_csv(pa.table({"src": src[kept], "dst": dst[kept]}), sink, options)
        return sink.getvalue()

    if not path.exists():
        with path.with_suffix(".part").open("wb") as file:
            file.writelines(Pool().map(lines, chunks(rule.count, 1 << 20)))
        path.with_suffix(".part").rename(path)
    return path


def run(*command):
    subprocess.run([sys.executable, *map(str, command)], check=True)


def show(label, seconds):
    middle = statistics.median(seconds)
    print(f"{label}: {middle:.3g} s ({min(seconds):.3g} to {max(seconds):.3g})", flush=True)
    return middle


def peers(folder, repeats, scale):
    """A text file to a PageRank file, whole processes, interleaved."""
    path, out = text_file(folder, scale), folder / "ranks.csv"
    commands = {"gimv": ["-m", "gimv", "pagerank", path, "-o", out]}
    commands |= {name: ["-c", code + WRITE, path, out] for name, code in PEERS.items()}
    run(*commands["gimv"])  # compiles the kernels, once for each installation
    rounds = [[timed(run, *command)[0] for command in commands.values()] for _ in range(repeats)]
    for name, seconds in zip(commands, zip(*rounds, strict=True), strict=True):
        show(name, seconds)


def placed(folder, repeats, scale):
    """A text file to a graph whose blocks are on the workers, from no cluster at all."""
    path, rounds = text_file(folder, scale), []
    for _ in range(repeats):
        started = time.perf_counter()
        with gimv.Cluster(dashboard=False):
            graph = gimv.read(path)
            seconds = gimv.pagerank(graph, iterations=1).report.seconds
            cold = time.perf_counter() - started
            del graph
            warm, _ = timed(gimv.pagerank, path, iterations=1)
        rounds.append((cold, seconds.load, seconds.prepare, warm))
        print(*(f"{each:.2f}" for each in rounds[-1]), flush=True)
    labels = "all, with one iteration", "load", "prepare", "all, on a cluster that is up"
    for label, seconds in zip(labels, zip(*rounds, strict=True), strict=True):
        show(label, seconds)


def anonymous_bytes():
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * sum(int(status[name].split()[0]) for name in ("RssAnon", "RssShmem"))


def budget(folder, repeats, scale):
    """Converts a file five times the budget. The CPU worker is in this process."""
    path, done = text_file(folder, scale), threading.Event()
    allowed, seen = path.stat().st_size // 5, []

    def watch():
        while not done.wait(0.002):
            seen.append(anonymous_bytes())

    with gimv.Cluster(devices="cpu", host_memory=allowed, dashboard=False):
        (folder / "edge.txt").write_text("1 2\n")
        gimv.convert(folder / "edge.txt", folder / "out.gimv")  # loads the code
        idle = anonymous_bytes()
        threading.Thread(target=watch).start()
        try:
            show(
                "convert",
                [timed(gimv.convert, path, folder / "out.gimv")[0] for _ in range(repeats)],
            )
        finally:
            done.set()
    over = max(seen) - idle
    print(f"budget {allowed:,}, idle {idle:,}, peak over idle {over:,}: {over / allowed:.2f}")


def scaling(folder, repeats, scale):
    """Ten times the edges between the same vertices, with and without a budget."""
    paths = [text_file(folder, scale, factor) for factor in (4, 40)]
    for allowed in (None, paths[1].stat().st_size // 5):
        with gimv.Cluster(devices="cpu", host_memory=allowed, dashboard=False):
            gimv.read(paths[0])
            rounds = [[timed(gimv.read, path)[0] for path in paths] for _ in range(repeats)]
        small, large = map(show, [path.name for path in paths], zip(*rounds, strict=True))
        print(f"budget {allowed}: {large / small:.1f} times")


def opening(folder, repeats, scale):
    path = folder / f"rmat-{scale}.gimv"
    if not path.exists():
        gimv.convert(f"rmat:{scale}", path)
    gimv.read("grid:2")  # loads the code
    show(f"open {path.stat().st_size:,} bytes", [timed(gimv.read, path)[0] for _ in range(repeats)])
    show("verify", [timed(gimv.info, path, verify=True)[0] for _ in range(repeats)])


def huge(folder, repeats, scale):
    """Builds and ranks rmat:SCALE:8 on a GPU, and then checks the scores by other means."""
    started = time.perf_counter()
    with gimv.Cluster(devices="gpu", dashboard=False):
        graph = gimv.read(f"rmat:{scale}:8")
        print(graph, f"after {time.perf_counter() - started:.1f} s", flush=True)
        ranks = gimv.pagerank(graph)
        print(ranks, ranks.report.seconds, ranks.report.explain(), sep="\n")
        print(f"built and ranked in {time.perf_counter() - started:.1f} s", flush=True)
        edges = graph.edges
    del graph
    scores = ranks.to_arrow()["pagerank"].to_numpy()
    found, residual = residual_from_the_rule(Generated("rmat", scale, 8), scores)
    print(f"edges: {edges:,} built, {found:,} by the check; L1 residual {residual:.2g}")


def residual_from_the_rule(rule, scores, shares=32):
    """One float64 iteration in plain CuPy. Of gimv it uses only the generator."""
    import cupy

    from gimv.tasks.devices.gpu.build import GpuBuild
    from gimv.tasks.devices.gpu.finding import open_backend

    def distinct(share):
        keys = []
        for span in chunks(rule.count, 1 << 26):
            src, dst, _ = GpuBuild(open_backend("cuda")).generate(rule, span)
            mine = ((src ^ dst) % shares == share) & (src != NO_VERTEX)
            src, dst = src[mine].astype(np.int64), dst[mine].astype(np.int64)
            keys.append(cupy.minimum(src, dst) << 32 | cupy.maximum(src, dst))
        return cupy.unique(cupy.concatenate(keys))

    edges = [distinct(share) for share in range(shares)]

    def arriving(sent):
        total = cupy.zeros(rule.vertices)
        for keys in edges:
            cupy.add.at(total, keys >> 32, sent[keys & 0xFFFFFFFF])
            cupy.add.at(total, keys & 0xFFFFFFFF, sent[keys >> 32])
        return total

    cupy.get_default_memory_pool().free_all_blocks()
    old, degrees = cupy.asarray(scores).astype(np.float64), arriving(cupy.ones(rule.vertices))
    restart = (0.15 + 0.85 * float(old[degrees == 0].sum())) / rule.vertices
    new = 0.85 * arriving(old / cupy.maximum(degrees, 1)) + restart
    return sum(map(len, edges)), float(abs(new - old).sum())


if __name__ == "__main__":
    measures = {each.__name__: each for each in (peers, placed, budget, scaling, opening, huge)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("scale", type=int)
    parser.add_argument("--folder", type=Path, default=Path())
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    measures[options.measure](options.folder, options.repeats, options.scale)
