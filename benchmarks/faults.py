"""A seeded fault campaign: kill, stall, add and cut off real workers at random moments.

Each run is compared with one worker's. It exits with 1 if any is wrong or fails, and ends with
every thread's stack if one hangs. The seed fixes the faults and their moments, not the timing.
With `--shards`, most workers are hosts of their own, so a fault takes a shard with it.
"""

import argparse
import faulthandler
import gc
import logging
import multiprocessing
import os
import random
import shutil
import signal
import statistics
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections import defaultdict
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from distributed.cli import dask_worker
from relay import Relay, free_port

import gimv
from gimv.scheduler.planning import balancer
from gimv.scheduler.running import run, snapshots

HANG_SECONDS = 240
WORKERS = 3
VERTICES, EDGES, PARTS = 60_000, 400_000, 6
SHARDED_SCALE = 0.1  # of the graphs and the iterations: every step waits for messages
# A new worker is forked from a process that has imported these, so it joins at once.
PRELOADED = [
    *("distributed.cli.dask_worker", "distributed.http.worker.prometheus", "distributed.shuffle"),
    *("pandas", "pyarrow.parquet", "llvmlite.binding", "gimv.tasks.worker.dask_worker"),
    *(f"gimv.{module}" for module in gimv._MODULES.values()),
    *("gimv.tasks.epochs.iteration", "gimv.tasks.epochs.traversal", "gimv._readers.tables.parquet"),
]
QUIET = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
PROCESSES = multiprocessing.get_context("forkserver")
FAULTS = ("kill", "kill", "close", "stall", "stall", "add", "cut in", "cut out", "cut both")
JOBS = {
    # So slow to converge that one iteration lost or repeated shows.
    "pagerank": lambda g: gimv.pagerank(
        g["grid"], alpha=0.9999, iterations=g["steps"], dtype="float64"
    ),
    "push": lambda g: gimv.pagerank(g["web"], method="push", tol=1e-4),
    "components": lambda g: gimv.components(g["web"]),
    "scc": lambda g: gimv.components(g["web"], strong=True),
    "bfs": lambda g: gimv.bfs(g["web"], source=0),
    "sssp": lambda g: gimv.sssp(g["web"], source=0),
    "radius": lambda g: gimv.radius(g["small"]),
    "exact radius": lambda g: gimv.radius(g["small"], exact=True),
    "triangles": lambda g: gimv.triangles(g["web"]),
    "communities": lambda g: gimv.communities(g["web"]),
    "hits": lambda g: gimv.hits(g["web"], tol=1e-12),
    "rwr": lambda g: gimv.rwr(g["small"], source=g["sources"], tol=1e-12, top=1),
    "iterate": lambda g: gimv.iterate(
        g["grid"],
        initial=lambda v: v.id,
        combine2=lambda weight, label: label,
        combine_all="min",
        assign=min,
        dtype="int64",
        iterations=g["steps"] * 3 // 5,
    ),
    "load": lambda g: gimv.pagerank(read(g, "file"), iterations=10, dtype="float64"),
    "load parts": lambda g: gimv.components(read(g, "parts", undirected=True, duplicates="min")),
    "load text ids": lambda g: gimv.components(read(g, "text"), strong=True),
    "louvain": lambda g: gimv.louvain(g["web"]),
    "leiden": lambda g: gimv.leiden(g["small"]),
}


def read(graphs, name, **options):
    """The graph is kept until the next, as a result that stays on a worker may need it."""
    graphs["last read"] = gimv.read(graphs[name], **options)
    return graphs["last read"]


def serve(arguments, environment, log):
    gc.freeze()
    os.setsid()
    dask.config.set(QUIET)
    os.environ.update(environment)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    dask_worker.main(arguments)


class Worker:
    """A `dask worker` process, with a relay to the scheduler and another for those who call it."""

    def __init__(self, name, kind, scheduler_port, folder, host):
        self.name, self.kind, self.host, self.well = name, kind, host, True
        port = free_port()
        self.out, self.into = Relay(scheduler_port), Relay(port)
        command = [self.out.address, "--name", name]
        command += ["--listen-address", f"tcp://127.0.0.1:{port}"]
        command += ["--contact-address", self.into.address, "--local-directory", str(folder)]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--nthreads", "1"]
        command += ["--resources", "GPU=1"] if kind == "gpu" else ["--no-nanny"]
        if host:
            (folder / host).mkdir(exist_ok=True)
        scratch = {"GIMV_SCRATCH": str(folder / host)} if host else {}
        given = command, scratch, folder / f"{name}.log"
        self.process = PROCESSES.Process(target=serve, args=given)
        self.process.start()

    def signal(self, number):
        if self.process.exitcode is None:
            with suppress(ProcessLookupError):
                has_group = os.getpgid(self.process.pid) == self.process.pid
                (os.killpg if has_group else os.kill)(self.process.pid, number)

    def heal(self):
        self.signal(signal.SIGCONT)
        self.out.flowing.set()
        self.into.flowing.set()
        self.well = True

    def end(self):
        self.signal(signal.SIGKILL)
        self.process.join()
        self.out.close()
        self.into.close()


