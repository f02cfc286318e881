"""How the balancer behaves on a machine that other programs keep busy.

`run` counts the rebalances between two equal workers. `record` writes how much two such processes
are slowed, for the simulator to replay. Start the other programs first, or give --hogs.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import numpy as np

import gimv

STEP = 0.05  # seconds, for each line that is recorded
HOG = """
import random, sys, time
random.seed(sys.argv[1])
while True:
    time.sleep(random.expovariate(2))
    end = time.monotonic() + random.expovariate(2)
    while time.monotonic() < end:
        pass
"""


def slowdowns(start, seconds):
    values, done = np.arange(20_000.0), np.zeros(round(seconds / STEP))
    while (step := int((time.time() - start) // STEP)) < len(done):
        np.sqrt(values)
        done[max(step, 0)] += step >= 0
    return np.quantile(done, 0.99) / np.maximum(done, done.max() / 20)


def record(options):
    with ProcessPoolExecutor(2) as pool:
        columns = pool.map(slowdowns, [time.time() + 1] * 2, [options.seconds] * 2)
    header = f"How many times slower two processes were, every {STEP} s, by benchmarks/busy.py."
    np.savetxt(sys.stdout, np.column_stack(list(columns)), "%.1f", header=header)


def run(options):
    with gimv.Cluster(devices="cpu", cpu_workers=2, cpu_share=options.share, dashboard=False):
        graph = gimv.read(options.graph)
        for _ in range(2):  # the first makes the tiles
            each = gimv.pagerank(graph, iterations=60).report.seconds.compute / 60
        report = gimv.pagerank(graph, iterations=round(options.seconds / each)).report
    moves = sum(epoch.reason in ("rebalance", "retry") for epoch in report.epochs)
    shares = [epoch.shares.get("cpu", 0) for epoch in report.epochs]
    seconds = report.seconds.compute
    figures = {"seconds": seconds, "rebalances": moves, "epochs": len(shares)}
    figures |= {"least share": min(shares), "most share": max(shares)}
    figures["ms an iteration"] = 1e3 * seconds / report.iterations
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["run", "record"])
    parser.add_argument("--graph", default="rmat:20")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--share", type=float, help="1 keeps both workers in use")
    parser.add_argument("--hogs", type=int, default=0, help="each spins half the time, in spells")
    options = parser.parse_args()
    with ExitStack() as stack:
        for seed in range(options.hogs):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", HOG, str(seed)]))
            stack.callback(hog.kill)
        globals()[options.measure](options)
