"""Long chains and spread weights, on which a parallel method is slow: gimv beside SciPy.

Each is a warm call on the cores. GIMV_GRAPHS names the folder of the real graphs.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from scipy import sparse
from scipy.sparse import csgraph
from timing import race

import gimv

RNG = np.random.default_rng(0)


def show(name, ours, theirs=None, rounds=3):
    cells = race(ours, theirs, rounds=rounds)
    print(f"| {name} | {cells[0]:.3g} | {f'{cells[1]:.3g} ' if theirs else ''}|", flush=True)


def path(edges):
    order = RNG.permutation(edges + 1)
    return sparse.csr_array((np.ones(edges), (order[:-1], order[1:])), (edges + 1, edges + 1))


def grid(edges):
    side = int((edges / 2) ** 0.5)
    cells = np.arange(side * side).reshape(side, side)
    src = np.r_[cells[:, :-1].ravel(), cells[:-1].ravel()]
    dst = np.r_[cells[:, 1:].ravel(), cells[1:].ravel()]
    half = sparse.csr_array((RNG.lognormal(0, 3, len(src)), (src, dst)), (cells.size, cells.size))
    return half + half.T


def search(name, matrix):
    ours = partial(gimv.sssp, gimv.read(matrix), source=0)
    show(name, ours, partial(csgraph.dijkstra, matrix, indices=0))


def main():
    print("| case | gimv, s | SciPy, s |\n| --- | --- | --- |")
    with gimv.Cluster(devices="cpu", dashboard=False):
        for edges in 500_000, 2_200_000, 5_000_000:
            ours = partial(gimv.components, gimv.read(matrix := path(edges)), strong=True)
            theirs = partial(csgraph.connected_components, matrix, connection="strong")
            show(f"strong components of a shuffled path of {edges / 1e6:g} M edges", ours, theirs)
        for edges in 500_000, 5_000_000:
            search(f"`sssp` on a grid of {edges / 1e6:g} M edges, lognormal weights", grid(edges))
        for edges in 2_000, 20_000:
            graph = gimv.read(path(edges), undirected=True)
            show(f"`radius` of a path of {edges:,} edges", partial(gimv.radius, graph), rounds=1)
        roads = gimv.read(Path(os.environ["GIMV_GRAPHS"], "real", "USA-road-d.NY.gr.gz"))
        show("`radius` of the New York roads", partial(gimv.radius, roads), rounds=1)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with LocalCluster(n_workers=2, **options) as local, Client(local):
        search("`sssp` on the larger grid, with two workers", grid(5_000_000))


if __name__ == "__main__":
    main()
