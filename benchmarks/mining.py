"""Measures `iterate`, walks, push PageRank, HITS, triangles and communities.

Times are whole calls on a graph that is placed already.
"""

import argparse
import re
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from traversal import as_scipy, roots_of, spread

import gimv
from gimv.scheduler.cluster.gpus import has_gpu

ALGORITHMS = {"hits": gimv.hits, "triangles": gimv.triangles, "communities": gimv.communities}


def race(calls, repeats):
    """Interleaved, after a first call of each. Returns those calls' results."""
    results = {name: call() for name, call in calls.items()}
    seconds, kernels = {name: [] for name in calls}, {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            started = time.perf_counter()
            result = call()
            seconds[name].append(time.perf_counter() - started)
            if isinstance(result, gimv.Result):
                kernels[name].append(result.report.seconds.kernel)
    for name, result in results.items():
        line = f"  {name}: {spread(seconds[name])}"
        if kernels[name]:
            middle = 1e3 * statistics.median(kernels[name])
            line += f", kernels {middle:.3g} ms, {result.report.iterations} iterations"
        print(line, flush=True)
    return results


def scores(result, column=1):
    return result.to_arrow().column(column).to_numpy()


def custom(graph, repeats):
    """The manual's PageRank against the built-in one."""
    examples, manual = (
        {"gimv": gimv},
        (Path(__file__).parent.parent / "docs/iterate.md").read_text(),
    )
    exec(re.findall(r"```python\n(.*?)```", manual, re.S)[-1], examples)
    calls = {"built in": gimv.pagerank, "iterate": examples["pagerank"]}
    first, second = race(
        {name: partial(call, graph, iterations=100) for name, call in calls.items()}, repeats
    ).values()
    assert np.abs(scores(first) - scores(second)).sum() < 1e-5


def walks(graph, repeats):
    sources = sorted(roots_of(graph, 32))
    calls = {
        f"{count} sources": partial(gimv.rwr, graph, source=sources[:count]) for count in (1, 32)
    }
    one, many = race(calls, repeats).values()
    assert np.allclose(scores(one, 2), scores(many, 2)[: len(one)], atol=1e-5)


def push(graph, repeats):
    for restart, tol in ((None, 1e-6), (roots_of(graph, 1), 1e-6), (roots_of(graph, 1), 1e-2)):
        print(f" {'one source' if restart else 'uniform'}, tol {tol}")
        call = partial(gimv.pagerank, graph, restart_at=restart, tol=tol)
        results = race(
            {method: partial(call, method=method) for method in ("pull", "push")}, repeats
        )
        exact = scores(gimv.pagerank(graph, restart_at=restart, tol=1e-10))
        errors = [np.abs(scores(each) - exact).sum() for each in results.values()]
        print("  errors:", *(f"{error:.1e}" for error in errors))
        assert errors[1] < tol


def own(graph, repeats):
    """Run it with each of --devices cpu and gpu."""
    for name, call in ALGORITHMS.items():
        print("   ", race({name: partial(call, graph)}, repeats)[name])


def peers(graph, repeats):
    """NetworKit has no HITS, so that is against SciPy's ARPACK. Its PLP is only like CDLP."""
    import networkit as nk
    from scipy import sparse
    from scipy.sparse.linalg import svds

    matrix = as_scipy(graph)
    arcs = sparse.triu(matrix + matrix.T, 1).tocoo()
    plain = nk.GraphFromCoo(
        (arcs.row.astype(np.uint64), arcs.col.astype(np.uint64)), graph.vertices
    )
    others = {
        "hits": lambda: svds(matrix, k=1, tol=1e-6, rng=0),
        "triangles": lambda: nk.centrality.LocalClusteringCoefficient(plain, turbo=True).run(),
        "communities": lambda: nk.community.PLP(plain, maxIterations=10).run(),
    }
    for name, call in ALGORITHMS.items():
        ours, theirs = race(
            {name: partial(call, graph), "  the peer": others[name]}, repeats
        ).values()
        if name == "triangles":
            degrees = np.bincount(np.r_[arcs.row, arcs.col], minlength=graph.vertices)
            assert np.allclose(
                scores(ours), np.array(theirs.scores()) * degrees * (degrees - 1) / 2
            )
        if name == "hits":
            print("  error:", np.abs(scores(ours, 2) - theirs[2][0] / theirs[2].sum()).sum())


def radii(graph, repeats):
    """The estimates against the exact values, without direction."""
    graph = gimv.read(as_scipy(graph), undirected=True, unweighted=True)
    calls = {
        "exact": partial(gimv.radius, graph, exact=True),
        "estimate": partial(gimv.radius, graph),
    }
    exact, estimate = race(calls, repeats).values()
    for each in (exact, estimate):
        print(
            f"  diameter {each.diameter}, effective {each.effective_diameter:.2f}, pairs "
            f"{each.neighbourhood[-1]:.4g}"
        )
    print(
        "  mean error in radius, and in effective radius:",
        *(f"{np.abs(scores(exact, i) - scores(estimate, i)).mean():.2f}" for i in (1, 2)),
    )


if __name__ == "__main__":
    measures = {each.__name__: each for each in (custom, walks, push, own, peers, radii)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--devices", default="gpu" if has_gpu() else "cpu")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with gimv.Cluster(devices=options.devices, dashboard=False):
        for name in options.graphs:
            print(name, flush=True)
            measures[options.measure](gimv.read(name), options.repeats)
