"""Times a machine's cores as several hosts and as one, and checks the simulator against them.

Each host is a Dask worker with its own cores and its own scratch folder in shared memory, so they
exchange only through Dask's TCP, on loopback. For Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from distributed import Client, LocalCluster
from timing import timed

import gimv
from gimv.scheduler.planning.simulation import Simulation

ITERATIONS = 20


@contextmanager
def hosts(count):
    cores = sorted(os.sched_getaffinity(0))
    each = max(len(cores) // count, 1)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        local = stack.enter_context(LocalCluster(n_workers=0, processes=False, **options))
        client = stack.enter_context(Client(local, set_as_default=False))
        for host in range(count):
            mine = ",".join(str(cores[(each * host + i) % len(cores)]) for i in range(each))
            scratch = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
            command = [sys.executable, "-m", "dask", "worker", client.scheduler.address]
            command += ["--no-nanny", "--no-dashboard", "--memory-limit", "0"]
            command += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen(
                ["taskset", "-c", mine, *command],
                env={**os.environ, "GIMV_SCRATCH": scratch},
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
        client.wait_for_workers(count)
        with gimv.Cluster(client, devices="cpu", shards=count, dashboard=False) as cluster:
            yield cluster


def simulated(graph, cluster):
    """An iteration, from only the rates at which each worker was measured to sweep and update."""
    placed = graph._on(cluster._session)
    balancer = next(each for (layout, _), each in placed._balancers.items() if "sweep" in layout)
    workers = balancer.informed(placed.workers(cluster._session.workers(wait=True), balancer))
    workers = [replace(each, rates=replace(each.rates, exchange=1.0)) for each in workers]
    return Simulation(balancer.workload, workers).run(ITERATIONS)[-1].iteration_seconds


def measure(label, cluster, source):
    for warm in (gimv.read("rmat:16"), gimv.read("grid:600")):  # compiles the kernels
        gimv.pagerank(warm, iterations=2), gimv.components(warm), gimv.bfs(warm, source=0)
    building, graph = timed(gimv.read, source)
    ranking, ranks = timed(gimv.pagerank, graph, iterations=ITERATIONS)
    hub = ranks.top(1)["vertex"].item()
    cells = [
        building,
        ranking,
        ranks.report.seconds.compute / ITERATIONS,
        simulated(graph, cluster),
    ]
    cells += [timed(gimv.components, graph)[0], timed(gimv.bfs, graph, source=hub)[0]]
    print(f"| {label} | {' | '.join(f'{1000 * each:,.0f}' for each in cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", nargs="?", default="rmat:26")
    parser.add_argument("--hosts", type=int, nargs="+", default=[4])
    given = parser.parse_args()
    print(f"| ms | build | PageRank, {ITERATIONS} | an iteration | simulated | components | BFS |")
    print("| --- " * 7 + "|")
    with gimv.Cluster(devices="cpu", dashboard=False) as cluster:
        measure("one host", cluster, given.graph)
    for count in given.hosts:
        with hosts(count) as cluster:
            measure(f"{count} hosts", cluster, given.graph)


if __name__ == "__main__":
    main()