class Fleet:
    def __init__(self, client, folder, rng, gpus, shards):
        self.workers, self.size, self._shards = [], shards + 1 if shards else WORKERS, shards
        self._client, self._folder, self._rng, self._gpus = client, folder, rng, gpus
        self._numbers = count()
        self._lasting = []  # stalled or cut off until the run has ended

    def add(self):
        gpus = sum(each.kind == "gpu" for each in self.workers)
        kind = "gpu" if gpus < self._gpus else "cpu"
        port = int(self._client.scheduler.address.rsplit(":", 1)[1])
        name, chance = f"{kind}{next(self._numbers)}", self._rng.random()
        host = "far" if chance < 0.3 else None  # which is the client's
        if self._shards:
            shares = chance < 0.2 and self._hosts() >= self._shards
            host = self._rng.choice(self.workers).host if shares else f"host-{name}"
        self.workers.append(Worker(name, kind, port, self._folder, host))

    def _hosts(self):
        return len({each.host for each in self.workers})

    def replenish(self):
        """Until there are enough, and all have joined. Some may still be stalled or cut off."""
        while self._lasting:
            threading.Timer(self._rng.random() / 2, self._lasting.pop().heal).start()
        for worker in [each for each in self.workers if each.well is None] + self.workers[
            self.size + 1 :
        ]:
            if worker in self.workers:
                self.workers.remove(worker)
                worker.end()
                if self._shards and all(each.host != worker.host for each in self.workers):
                    shutil.rmtree(self._folder / worker.host)
        while len(self.workers) < self.size or self._hosts() < self._shards:
            self.add()
        while True:
            listed = self._client.scheduler_info(n_workers=-1)["workers"].values()
            names = {each["name"] for each in listed}
            missing = [each for each in self.workers if each.name not in names]
            if ended := [each for each in missing if each.process.exitcode is not None]:
                ended[0].well = None  # Dask closes one that it had given up
                return self.replenish()
            if not missing and sum(each.well for each in self.workers) >= 2:
                return None
            time.sleep(0.05)

    def strike(self, fault, choice, seconds):
        """One healthy worker is always spared, so every run should succeed."""
        well = [each for each in self.workers[: self.size] if each.well]
        if fault == "add":
            return self.add()
        if len(well) < 2:
            return None
        well = [each for each in well if each.kind == "gpu"] or well
        victim = well[int(choice * len(well))]
        if fault == "cuda error":
            if victim.kind == "gpu":
                self._client.run(_break_the_gpu, workers=[victim.into.address], on_error="ignore")
                victim.well = None
        elif fault in ("kill", "close"):
            victim.well = None
            victim.signal(signal.SIGKILL if fault == "kill" else signal.SIGINT)
        else:
            victim.well = False
            if fault == "stall":
                victim.signal(signal.SIGSTOP)
            if fault in ("cut out", "cut both"):
                victim.out.flowing.clear()
            if fault in ("cut in", "cut both"):
                victim.into.flowing.clear()
            if seconds is None:
                self._lasting.append(victim)
            else:
                healing = threading.Timer(seconds, victim.heal)
                healing.daemon = True
                healing.start()
        return None

    def close(self):
        for worker in self.workers:
            worker.end()


def _break_the_gpu():
    import cupy

    cupy.RawKernel('extern "C" __global__ void f() { __trap(); }', "f")((1,), (1,), ())


def write_edges(folder, scale):
    rng, size = np.random.default_rng(0), int(scale * EDGES)
    src, dst = ((scale * VERTICES * rng.random(size) ** 3).astype(int) for _ in range(2))
    edges = pd.DataFrame({"src": src, "dst": dst, "weight": rng.integers(1, 99, size)})
    edges = edges.drop_duplicates(["src", "dst"])
    edges.to_csv(folder / "web.csv", index=False)
    ("v" + edges[["src", "dst"]].astype(str)).to_csv(folder / "text.csv", index=False)
    (folder / "parts").mkdir()
    for part in range(PARTS):
        edges[part::PARTS].to_parquet(folder / "parts" / f"{part}.parquet", index=False)
    return edges


def make_graphs(folder, edges, sharded):
    """In shards, the hosts build one from files, and the client deals out one of its own."""
    files = {"file": folder / "web.csv", "parts": folder / "parts", "text": folder / "text.csv"}
    inputs = {"web": edges, "grid": "grid:100", "small": "rmat:12"}
    if sharded:
        inputs = {
            "web": files["parts"],
            "grid": gimv.read("grid:30").to_pandas(),
            "small": "rmat:8",
        }
    graphs = {name: gimv.read(each) for name, each in inputs.items()}
    return graphs | files | {"sources": range(20), "steps": 50 if sharded else 250}


