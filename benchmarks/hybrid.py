"""Races GPU-only, CPU-only, hybrid and auto, taking turns on one machine, timed from outside.

    python benchmarks/hybrid.py                      the whole table, which takes a long time
    python benchmarks/hybrid.py --graphs rmat:24 --budgets 512MB --measures warm

Every graph is synthetic. web:N is N copies of cnr-2000, which GIMV_GRAPHS/real must hold, with 1%
of the arcs redirected to the same page of another copy. A budget is a size, `none`, or the fraction
of an algorithm's blocks that has room beside its vectors and buffers. PageRank runs to convergence.
Each round's searches start at a new random vertex that reaches a good part of the graph.

Times are medians. A warm call follows an untimed one, because the modes share their workers. A
command reads the stored graph. `rates` is hybrid's rate over the sum of the first two rates.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa

import gimv
from gimv.scheduler.planning import budgets

GRAPHS = ["rmat:24", "rmat:26", "uniform:24", "grid:4096", "web:125"]
MODES = ["gpu", "cpu", "hybrid", "auto"]
WARMING_CALLS = {"pagerank": 2, "bfs": 4, "components": 4}  # for tiles, and for trying each device
REDIRECTED = 0.01
REACHED_SHARE = 8  # of the edges, at least, by a search that is timed
MOST_DRAWS = 1000


def web(copies):
    with gimv.Cluster(devices="cpu", dashboard=False):
        crawl = gimv.read(Path(os.environ["GIMV_GRAPHS"], "real", "cnr-2000.txt.gz"))
    (offsets, columns, _), rank = crawl._stored.outgoing, crawl._stored.rank.astype(np.int32)
    tails, heads = np.repeat(rank[: len(offsets) - 1], np.diff(offsets)), rank[columns]
    shifts = crawl.vertices * np.arange(copies, dtype=np.int32)[:, None]
    src, dst, rng = (tails + shifts).ravel(), (heads + shifts).ravel(), np.random.default_rng(0)
    moved = rng.choice(len(dst), int(REDIRECTED * len(dst)), replace=False)
    dst[moved] += crawl.vertices * rng.integers(1, copies, len(moved), dtype=np.int32)
    dst[moved] %= crawl.vertices * copies
    return pa.table({"src": src, "dst": dst})


class Bench:
    """One graph, which is built once and cut into blocks once."""

    def __init__(self, name, folder, options):
        self.options, self._stored, self._blocks = options, Path(folder, "graph.gimv"), {}
        edges = web(int(name[4:])) if name.startswith("web:") else name
        with gimv.Cluster(devices="gpu", dashboard=False):
            self.graph = gimv.read(edges)
            if "bfs" in options.algorithms:
                self._sources = list(islice(self._wide_sources(), options.searches))
        self.graph.release()

    def _wide_sources(self):
        graph = self.graph
        ranks = np.random.default_rng(0).choice(graph._manifest.connected, MOST_DRAWS)
        for source in graph._ids.take(graph._stored.rank[ranks]).to_pylist():
            if REACHED_SHARE * gimv.bfs(graph, source=source).report.traversed_edges >= graph.edges:
                yield source

    def _rounds(self, algorithm):
        """The arguments of each."""
        if algorithm == "bfs":
            return [{"source": source} for source in self._sources]
        return [{}] * self.options.rounds

    def _cluster(self, mode, budget):
        cluster = gimv.Cluster(devices=mode, gpu_memory=budget, dashboard=False)
        self.graph._on(cluster._session)._blocks = self._blocks
        return cluster

    def budget_bytes(self, algorithm, budget):
        """A call that is refused has cut the blocks, and done no more."""
        if budget == "none" or not budget.replace(".", "").isdigit():
            return None if budget == "none" else budget
        with self._cluster("gpu", 1) as cluster:
            with suppress(gimv.InputError):
                getattr(gimv, algorithm)(self.graph, **self._rounds(algorithm)[0])
            *_, balancer = self.graph._on(cluster._session)._balancers.values()
        load = balancer.workload
        room = float(budget) * load.nbytes(load.everything) / (1 - budgets.SLACK)
        return budgets.least_gpu_bytes(load, direct=False) + int(room)

    def warm(self, algorithm, budget):
        """Each mode's seconds, and the CPU's share of hybrid's last call."""
        call, rounds = getattr(gimv, algorithm), self._rounds(algorithm)
        times, results = {mode: [] for mode in self.options.modes}, {}
        with ExitStack() as stack:
            clusters = {mode: stack.enter_context(self._cluster(mode, budget)) for mode in times}
            for mode, cluster in list(clusters.items()):
                try:
                    for _ in range(WARMING_CALLS[algorithm]):
                        call(self.graph, cluster=cluster, **rounds[0])
                except gimv.InputError:
                    del clusters[mode]
            for arguments in rounds:
                for mode, cluster in clusters.items():
                    call(self.graph, cluster=cluster, **arguments)
                    started = time.perf_counter()
                    result = call(self.graph, cluster=cluster, **arguments)
                    times[mode].append(time.perf_counter() - started)
                    results[mode] = result
        check_agreement(algorithm, list(results.values()))
        shares = results["hybrid"].report.epochs[-1].shares if "hybrid" in results else {}
        return times, shares.get("cpu")

    def command(self, algorithm, budget):
        if not self._stored.exists():
            self.graph.save(self._stored)
        times = {mode: [] for mode in self.options.modes}
        for arguments in self._rounds(algorithm)[: self.options.commands]:
            for mode, mine in times.items():
                flags = {**arguments, "devices": mode, **({"gpu-memory": budget} if budget else {})}
                command = [sys.executable, "-m", "gimv", algorithm, str(self._stored)]
                command += [f"--{flag}={value}" for flag, value in flags.items()]
                started = time.perf_counter()
                done = subprocess.run(command, capture_output=True, text=True)
                if not done.returncode:
                    mine.append(time.perf_counter() - started)
                elif "--gpu-memory is" not in done.stderr:
                    sys.exit(f"{command} failed:\n{done.stderr}")
        return times, None


