"""Measures streaming and the scheduler."""

import json
import mmap
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from statistics import median

import click
import numpy as np
from dask.utils import parse_bytes

import gimv
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.simulation import Simulation
from gimv.tasks.system.cache import cache_folder

GIGABYTE = 10**9


@click.group(chain=True)
@click.option("--repeats", default=5)
@click.option("--devices", default="hybrid")
@click.option("--verbose", is_flag=True, help="Print every epoch.")
@click.pass_context
def main(context, repeats, devices, verbose):
    scratch = context.with_resource(tempfile.TemporaryDirectory())
    os.environ["XDG_CACHE_HOME"] = scratch  # so that profiles can be forgotten at will
    cluster = context.with_resource(gimv.Cluster(devices=devices, dashboard=False))
    context.obj = Bench(cluster, repeats, verbose)


class Bench:
    """Every variant uses the same workers and the same graph."""

    def __init__(self, cluster, repeats, verbose):
        self.cluster, self.repeats, self.verbose = cluster, repeats, verbose
        self._name = self._graph = None

    def graph(self, name):
        if name != self._name:
            self._graph = None
            self._name, self._graph = name, gimv.read(name, cluster=self.cluster)
        return self._graph

    @contextmanager
    def using(self, name, *, forget=False, **options):
        """A function that runs PageRank, on workers that hold none of the graph to begin with."""
        graph = self.graph(name)
        graph.release()
        if forget:
            forget_profiles()
        with gimv.Cluster(self.cluster.client, **options) as cluster:
            yield lambda iterations: self.run(graph, iterations, cluster)

    def run(self, graph, iterations, cluster):
        report = gimv.pagerank(graph, iterations=iterations, cluster=cluster).report
        if self.verbose:
            print(f"    {report.seconds}", *report.epochs, sep="\n      ")
        return report


def forget_profiles():
    shutil.rmtree(cache_folder() / "profiles", ignore_errors=True)


def spread(values, scale=1e3):
    low, middle, high = (scale * each(values) for each in (min, median, max))
    return f"{middle:.4g} ({low:.4g} to {high:.4g})"


def each_iteration(report):
    return report.seconds.compute / report.iterations


def balancer_of(graph):
    [placed] = graph._residences.values()
    [balancer] = placed._balancers.values()
    return balancer


def pinned_rate():
    import cupy
    import cupyx

    source, target = cupyx.empty_pinned(GIGABYTE, np.uint8), cupy.empty(GIGABYTE, np.uint8)
    source[:] = 1
    seconds = []
    for _ in range(7):
        started = time.perf_counter()
        target.set(source)
        cupy.cuda.Device().synchronize()
        seconds.append(time.perf_counter() - started)
    return GIGABYTE / median(seconds)


def fixed_splits(bench, client, name, budget, shares, iterations, repeats):
    """Steady seconds an iteration for each fixed CPU share, and under None for the scheduler's."""
    graph, seconds = bench.graph(name), defaultdict(list)
    clusters = {s: gimv.Cluster(client, gpu_memory=budget, cpu_share=s) for s in shares}
    for _ in range(repeats):
        for share, cluster in clusters.items():
            seconds[share].append(
                bench.run(graph, iterations, cluster).epochs[-1].iteration_seconds
            )
    for cluster in clusters.values():
        cluster.close()
    return seconds


@main.command()
@click.argument("name")
@click.argument("budget")
@click.pass_obj
def splits(bench, name, budget):
    """The scheduler against fixed splits, and the simulator against both."""
    graph, team = bench.graph(name), []
    for kind, share in (("cpu", 1), ("gpu", 0)):  # each alone, with the threads that it will have
        with bench.using(name, cpu_share=share, forget=True) as run:
            threads = next(worker.threads for worker in run(20).workers if worker.kind == kind)
            balancer = balancer_of(graph)
            [known] = [known for known in balancer.known.values() if known.measured]
            rates = replace(known.rates, link=1 / pinned_rate())
            team.append(Worker(kind, kind, "", threads, rates, parse_bytes(budget)))
    load = balancer.workload
    shares = [0, 0.1, 0.2, 0.25, 0.3, 0.325, 0.35, 0.375, 0.4, 0.45, 0.5, None]
    seconds = fixed_splits(bench, bench.cluster.client, name, budget, shares, 20, bench.repeats)
    print(f"{name}, --gpu-memory {budget}: steady ms an iteration, measured and simulated")
    for share, values in seconds.items():
        simulated = Simulation(load, team, cpu_share=share).run(100)[-1].iteration_seconds
        error = simulated / median(values) - 1
        print(
            f"  CPU share {share}: {spread(values)}; simulated {1e3 * simulated:.4g} ({error:+.0%})"
        )
    best = min(median(values) for share, values in seconds.items() if share is not None)
    print(
        f"  the scheduler takes {median(seconds[None]) / best:.3f} of the best fixed split's time"
    )
    arcs = load.arcs(load.everything)
    print(
        f"  {load.nbytes(load.everything) / arcs:.3f} B an arc; "
        f"{load.connected:,} connected; {arcs:,} arcs"
    )


@contextmanager
def slowed(process, spells):
    """In each (start, end), in seconds from now, the process runs one millisecond in three."""
    script = (
        "import json, os, signal, sys, time\n"
        "for start, end in json.loads(sys.argv[2]):\n"
        "    time.sleep(max(start - time.monotonic(), 0))\n"
        "    while time.monotonic() < end:\n"
        "        for sent, until in ((signal.SIGCONT, 1), (signal.SIGSTOP, 3)):\n"
        "            os.kill(int(sys.argv[1]), sent)\n"
        "            time.sleep(max(until - time.monotonic() * 1000 % 3, 0) / 1000)\n"
        "    os.kill(int(sys.argv[1]), signal.SIGCONT)\n"
    )
    moments = (time.monotonic() + np.asarray(spells)).tolist()
    command = [sys.executable, "-c", script, str(process.pid), json.dumps(moments)]
    with subprocess.Popen(command) as pacer:
        try:
            yield moments[0][0]
        finally:
            pacer.kill()
            pacer.wait()
            process.send_signal(signal.SIGCONT)


