"""Races GPU-only, CPU-only, hybrid and auto, taking turns on one machine, timed from outside.

    python benchmarks/hybrid.py --out times.jsonl    the whole table, in about 9 minutes
    python benchmarks/hybrid.py --show times.jsonl   the table of what that run has saved so far
    python benchmarks/hybrid.py --graphs rmat:24 --budgets 512MB --measures warm

Every graph is synthetic, and is read from its stored form, which takes 20 GB of TMPDIR in all.
web:N is N copies of cnr-2000, which GIMV_GRAPHS/real must hold, with 1% of the arcs redirected to
the same page of another copy. A budget is a size, `none`, or the fraction of an algorithm's blocks
that has room beside its vectors and buffers. PageRank runs to convergence. Each round's searches
start at a new random vertex that reaches a good part of the graph.

Times are medians. The cores alone have no budget, so they take their turns only under the first.
Slow calls get fewer rounds. Every graph has PageRank's commands under the least fraction and under
none, and the first graph has all commands. The others follow, and then all again, until --seconds
have passed. `rates` is hybrid's rate over the sum of the first two rates.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import groupby, islice, product
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from timing import timed

import gimv
from gimv.scheduler.planning import budgets, tiling

GRAPHS = ["rmat:24", "grid:4096", "uniform:24", "web:125", "rmat:26"]
ALGORITHMS = ["pagerank", "bfs", "components"]
MODES = ["gpu", "cpu", "hybrid", "auto"]
BUDGETS = ["0.25", "0.5", "none"]
ALSO = {"rmat:24": ["512MB"]}  # warm, unless --budgets is given
SMALL = "rmat:19"  # for compiling the kernels
WARMING_CALLS, WARMING_SECONDS = 4, 1.5  # for a mode to place its blocks and try each device
ROUNDS_SECONDS = 4.0  # under the first budget, no later round starts
SLOW_SECONDS = 0.5
REDIRECTED = 0.01
REACHED_SHARE = 8  # of the edges, at least, by a search that is timed
MOST_DRAWS = 1000
BEGAN = time.monotonic()


def web(copies):
    with gimv.Cluster(devices="cpu", dashboard=False) as cluster:
        path = Path(os.environ["GIMV_GRAPHS"], "real", "cnr-2000.txt.gz")
        crawl = gimv.read(path, cluster=cluster)
    (offsets, columns, _), rank = crawl._stored.outgoing, crawl._stored.rank.astype(np.int32)
    tails, heads = np.repeat(rank[: len(offsets) - 1], np.diff(offsets)), rank[columns]
    shifts = crawl.vertices * np.arange(copies, dtype=np.int32)[:, None]
    src, dst, rng = (tails + shifts).ravel(), (heads + shifts).ravel(), np.random.default_rng(0)
    moved = rng.choice(len(dst), int(REDIRECTED * len(dst)), replace=False)
    dst[moved] += crawl.vertices * rng.integers(1, copies, len(moved), dtype=np.int32)
    dst[moved] %= crawl.vertices * copies
    return pa.table({"src": src, "dst": dst})


def run_gimv(*words, **flags):
    """Whether the budget was enough."""
    command = [sys.executable, "-m", "gimv", *map(str, words)]
    command += [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items() if value]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode and "--gpu-memory is" not in done.stderr:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return not done.returncode


def check_agreement(algorithm, results):
    first, *others = (result.to_arrow().column(1) for result in results)
    for other in others:
        if algorithm == "pagerank":
            assert np.abs(first.to_numpy() - other.to_numpy()).sum() < 1e-4, "the scores differ"
        else:
            assert first.equals(other), "the answers differ"


class Bench:
    """One stored graph, which is cut into blocks once."""

    def __init__(self, name, folder, options):
        self.name, self.path, self._options = name, Path(folder, f"{name}.gimv"), options
        self.budgets = options.budgets or [*ALSO.get(name, []), *BUDGETS]
        self._graph, self._blocks, self._sizes, self._sources = None, {}, {}, []

    def build(self):
        if self.name.startswith("web:"):
            edges = web(int(self.name[4:]))
            with gimv.Cluster(devices="gpu", dashboard=False) as cluster:
                gimv.read(edges, cluster=cluster).save(self.path)
        else:
            run_gimv("convert", self.name, self.path, devices="gpu")

    def open(self):
        """Find the searches' sources and the budgets' bytes, which commands need too."""
        with gimv.Cluster(devices="gpu", dashboard=False) as cluster:
            self._graph = gimv.read(self.path, cluster=cluster)
            if "bfs" in self._options.algorithms:
                self._sources = list(islice(self._wide_sources(cluster), self._options.rounds))
        for cell in product(self._options.algorithms, self.budgets):
            self._sizes[cell] = self._budget_bytes(*cell)

    def close(self):
        self._graph.release()
        self._graph = None

    def warm(self, algorithm):
        """The clusters stay open, so that the workers keep what the next budget can use."""
        rounds = self._rounds(algorithm)
        with ExitStack() as stack:
            for budget in self.budgets:
                is_first, size = budget == self.budgets[0], self._sizes[algorithm, budget]
                modes = [mode for mode in self._options.modes if is_first or mode != "cpu"]
                clusters = {mode: stack.enter_context(self._cluster(mode, size)) for mode in modes}
                limit = ROUNDS_SECONDS if is_first else np.inf
                times, results = self._race(algorithm, clusters, rounds, limit)
                rounds = rounds[: max(map(len, times.values()))] or rounds
                for mode, seconds in times.items():
                    record = self._record("warm", algorithm, budget, mode, seconds)
                    if report := mode in results and results[mode].report:
                        record["iterations"] = report.iterations
                        record["cpu_share"] = report.epochs[-1].shares.get("cpu")
                    yield record

    def commands(self, algorithm, wanted):
        for budget, mode in product(wanted, self._options.modes):
            if mode != "cpu" or budget == self.budgets[-1]:
                seconds, is_done = timed(self.command, algorithm, budget, mode)
                yield self._record("command", algorithm, budget, mode, [seconds] * is_done)

    def command(self, algorithm, budget, mode):
        words = [f"--{flag}={value}" for flag, value in self._rounds(algorithm)[0].items()]
        size = self._sizes[algorithm, budget]
        return run_gimv(algorithm, self.path, *words, devices=mode, gpu_memory=size)

    def _race(self, algorithm, clusters, rounds, limit):
        def call(mode, **arguments):
            return timed(getattr(gimv, algorithm), self._graph, cluster=clusters[mode], **arguments)

        times, results, latest = {mode: [] for mode in clusters}, {}, {}
        for mode in clusters:
            with suppress(gimv.InputError):  # the budget is refused
                is_lone_sweep = algorithm == "pagerank" and mode in ("cpu", "gpu")
                first, _ = call(mode, **rounds[0], **({"tol": 0.5} if is_lone_sweep else {}))
                spent = [first]
                while mode in ("hybrid", "auto") and len(spent) < WARMING_CALLS:
                    spent.append(call(mode, **rounds[0])[0])
                    if sum(spent[1:]) > WARMING_SECONDS:
                        break
                latest[mode] = spent[-1]
        started = time.monotonic()
        for number, arguments in enumerate(rounds):
            if number > 1 and time.monotonic() - started > limit:
                break
            for mode in latest:  # the modes share their workers, so an untimed call comes first
                if latest[mode] < SLOW_SECONDS:
                    call(mode, **arguments)
                elif algorithm == "pagerank":
                    call(mode, tol=0.5)
                latest[mode], results[mode] = call(mode, **arguments)
                times[mode].append(latest[mode])
        if results:
            check_agreement(algorithm, results.values())
        return times, results

    def _record(self, measure, algorithm, budget, mode, seconds):
        cell = {"graph": self.name, "algorithm": algorithm, "budget": budget}
        size = self._sizes[algorithm, budget]
        return {**cell, "bytes": size, "measure": measure, "mode": mode, "seconds": seconds}

    def _wide_sources(self, cluster):
        graph = self._graph
        ranks = np.random.default_rng(0).choice(graph._manifest.connected, MOST_DRAWS)
        for source in graph._ids.take(graph._stored.rank[ranks]).to_pylist():
            reached = gimv.bfs(graph, source=source, cluster=cluster).report.traversed_edges
            if REACHED_SHARE * reached >= graph.edges:
                yield source

    def _rounds(self, algorithm):
        """The arguments of each."""
        if algorithm == "bfs":
            return [{"source": source} for source in self._sources]
        return [{}] * self._options.rounds

    def _cluster(self, mode, size):
        cluster = gimv.Cluster(devices=mode, gpu_memory=size, dashboard=False)
        self._graph._on(cluster._session)._blocks = self._blocks
        return cluster

    def _budget_bytes(self, algorithm, budget):
        """A call that is refused has cut the blocks, and done no more."""
        if not is_fraction(budget):
            return None if budget == "none" else budget
        with self._cluster("gpu", 1) as cluster:
            with suppress(gimv.InputError):
                call = getattr(gimv, algorithm)
                call(self._graph, cluster=cluster, **self._rounds(algorithm)[0])
            *_, balancer = self._graph._on(cluster._session)._balancers.values()
        load = balancer.workload
        room = float(budget) * load.nbytes(load.everything) / (1 - budgets.SLACK)
        return budgets.least_gpu_bytes(load, direct=False) + int(room)


def is_fraction(budget):
    return budget.replace(".", "").isdigit()


def prepare(benches, small, options):
    """Nothing is timed yet, so the graphs are built and the kernels compiled all at once."""
    with ThreadPoolExecutor(len(benches) + 3 * len(options.algorithms)) as pool:
        jobs = [pool.submit(bench.build) for bench in benches]
        small.build()
        small.budgets = ["0.25", "none"]
        small.open()
        ways = [("none", "cpu"), ("none", "gpu"), ("0.25", "gpu")]
        jobs += [
            pool.submit(small.command, each, *way) for each in options.algorithms for way in ways
        ]
        for job in jobs:
            job.result()
    small.close()


def measure(options, folder):
    """Yields a record for each mode of each cell, the most needed first."""
    benches = [Bench(name, folder, options) for name in options.graphs]
    prepare(benches, Bench(SMALL, tempfile.mkdtemp(dir=folder), options), options)
    tiling.REPAYING_ITERATIONS["cpu"] = 0  # warm cores have their tiles after a few calls anyway
    done, later = [], []
    for bench in benches:
        bench.open()
        for algorithm in options.algorithms if "warm" in options.measures else ():
            yield from bench.warm(algorithm)
        bench.close()
        every = options.budgets or BUDGETS
        for algorithm in options.algorithms if "command" in options.measures else ():
            ends = list(dict.fromkeys([every[0], every[-1]])) if algorithm == "pagerank" else []
            now = every if bench is benches[0] else ends
            yield from bench.commands(algorithm, now)
            done.append((bench, algorithm, now))
            later.append((bench, algorithm, [each for each in every if each not in now]))
    for bench, algorithm, wanted in later + (done + later) * (options.commands - 1):
        for record in bench.commands(algorithm, wanted):
            yield record
            if time.monotonic() - BEGAN > options.seconds:
                return


def columns(times, unit):
    """The modes' times, and the ratios of the last two to the better of the first two."""
    seconds = {mode: median(each) for mode, each in times.items() if each}
    shown = {mode: f"{float(f'{each / unit:.3g}'):,g}" for mode, each in seconds.items()}
    listed = (shown.get(mode, "refused" if mode in times else "-") for mode in MODES)
    alone = [seconds[mode] for mode in MODES[:2] if mode in seconds]
    ratios = [
        f"{seconds[mode] / min(alone):.2f}" for mode in MODES[2:] if mode in seconds and alone
    ]
    has_all = len(alone) == 2 and "hybrid" in seconds
    rates = f"{1 / seconds['hybrid'] / sum(1 / each for each in alone):.2f}" if has_all else ""
    return " / ".join(listed) if times.keys() - {"cpu"} else "", " / ".join(ratios), rates