def check_agreement(algorithm, results):
    first, *others = (result.to_arrow().column(1) for result in results)
    for other in others:
        if algorithm == "pagerank":
            assert np.abs(first.to_numpy() - other.to_numpy()).sum() < 1e-4, "the scores differ"
        else:
            assert first.equals(other), "the answers differ"


def cells(times, cpu_share):
    seconds = {mode: median(each) for mode, each in times.items() if each}
    for mode in MODES:
        missing = "refused" if mode in times else ""
        yield f"{float(f'{1e3 * seconds[mode]:.3g}'):,g}" if mode in seconds else missing
    alone = [seconds[mode] for mode in ("gpu", "cpu") if mode in seconds]
    for mode in ("hybrid", "auto"):
        yield f"{seconds[mode] / min(alone):.2f}" if alone and mode in seconds else ""
    has_all = len(alone) == 2 and "hybrid" in seconds
    yield f"{1 / seconds['hybrid'] / sum(1 / each for each in alone):.2f}" if has_all else ""
    yield "" if cpu_share is None else f"{cpu_share:.0%}"


def show(*row):
    print(f"| {' | '.join(row)} |", flush=True)


def main(options):
    heads = ["graph", "algorithm", "budget", "measure", "GPU, ms", "CPU, ms", "hybrid, ms"]
    heads += ["auto, ms", "hybrid ÷ best", "auto ÷ best", "rates", "CPU's share"]
    show(*heads)
    show(*["---"] * len(heads))
    for name in options.graphs:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(name, folder, options)
            for algorithm in options.algorithms:
                for budget in options.budgets:
                    size = bench.budget_bytes(algorithm, budget)
                    label = f"{budget} ({size / 1e6:,.0f}MB)" if isinstance(size, int) else budget
                    for measure in options.measures:
                        measured = getattr(bench, measure)(algorithm, size)
                        show(name, algorithm, label, measure, *cells(*measured))
            del bench


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--budgets", nargs="+", default=["0.25", "0.5", "none"])
    for flag, choices in {
        "--algorithms": list(WARMING_CALLS),
        "--modes": MODES,
        "--measures": ["warm", "command"],
    }.items():
        parser.add_argument(flag, nargs="+", choices=choices, default=choices)
    parser.add_argument("--rounds", type=int, default=3, help="of warm calls")
    parser.add_argument("--searches", type=int, default=7, help="the rounds of BFS")
    parser.add_argument(
        "--commands", type=int, default=1, help="how many rounds also run as commands"
    )
    main(parser.parse_args())
