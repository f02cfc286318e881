"""Kernel time of PageRank, components and BFS under each GPU back end, taking turns.

Each turn is a process of its own. Its answers must be those of the first.
"""

import argparse
import hashlib
import json
import statistics
import subprocess
import sys
from collections import defaultdict
from functools import partial

import gimv


def turn(name, backend, repeats):
    with gimv.Cluster(devices="gpu", gpu_backend=backend):
        graph = gimv.read(name)
        hub = gimv.degrees(graph).top(1)["vertex"].iloc[0]
        search = partial(gimv.bfs, source=hub)
        jobs = {"pagerank": partial(gimv.pagerank, iterations=100), "components": gimv.components}
        jobs["bfs"] = search
        jobs |= {
            f"bfs, {way}": partial(search, balance=way) for way in ("local", "even", "strided")
        }
        for label, job in jobs.items():
            answer = job(graph).to_pandas().iloc[:, 1]
            if label == "pagerank":
                digest = answer.nlargest(10).index.tolist()
            else:
                digest = hashlib.sha256(answer.fillna(-1).to_numpy(int)).hexdigest()
            seconds = [job(graph).report.seconds.kernel for _ in range(repeats)]
            print(json.dumps([label, digest, seconds]))


def compare(name, backends, repeats, rounds):
    times, digests = defaultdict(lambda: defaultdict(list)), {}
    for backend in backends * rounds:
        command = [sys.executable, __file__, name, "--turn", backend, "--repeats", str(repeats)]
        for line in subprocess.check_output(command, text=True).splitlines():
            label, digest, seconds = json.loads(line)
            assert digests.setdefault(label, digest) == digest, f"{label} differs on {backend}"
            times[label][backend] += seconds
    print(f"| {name} | {' | '.join(f'{each}, ms' for each in backends)} | last ÷ first |")
    print("| --- " * (len(backends) + 2) + "|")
    for label, found in times.items():
        medians = [1e3 * statistics.median(found[each]) for each in backends]
        cells = [label, *(f"{each:.3g}" for each in medians), f"{medians[-1] / medians[0]:.2f}"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", nargs="?", default="rmat:24")
    parser.add_argument("--backends", nargs="+", default=["cuda", "opencl"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--turn", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.turn:
        turn(options.graph, options.turn, options.repeats)
    else:
        compare(options.graph, options.backends, options.repeats, options.rounds)
