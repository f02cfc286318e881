"""Times each plot once, from a synthetic result to a PNG file: `python plots.py [VERTICES]`."""

import sys
import tempfile
import time

import numpy as np

import gimv
from gimv._algorithms.degrees import Degrees
from gimv._ids import Ids
from gimv._results.distances import Distances
from gimv._results.result import Columns, Labels


def cases(count):
    """Skewed values in no order, which is the worst for the caches."""
    ranks, random, ids = gimv.pagerank("grid:2"), np.random.default_rng(0), Ids(range(count))
    report, uniform = ranks.report, random.random(count, np.float32) + np.float32(1e-7)
    degrees = (1 / uniform).astype(np.int64)
    yield (
        "degree",
        Degrees(ids, {"degree": degrees, "in_degree": 0, "out_degree": 0}, "degree", report),
        None,
    )
    ranks._values = 1 / count / uniform
    position = (np.arange(count) * 2654435761 % count).astype(np.uint32)
    ranks._degrees._arrays = np.concatenate([[0], degrees.cumsum()]), position
    yield "PageRank", ranks, None
    yield "degree against PageRank", ranks, "degree"
    yield (
        "component size",
        Labels(ids, "component", np.where(degrees > 1, position, 0), report),
        None,
    )
    yield "radius", Columns(ids, {"radius": degrees % 20}, "radius", report), None
    levels = (degrees % 20).astype(np.uint32)
    yield "frontier", Distances(ids, levels, position, gimv.bfs("grid:2", source=0).report), None
    yield "distance", Distances(ids, uniform.astype(np.float64), position, report), None


def main(count=100_000_000):
    with tempfile.TemporaryDirectory() as folder:
        gimv.degrees("grid:2").plot(f"{folder}/warm.png")
        for name, result, kind in cases(int(count)):
            started, used = time.perf_counter(), time.process_time()
            result.plot(f"{folder}/plot.png", kind=kind)
            elapsed, used = time.perf_counter() - started, time.process_time() - used
            print(f"| {name} | {used:.1f} s of CPU | {elapsed:.1f} s elapsed |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
