"""A seeded fault campaign: kill, stall, add and cut off real workers at random moments.

Each run is compared with an undisturbed one. It exits with 1 if any is wrong or fails, and ends
with every thread's stack if one hangs. The seed fixes the faults and their moments, not the timing.
"""

import argparse
import faulthandler
import logging
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import defaultdict
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from relay import Relay, free_port

import gimv
from gimv.scheduler.planning import balancer
from gimv.scheduler.running import run, snapshots

HANG_SECONDS = 240
WORKERS = 3
VERTICES, EDGES = 60_000, 400_000
FAULTS = ("kill", "kill", "close", "stall", "stall", "add", "cut in", "cut out", "cut both")
JOBS = {
    # So slow to converge that one iteration lost or repeated shows.
    "pagerank": lambda g: gimv.pagerank(g["grid"], alpha=0.9999, iterations=250, dtype="float64"),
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
        iterations=150,
    ),
    "load": lambda g: gimv.pagerank(gimv.read(g["file"]), iterations=10, dtype="float64"),
}


class Worker:
    """A `dask worker` process, with a relay to the scheduler and another for those who call it."""

    def __init__(self, name, kind, scheduler_port, folder, far):
        self.name, self.kind, self.well = name, kind, True
        port = free_port()
        self.out, self.into = Relay(scheduler_port), Relay(port)
        command = [sys.executable, "-m", "dask", "worker", self.out.address, "--name", name]
        command += ["--listen-address", f"tcp://127.0.0.1:{port}"]
        command += ["--contact-address", self.into.address, "--local-directory", folder]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--nthreads", "1"]
        command += ["--resources", "GPU=1"] if kind == "gpu" else ["--no-nanny"]
        scratch = {"GIMV_SCRATCH": str(folder / "far")} if far else {}
        with (folder / f"{name}.log").open("w") as log:
            self.process = subprocess.Popen(
                command, env=os.environ | scratch, stderr=log, start_new_session=True
            )

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def heal(self):
        self.signal(signal.SIGCONT)
        self.out.flowing.set()
        self.into.flowing.set()
        self.well = True

    def end(self):
        self.signal(signal.SIGKILL)
        self.process.wait()
        self.out.close()
        self.into.close()


class Fleet:
    def __init__(self, client, folder, rng, gpus):
        self.workers = []
        self._client, self._folder, self._rng, self._gpus = client, folder, rng, gpus
        self._numbers = count()
        self._lasting = []  # stalled or cut off until the run has ended

    def add(self):
        gpus = sum(each.kind == "gpu" for each in self.workers)
        kind = "gpu" if gpus < self._gpus else "cpu"
        port = int(self._client.scheduler.address.rsplit(":", 1)[1])
        name, far = f"{kind}{next(self._numbers)}", self._rng.random() < 0.3
        self.workers.append(Worker(name, kind, port, self._folder, far))

    def replenish(self):
        """Until there are enough, and all have joined. Some may still be stalled or cut off."""
        while self._lasting:
            threading.Timer(self._rng.random() / 2, self._lasting.pop().heal).start()
        for worker in [each for each in self.workers if each.well is None] + self.workers[
            WORKERS + 1 :
        ]:
            if worker in self.workers:
                self.workers.remove(worker)
                worker.end()
        while len(self.workers) < WORKERS:
            self.add()
        while True:
            listed = self._client.scheduler_info(n_workers=-1)["workers"].values()
            names = {each["name"] for each in listed}
            missing = [each for each in self.workers if each.name not in names]
            if ended := [each for each in missing if each.process.poll() is not None]:
                ended[0].well = None  # Dask closes one that it had given up
                return self.replenish()
            if not missing and sum(each.well for each in self.workers) >= 2:
                return None
            time.sleep(0.1)

    def strike(self, fault, choice, seconds):
        """One healthy worker is always spared, so every run should succeed."""
        well = [each for each in self.workers[:WORKERS] if each.well]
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


def make_graphs(folder):
    rng = np.random.default_rng(0)
    src, dst = ((VERTICES * rng.random(EDGES) ** 3).astype(int) for _ in range(2))
    edges = pd.DataFrame({"src": src, "dst": dst, "weight": rng.integers(1, 99, EDGES)})
    edges = edges.drop_duplicates(["src", "dst"])
    edges.to_csv(folder / "web.csv", index=False)
    small = gimv.read("rmat:12")
    graphs = {"web": gimv.read(edges), "grid": gimv.read("grid:100"), "small": small}
    return {**graphs, "file": folder / "web.csv", "sources": range(20)}, edges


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
    graphs, edges = make_graphs(folder)
    jobs, expected, seconds = options.jobs or list(JOBS), {}, {}
    for job in jobs:
        expected[job], started = JOBS[job](graphs).to_pandas(), time.monotonic()
        JOBS[job](graphs)
        seconds[job] = time.monotonic() - started
    faults = options.faults or [*FAULTS, *["cuda error"] * 3 * bool(options.gpus)]
    outcomes, delays = defaultdict(int), defaultdict(list)
    for number in range(options.runs):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        fleet.replenish()
        job, chosen = jobs[number % len(jobs)], rng.choices(faults, k=1 + (rng.random() < 0.25))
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
            recoveries = result.report.recoveries
            delays[" + ".join(chosen) if len(chosen) == 1 else "two"].append(
                time.monotonic() - started - seconds[job]
            )
            check(job, result.to_pandas(), expected[job], edges)
            outcome, detail = "right", ""
        except (AssertionError, KeyError) as error:
            outcome, detail = "wrong", str(error)
        except gimv.GimvError as error:
            outcome, detail = "failed", str(error)
        took = time.monotonic() - started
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
    parser.add_argument("--deadline", default="24s", help="a stall is noticed in a twelfth of it")
    parser.add_argument("--jobs", nargs="+", choices=JOBS)
    parser.add_argument("--faults", nargs="+", choices={*FAULTS, "cuda error"})
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    dask.config.set({"gimv.deadline": options.deadline})
    balancer.LONG_EPOCH_SECONDS, snapshots.SNAPSHOT_SECONDS = 0.2, 0.0  # as in a far longer run
    rng = random.Random(options.seed)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "far").mkdir()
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
        fleet = Fleet(client, folder, random.Random(options.seed), options.gpus)
        stack.callback(fleet.close)
        fleet.replenish()
        stack.enter_context(gimv.Cluster(client, cpu_share=0.5 if options.gpus else 1))
        return campaign(fleet, rng, folder, options)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
