"""Four hosts against one: capacity, memory, the client's memory, and bytes between hosts.

The hosts are namespaces (`namespaces.py`), and the last has a slow link. All can read the input, a
folder of Parquet parts, and the cache of compiled kernels. They share nothing else. Each host's
scratch space is capped at half of what one host alone was seen to need. It exits with 1 if an
answer is wrong, and prints its figures as JSON at the end.
"""

import argparse
import json
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import namespaces
import numpy as np
from dask.utils import format_bytes, parse_bytes

HOSTS, PARTS, ITERATIONS = 4, 16, 20
GROUP, INSIDE = 500, 0.7  # vertices of a planted community, and the share of edges within them
UNCAPPED = 1 << 36


def write_graph(folder, vertices, edges):
    """Skewed, with communities. Every vertex has an edge."""
    import pandas as pd

    folder.mkdir()
    for part in range(PARTS):
        rng, every = np.random.default_rng(part), np.arange(part, vertices, PARTS)
        src = np.r_[every, rng.integers(vertices, size=max(edges // PARTS - len(every), 0))]
        near = np.minimum(src - src % GROUP + rng.integers(GROUP, size=len(src)), vertices - 1)
        far = (vertices * rng.random(len(src)) ** 4).astype(int) * 7919 % vertices
        dst = np.where(rng.random(len(src)) < INSIDE, near, far)
        pd.DataFrame({"src": src, "dst": dst}).to_parquet(folder / f"{part:02}.parquet")
    return folder


def client(folder, answers, *pids):
    """Runs in the hub. Only `top` is asked for until its memory has been read."""
    from distributed import Client

    import gimv

    def peak():
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    def traffic(iterations):
        before = sum(map(namespaces.received_bytes, pids))
        gimv.pagerank(graph, iterations=iterations).top(1)
        return sum(map(namespaces.received_bytes, pids)) - before

    jobs = {
        "pagerank": lambda: gimv.pagerank(graph, iterations=ITERATIONS),
        "weak": lambda: gimv.components(graph),
        "strong": lambda: gimv.components(graph, strong=True),
        "bfs": lambda: gimv.bfs(graph, source=1),
        "leiden": lambda: gimv.leiden(graph),
    }
    with Client(namespaces.SCHEDULER, timeout=100) as dask:
        dask.wait_for_workers(len(pids), timeout=100)
        with gimv.Cluster(dask, shards=len(pids)):
            ended, found = {"start": time.time()}, {}
            try:
                graph = gimv.read(folder)
            except gimv.GimvError as error:
                return {"refused": str(error)}
            ended["build"] = time.time()
            for name, job in jobs.items():
                print("starting", name, file=sys.stderr, flush=True)
                found[name] = job()
                found[name].top(10)
                ended[name] = time.time()
            facts = {"client": peak(), "modularity": found["leiden"].modularity, "ended": ended}
            if len(pids) > 1:
                traffic(3 * ITERATIONS)  # after which the layout no longer changes
                longer, shorter = traffic(3 * ITERATIONS), traffic(ITERATIONS)
                facts["iteration"] = (longer - shorter) / (2 * ITERATIONS)
                facts["vector"] = graph.vertices * np.dtype(found["pagerank"].report.dtype).itemsize
            columns = {name: each.to_pandas().iloc[:, 1] for name, each in found.items()}
            np.savez(answers, **{k: v.to_numpy(float, na_value=np.inf) for k, v in columns.items()})
    return facts


def measure(network, folder):
    """What a client finds, and each phase's seconds and the greatest `Use` of any host."""
    answers, hosts = folder.with_name(f"{folder.name}-{len(network.hosts)}.npz"), network.hosts
    with namespaces.Meter(hosts) as meter:
        pids = [host.process.pid for host in hosts]
        facts = json.loads(network.run_client(__file__, "--client", folder, answers, *pids))
    if "refused" not in facts:
        times = list((ended := facts.pop("ended")).values())
        for name, (start, stop) in zip(list(ended)[1:], pairwise(times), strict=True):
            facts[name] = [round(stop - start, 1), *meter.peak(start, stop, times[0])]
        facts["all"] = meter.peak(times[0], times[-1], times[0])._asdict()
        facts["answers"] = str(answers)
    return facts


def wrong_answers(folder, facts, alone=None):
    """By SciPy. Leiden's communities must be connected, and be one host's if it was ``alone``."""
    import pandas as pd
    from scipy import sparse
    from scipy.sparse import csgraph

    def labels(matrix, connection):
        found = csgraph.connected_components(matrix, connection=connection)[1]
        return np.unique(found, return_index=True)[1][found]

    found, edges = np.load(facts["answers"]), pd.read_parquet(folder)
    size, communities = len(found["weak"]), found["leiden"].astype(int)
    matrix = sparse.csr_array((np.ones(len(edges)), (edges["src"], edges["dst"])), (size, size))
    matrix.data[:] = 1
    out, entering, scores = matrix.sum(axis=1), matrix.sum(axis=0), np.full(size, 1 / size)
    for _ in range(ITERATIONS):
        scores = 0.85 * (scores / out) @ matrix + 0.15 / size
    src, dst = matrix.nonzero()
    inside = communities[src] == communities[dst]
    kept = sparse.csr_array((np.ones(inside.sum()), (src[inside], dst[inside])), (size, size))
    chance = np.bincount(communities, out) @ np.bincount(communities, entering) / len(src) ** 2
    right = {
        "pagerank": np.abs(found["pagerank"] - scores).sum() < 2e-6,
        "weak": (found["weak"] == labels(matrix, "weak")).all(),
        "strong": (found["strong"] == labels(matrix, "strong")).all(),
        "bfs": (found["bfs"] == csgraph.dijkstra(matrix, indices=1, unweighted=True)).all(),
        "leiden": (communities == labels(kept, "weak")).all()
        and abs(inside.mean() - chance - facts["modularity"]) < 1e-9
        and (alone is None or (np.load(alone["answers"])["leiden"] == communities).all()),
    }
    return [name for name, is_right in right.items() if not is_right]


def on_hosts(folder, count, cap, rate, graphs):
    with namespaces.Network(folder) as network:
        for number in range(count):
            network.add_host(cap, rate if number == HOSTS - 1 else None)
        found = {}
        for name, graph in graphs.items():
            found[name] = measure(network, graph)
            print(f"{count} of {format_bytes(cap)}, {name}:", found[name], file=sys.stderr)
        return found


def compare(folder, options):
    """A tenth of the graph warms the workers. The thin one has its vertices and an edge each."""
    edges, vertices = options.edges, options.edges // options.degree
    graphs = {
        "tenth": write_graph(folder / "tenth", vertices // 10, edges // 10),
        "thin": write_graph(folder / "thin", vertices, vertices),
        "whole": write_graph(folder / "whole", vertices, edges),
    }
    one = on_hosts(folder, 1, UNCAPPED, None, graphs)
    cap = one["whole"]["all"]["scratch"] // 2
    over = write_graph(folder / "over", vertices * 11 // 20, edges * 11 // 20)
    capped = on_hosts(folder, 1, cap, None, {"0.55 of it": over})["0.55 of it"]
    four = on_hosts(folder, HOSTS, cap, options.rate, graphs)
    figures = {"cap": cap, "one capped host, on 0.55 of the graph": capped.get("refused", "ran")}
    for part in ("memory", "scratch", "both"):
        alone, sharded, alone_thin, sharded_thin = (
            each[graph]["all"][part] for graph in ("whole", "thin") for each in (one, four)
        )
        figures[part] = {
            "one host": alone,
            "each of four": sharded,
            "ratio": sharded / alone,
            "vertex state": [alone_thin, sharded_thin],
            "ratio without it": (sharded - sharded_thin) / (alone - alone_thin),
        }
    figures["client, at ten times the graph"] = four["whole"]["client"] / four["tenth"]["client"]
    return figures | judged(graphs["whole"], four["whole"], one["whole"])


def judged(folder, facts, alone=None):
    if "refused" in facts:
        return {"wrong": [facts["refused"]]}
    copies = facts["iteration"] / (HOSTS * facts["vector"])
    return {"vectors for each host": copies, "wrong": wrong_answers(folder, facts, alone)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=32_000_000)
    parser.add_argument("--degree", type=int, default=32, help="edges for each vertex")
    parser.add_argument("--rate", default="400mbit", help="of the slow link")
    parser.add_argument("--cap", type=parse_bytes, help="run only the four hosts, with this cap")
    parser.add_argument("--client", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.client:
        print(json.dumps(client(*options.client)))
        return 0
    if not namespaces.are_available():
        parser.error("making namespaces needs root and iproute2")
    with tempfile.TemporaryDirectory() as name:
        folder, edges = Path(name), options.edges
        if options.cap:
            graph = write_graph(folder / "whole", edges // options.degree, edges)
            facts = on_hosts(folder, HOSTS, options.cap, options.rate, {"whole": graph})["whole"]
            figures = judged(graph, facts) | {"scratch": facts.get("all", {}).get("scratch")}
        else:
            figures = compare(folder, options)
    print(json.dumps(figures, indent=2))
    return int(bool(figures["wrong"]))


if __name__ == "__main__":
    sys.exit(main())