def table(records):
    """In Markdown."""
    cells, times = {}, defaultdict(lambda: defaultdict(list))
    for each in records:
        job, budget = (each["graph"], each["algorithm"]), each["budget"]
        cells[*job, budget] = each["bytes"]
        key = *job, None if each["mode"] == "cpu" else budget, each["measure"]
        times[key][each["mode"]] += each["seconds"]
    heads = "graph", "algorithm", "budget", "warm, ms", "÷ best", "rates", "command, s", "÷ best"
    rows = [heads, ["---"] * len(heads)]
    for job, group in groupby(cells, key=lambda cell: cell[:2]):
        for number, (*_, budget) in enumerate(group):
            warm, command = (
                columns(times[*job, None, kind] | times[*job, budget, kind], unit)
                for kind, unit in (("warm", 1e-3), ("command", 1))
            )
            size = cells[*job, budget]
            label = f"{float(budget):.0%}, {size / 1e6:,.0f}MB" if is_fraction(budget) else budget
            rates = warm[2] if job[1] == "pagerank" and size else ""
            rows.append([*(("", "") if number else job), label, *warm[:2], rates, *command[:2]])
    legend = f"Times are {' / '.join(MODES)}. A command that is blank was not run.\n"
    return "\n".join([legend, *(f"| {' | '.join(row)} |" for row in rows)])