def check(job, found, expected, edges):
    if "predecessor" in found:
        reached = found.dropna().astype(int)
        arcs = edges.set_index(["src", "dst"])["weight"]
        steps = arcs[list(zip(reached["predecessor"], reached["vertex"], strict=True))].to_numpy()
        before = found.set_index("vertex")["distance"][reached["predecessor"]].to_numpy()
        assert (before + (steps if job == "sssp" else 1) == reached["distance"]).all()
        found, expected = (
            each.assign(predecessor=each["predecessor"].isna()) for each in (found, expected)
        )
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-13)


def campaign(fleet, rng, folder, options):
    edges = write_edges(folder, SHARDED_SCALE if options.shards else 1)
    jobs, seconds = options.jobs or list(JOBS), {}
    if options.gpus and not (options.jobs or options.shards):
        jobs = [job for job in jobs if job not in ("leiden", "louvain")]  # a GPU's labels differ
    with gimv.Cluster(devices="cpu", dashboard=False):
        graphs = make_graphs(folder, edges, options.shards)
        expected = {job: JOBS[job](graphs).to_pandas() for job in jobs}
    graphs = make_graphs(folder, edges, options.shards)
    for job in jobs:
        check(job, JOBS[job](graphs).to_pandas(), expected[job], edges)
        started = time.monotonic()
        JOBS[job](graphs)
        seconds[job] = time.monotonic() - started
    faults = options.faults or [*FAULTS, *["cuda error"] * 3 * bool(options.gpus)]
    gc.freeze()
    outcomes, delays = defaultdict(int), defaultdict(list)
    for number in range(options.runs):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        job = jobs[number % len(jobs)]
        if options.shards:  # a build asks for that many hosts, and other jobs may have no spare
            fleet.size = options.shards + (2 if job.startswith("load") else rng.choice([0, 1]))
        fleet.replenish()
        chosen = rng.choices(faults, k=1 + (rng.random() < 0.25))
        if rng.random() < 0.3:
            for name in ("web", "grid", "small"):
                graphs[name].release()
        run.PAUSE_SECONDS = rng.choice([0, 4])  # at every chance, or as usual
        timers = [
            threading.Timer(
                rng.random() * seconds[job],
                fleet.strike,
                [each, rng.random(), rng.choice([None, rng.uniform(1, 5)])],
            )
            for each in chosen
        ]
        started, recoveries = time.monotonic(), 0
        for timer in timers:
            timer.start()
        try:
            result = JOBS[job](graphs)
            recoveries, found = result.report.recoveries, result.to_pandas()
            delays[" + ".join(chosen) if len(chosen) == 1 else "two"].append(
                time.monotonic() - started - seconds[job]
            )
            check(job, found, expected[job], edges)
            outcome, detail = "right", ""
        except (AssertionError, KeyError):
            outcome, detail = "wrong", traceback.format_exc()
        except Exception:
            outcome, detail = "failed", traceback.format_exc()
        took = time.monotonic() - started
        seconds[job] = min(seconds[job], 2 * took)  # the machine may have been busier before
        for timer in timers:
            timer.join()
        outcomes[outcome] += 1
        outcomes["with a recovery"] += recoveries > 0
        print(number, job, chosen, f"{took:.1f} s", recoveries, outcome, detail, flush=True)
    faulthandler.cancel_dump_traceback_later()
    for fault, each in sorted(delays.items()):
        middle = statistics.median(each)
        print(f"{fault}: {len(each)} runs, longer by {middle:.1f} s, at most {max(each):.1f} s")
    print(dict(outcomes))
    return outcomes["right"] == options.runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gpus", type=int, default=0, help="of the three workers, on one card")
    parser.add_argument("--shards", type=int, default=0, help="keep the graphs on so many hosts")
    parser.add_argument("--deadline", default="24s", help="a stall is noticed in a twelfth of it")
    parser.add_argument("--jobs", nargs="+", choices=JOBS)
    parser.add_argument("--faults", nargs="+", choices={*FAULTS, "cuda error"})
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    dask.config.set({"gimv.deadline": options.deadline, **QUIET})
    balancer.LONG_EPOCH_SECONDS, snapshots.SNAPSHOT_SECONDS = 0.2, 0.0  # as in a far longer run
    rng = random.Random(options.seed)
    PROCESSES.set_forkserver_preload(PRELOADED)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = LocalCluster(
            n_workers=0,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        client = stack.enter_context(Client(stack.enter_context(cluster)))
        fleet = Fleet(client, folder, random.Random(options.seed), options.gpus, options.shards)
        stack.callback(fleet.close)
        fleet.replenish()
        share = 0.5 if options.gpus else 1
        stack.enter_context(gimv.Cluster(client, cpu_share=share, shards=options.shards or None))
        return campaign(fleet, rng, folder, options)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
