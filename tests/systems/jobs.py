"""What a user does on a laptop, checked against NetworkX and SciPy. The argument names a job."""

import gzip
import io
import os
import re
import sys
import tempfile
from pathlib import Path

import fsspec
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import support
from everything import check_everything
from support import as_matrix, column, edges_of, random_matrix

import gimv
from gimv._running import checkpoint
from gimv.scheduler.planning import balancer
from gimv.scheduler.running import snapshots
from gimv.tasks.system.scratch import Scratch, new_name

EDGES = pd.DataFrame(np.random.default_rng(0).integers(0, 90, (900, 2)), columns=["src", "dst"])


def algorithms():
    matrix = random_matrix(300, 3000)
    graph = gimv.read(matrix)
    check_everything(graph, matrix)
    theirs = support.as_networkx(graph)
    simple = nx.Graph(theirs)
    simple.remove_edges_from(list(nx.selfloop_edges(simple)))
    for ours, expected in (
        (gimv.hits(graph, tol=1e-9), nx.hits(theirs)[0]),
        (gimv.betweenness(graph), nx.betweenness_centrality(theirs)),
        (gimv.core_number(graph), nx.core_number(simple)),
        (gimv.degrees(graph), theirs.in_degree),
    ):
        np.testing.assert_allclose(column(ours), [expected[v] for v in range(300)], atol=1e-6)
    weighted = random_matrix(300, 3000, weighted=True)
    source = int(weighted.sum(axis=1).argmax())
    support.check_search(weighted, [source], gimv.sssp(weighted, source=source), weighted=True)
    roots = gimv.iterate(
        graph,
        initial=1.0,
        combine2=lambda weight, value: value,
        combine_all="sum",
        assign=lambda old, total: total**0.3,
        iterations=1,
    )
    np.testing.assert_allclose(column(roots), matrix.sum(axis=0) ** 0.3, rtol=1e-5)


def files():
    expected = sorted(set(EDGES.itertuples(index=False, name=None)))
    EDGES.to_csv("edges.csv", index=False)
    names = ["edges.csv"]
    for suffix, write in {
        "npy": lambda file: np.save(file, EDGES.to_numpy()),
        "feather": EDGES.to_feather,
        "parquet": EDGES.to_parquet,
    }.items():
        write(data := io.BytesIO())
        Path(f"edges.{suffix}").write_bytes(data.getvalue())
        Path(f"edges.{suffix}.gz").write_bytes(gzip.compress(data.getvalue()))
        names += [f"edges.{suffix}", f"edges.{suffix}.gz"]
    for _ in range(2):  # the second replaces the first
        gimv.read("edges.csv").save("edges.gimv")
    Path("edges.gimv.gz").write_bytes(gzip.compress(Path("edges.gimv").read_bytes()))
    for name in [*names, "edges.gimv", "edges.gimv.gz"]:
        graph = gimv.read(name)
        assert edges_of(graph) == expected, name
        ranks = gimv.pagerank(graph, iterations=5)
        assert support.distance(ranks, support.scipy_pagerank(as_matrix(graph), 5)) < 2e-6
    ranks.write("memory://results/ranks.parquet")
    with fsspec.open("memory://results/ranks.parquet") as file:
        assert pd.read_parquet(file)["pagerank"].tolist() == column(ranks).tolist()
    for ids in EDGES, "v" + EDGES.astype(str):
        graph = gimv.read(ids, bipartite=True)
        assert graph.vertices == ids["src"].nunique() + ids["dst"].nunique()
        assert as_matrix(graph).nnz in (len(expected), 2 * len(expected))


def files_in_scratch():
    os.environ["GIMV_SCRATCH"] = tempfile.gettempdir()
    files()


def saving_over_an_open_graph():
    gimv.read("grid:3").save("grid.gimv")
    graph = gimv.read("grid.gimv")
    try:
        gimv.read("grid:4").save("grid.gimv")
    except gimv.GimvError as error:
        print(error)
    print(len(gimv.components(graph)), gimv.read("grid.gimv").vertices)


def checkpoints():
    balancer.LONG_EPOCH_SECONDS = snapshots.SNAPSHOT_SECONDS = 0.0
    checkpoint.LEAST_SECONDS = checkpoint.WORK_PER_SAVE = 0
    offer, offers = checkpoint.Checkpoint.offer, iter(range(100))

    def interrupt_the_third(self, *arguments):
        offer(self, *arguments)
        self._settle()
        if next(offers) == 2:
            raise KeyboardInterrupt

    checkpoint.Checkpoint.offer = interrupt_the_third
    matrix = random_matrix(300, 3000)
    with gimv.Cluster(checkpoint="saved"):
        with pytest.raises(KeyboardInterrupt):
            gimv.pagerank(matrix, iterations=20)
        ranks = gimv.pagerank(matrix, iterations=20)
    assert ranks.report.resumed_from >= 3
    assert support.distance(ranks, support.scipy_pagerank(matrix, 20)) < 2e-6
    assert not list(Path("saved").iterdir())


def little_memory():
    matrix = random_matrix(60_000, 1_500_000, weighted=True)
    with gimv.Cluster(host_memory="16MB"):
        graph = gimv.read(matrix)
    with gimv.Cluster(host_memory=1000), pytest.raises(gimv.InputError) as refusal:
        gimv.pagerank(graph)
    least = re.search(r"at least ([\d,]+) bytes", str(refusal.value))[1].replace(",", "")
    with gimv.Cluster(host_memory=int(least)):
        ranks = gimv.pagerank(graph, iterations=5)
    assert ranks.report.epochs[-1].disk_bytes > 0
    assert support.distance(ranks, support.scipy_pagerank(matrix, 5)) < 2e-6


def two_workers():
    matrix = random_matrix(20_000, 100_000)
    with support.start_team(2, 0, 1.0):
        report = check_everything(gimv.read(matrix), matrix)
        assert (len(report.workers), report.recoveries) == (2, 0)
        files()


def scratch_folders():
    first = Scratch.create(new_name(), 0)
    second = Scratch.find(first.name)
    first.write("numbers", [np.arange(4)])
    numbers = second.open("numbers", np.int64)
    first.close()
    Scratch.create(new_name(), 0).close()
    assert second.has("numbers")
    second.close()
    assert numbers.tolist() == [0, 1, 2, 3]
    del numbers
    Scratch.create(new_name(), 0).close()
    assert not second.path.exists()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("done")