def main(options):
    if options.show:
        print(table(map(json.loads, options.show.read_text().splitlines())))
        return
    records = []
    with tempfile.TemporaryDirectory() as folder, options.out.open("w") as saved:
        try:
            for record in measure(options, folder):
                records.append(record)
                print(json.dumps(record), file=saved, flush=True)
                said = [record[key] for key in ("graph", "algorithm", "budget", "measure", "mode")]
                said += [f"{each:.3f}" for each in record["seconds"]]
                print(f"{time.monotonic() - BEGAN:4.0f} s:", *said, file=sys.stderr, flush=True)
        finally:
            print(table(records), flush=True)


def parse(words=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--budgets", nargs="+", help=f"by default {', '.join(BUDGETS)}")
    for flag, choices in {
        "--algorithms": ALGORITHMS,
        "--modes": MODES,
        "--measures": ["warm", "command"],
    }.items():
        parser.add_argument(flag, nargs="+", choices=choices, default=choices)
    parser.add_argument("--rounds", type=int, default=5, help="of warm calls, at most")
    parser.add_argument("--commands", type=int, default=3, help="runs of each, at most")
    parser.add_argument("--seconds", type=float, default=520, help="after which none is added")
    parser.add_argument("--out", type=Path, default=Path(os.devnull), help="for each time as taken")
    parser.add_argument("--show", type=Path, help="print the table of such a file")
    return parser.parse_args(words)


if __name__ == "__main__":
    main(parse())