@contextmanager
def pair(budget):
    """A CPU worker's process, beside a GPU or with no budget another CPU worker."""
    with gimv.Cluster(devices="cpu" if budget == "none" else "gpu", dashboard=False) as base:
        embedded = base._distributed().embedded
        embedded.add("cpu", "slowed")
        embedded.wait()
        yield base, embedded._processes[-1][0], {} if budget == "none" else {"gpu_memory": budget}


@main.command()
@click.argument("name")
@click.argument("budget")
@click.pass_obj
def jitter(bench, name, budget):
    """As slowdown, but in spells of about 80 ms, three a second, which no move could repay."""
    graph, reports = bench.graph(name), []
    graph.release()
    with pair(budget) as (base, process, options):
        for seed in range(bench.repeats + 1):  # the first compiles the kernels
            gaps = np.random.default_rng(seed).exponential((0.25, 0.08), (1000, 2))
            forget_profiles()
            with (
                gimv.Cluster(base.client, **options) as cluster,
                slowed(process, gaps.cumsum().reshape(-1, 2)),
            ):
                reports.append(bench.run(graph, 100, cluster))
    del reports[0]
    print(
        f"{name}, 100 iterations with slow spells: {spread(list(map(each_iteration, reports)))} "
        f"ms an iteration, in {spread([len(each.epochs) for each in reports], 1)} epochs"
    )


@main.command()
@click.argument("name")
@click.argument("budget")
@click.pass_obj
def slowdown(bench, name, budget):
    """A CPU worker becomes three times slower: beside a GPU, or with BUDGET none beside a CPU."""
    graph, paired, lags, settled = bench.graph(name), budget == "none", [], []
    graph.release()
    with pair(budget) as (base, process, options):
        for _ in range(bench.repeats):
            with gimv.Cluster(base.client, **options) as cluster:
                forget_profiles()
                before = bench.run(graph, 30, cluster).epochs[-1].iteration_seconds
                with slowed(process, [(0.5, np.inf)]) as moment:
                    report = bench.run(graph, round(2 / before) + 20, cluster)
                    ends = time.monotonic() - np.cumsum(
                        [0, *(e.seconds for e in report.epochs[::-1])]
                    )
                    lags.append(
                        [
                            (start - moment, e)
                            for start, e in zip(ends[:0:-1], report.epochs, strict=True)
                        ]
                    )
                    settled.append(bench.run(graph, 30, cluster).epochs[-1].iteration_seconds)
        best = min(settled)
        if not paired:
            with slowed(process, [(0, np.inf)]):
                shares = [0, 0.05, 0.1, 0.125, 0.15, 0.2]
                swept = fixed_splits(bench, base.client, name, budget, shares, 15, 1)
            best = min(best, *map(median, swept.values()))
    waits = [
        next(
            (
                max(lag, 0) + e.seconds - e.iterations * e.iteration_seconds
                for lag, e in run[1:]
                if lag > 0 and e.iteration_seconds <= 1.15 * best
            ),
            np.inf,
        )
        for run in lags
    ]
    print(
        f"{name}, slowed beside a {'CPU' if paired else 'GPU'}: {1e3 * before:.4g} ms before, "
        f"best after {1e3 * best:.4g} ms, settled at {spread(settled)}; "
        f"{spread([run[0][1].iteration_seconds for run in lags])} on noticing; "
        f"within 15% after {spread(waits, 1)} s"
    )


def disk_rate(size=2 * GIGABYTE, piece=16 << 20):
    """The best of several queue depths, past the page cache."""
    with tempfile.NamedTemporaryFile() as file:
        for _ in range(size // piece):
            file.write(np.random.default_rng().bytes(piece))
        os.fsync(file.fileno())
        descriptor, local = os.open(file.name, os.O_RDONLY | os.O_DIRECT), threading.local()

        def read(index):
            local.buffer = getattr(local, "buffer", None) or mmap.mmap(-1, piece)
            return os.preadv(descriptor, [local.buffer], index * piece)

        rates = []
        for threads in (1, 4, 8):
            started = time.perf_counter()
            with ThreadPoolExecutor(threads) as pool:
                rates.append(
                    sum(pool.map(read, range(size // piece))) / (time.perf_counter() - started)
                )
        os.close(descriptor)
    return max(rates)


@main.command()
@click.argument("name")
@click.argument("budget")
@click.argument("host_budget")
@click.pass_obj
def disk(bench, name, budget, host_budget):
    """Past host memory too. BUDGET none runs on the CPU."""
    options = {"devices": "cpu"} if budget == "none" else {"devices": "gpu", "gpu_memory": budget}
    with bench.using(name, host_memory=host_budget, **options) as run:
        reports = [run(4) for _ in range(bench.repeats)]
    spilled, rate = reports[0].epochs[-1].disk_bytes, disk_rate()
    seconds = [report.epochs[-1].iteration_seconds for report in reports]
    print(
        f"{name}, --host-memory {host_budget}: {spilled:,} B from disk in {spread(seconds)} ms, "
        f"{spilled / median(seconds) / rate:.0%} of the disk's {rate / GIGABYTE:.2f} GB/s; "
        f"prepare {reports[0].seconds.prepare:.1f} s"
    )


if __name__ == "__main__":
    main()
