"""Times each built-in algorithm on a GPU and on the cores, in about two minutes.

It shows whether a change has slowed any of them. It checks no answers: the other scripts do.
"""

import time
from functools import partial
from statistics import median

import numpy as np

import gimv


def show(label, calls):
    """The first call is not timed."""
    calls[0]()
    times = []
    for call in calls:
        started = time.perf_counter()
        report = call().report
        times.append((time.perf_counter() - started, report.seconds.kernel, report.teps or 0))
    whole, kernels, teps = (median(each) for each in zip(*times, strict=True))
    rate = f", {teps / 1e9:.3g} GTEPS" if teps else ""
    print(f"{label}: call {1e3 * whole:.4g} ms, kernels {1e3 * kernels:.4g}{rate}", flush=True)


def roots(graph, count):
    connected = graph._stored.rank[: graph._manifest.connected]
    return np.random.default_rng(0).choice(connected, count).tolist()


def searches(graph, count, **options):
    return [partial(gimv.bfs, graph, source=root, **options) for root in roots(graph, count)]


def main(base, gpu, cpu):
    gimv.pagerank(gimv.read("rmat:18", cluster=gpu), cluster=gpu)  # compiles
    graph = gimv.read("rmat:24", cluster=gpu)
    seconds = gimv.pagerank(graph, iterations=1, cluster=gpu).report.seconds
    print(f"rmat:24 built in {seconds.load:.2f} s, and placed in {seconds.prepare:.2f} s")
    for name, cluster in (("GPU", gpu), ("cores", cpu)):
        show(f"rmat:24 components, {name}", [partial(gimv.components, graph, cluster=cluster)] * 5)
        show(f"rmat:24 BFS, {name}", searches(graph, 15, cluster=cluster))
    graph = gimv.read("rmat:25:64", cluster=base)
    show("rmat:25:64 BFS", searches(graph, 15, cluster=gpu))
    show("rmat:25:64 legacy BFS", searches(graph, 3, cluster=gpu, method="legacy"))
    show("grid:2048 BFS", searches(gimv.read("grid:2048", cluster=base), 15, cluster=gpu))
    graph = gimv.read("rmat:24", directed=True, cluster=base)
    show("rmat:24 SCC", [partial(gimv.components, graph, strong=True, cluster=gpu)] * 5)
    graph = gimv.read("rmat:22", cluster=base)
    for algorithm in (gimv.hits, gimv.triangles, gimv.communities):
        for name, cluster, repeats in (("GPU", gpu, 5), ("cores", cpu, 2)):
            label = f"rmat:22 {algorithm.__name__}, {name}"
            show(label, [partial(algorithm, graph, cluster=cluster)] * repeats)
    for count in (1, 32):
        walks = partial(gimv.rwr, graph, source=roots(graph, count), cluster=gpu)
        show(f"rmat:22 walks from {count}, GPU", [walks] * 5)


if __name__ == "__main__":
    with (
        gimv.Cluster(devices="hybrid", dashboard=False) as base,
        gimv.Cluster(base.client, devices="gpu", dashboard=False) as gpu,
        gimv.Cluster(base.client, devices="cpu", dashboard=False) as cpu,
    ):
        main(base, gpu, cpu)
