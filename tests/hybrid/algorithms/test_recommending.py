"""Random walks that leave out what their source has an edge to already."""

import doctest
import sys

import networkx as nx
import pandas as pd
import pytest
from support import as_networkx, random_matrix, table

import gimv


@pytest.mark.extended
def test_every_team(team):
    graph = gimv.read(random_matrix(20_000, 100_000, weighted=True))
    theirs = as_networkx(graph)
    sources = sorted(theirs, key=theirs.out_degree)[-3:]
    found = gimv.rwr(graph, source=sources, top=5, exclude_adjacent=True).to_pandas()
    for source in sources:
        scores = pd.Series(nx.pagerank(theirs, personalization={source: 1}, tol=1e-13))
        expected = scores.drop([source, *theirs[source]]).nlargest(5)
        rows = found[found["source"] == source]
        assert rows["vertex"].tolist() == expected.index.tolist()
        assert rows["score"].tolist() == pytest.approx(expected.tolist(), abs=1e-6)


def test_the_example_in_the_docstring(cpu):
    outcome = doctest.testmod(sys.modules[gimv.rwr.__module__])
    assert outcome.attempted > outcome.failed == 0


def test_only_the_edges_that_leave_count(cpu):
    graph = gimv.read(table(("a", "b"), ("b", "c"), ("c", "a")), vertices=["y", "z"])
    found = gimv.rwr(graph, source=["a", "z"], top=None, exclude_adjacent=True).to_pandas()
    assert found[["source", "vertex"]].to_numpy().tolist() == [["a", "c"]]
    assert len(gimv.rwr(graph, source="y", exclude_adjacent=True)) == 0


def test_items_for_a_user(cpu):
    graph = gimv.read(table((1, 1), (2, 1), (2, 2)), bipartite=True, undirected=True)
    user, item = graph._sides
    found = gimv.rwr(graph, source=(user, 1), exclude_adjacent=True).to_pandas()
    assert found[["side", "vertex"]].to_numpy().tolist() == [[user, 2], [item, 2]]


@pytest.mark.extended
def test_more_sources_than_lanes_and_the_command(python):
    sources = [word for source in range(25) for word in ("--source", source)]
    done = python("-m", "gimv", "rwr", "grid:5", *sources, "--exclude-adjacent", "-o", "-")
    pairs = [tuple(map(int, row.split(",")[:2])) for row in done.stdout.split()[1:]]
    assert len(pairs) == 250
    assert min(abs(u // 5 - v // 5) + abs(u % 5 - v % 5) for u, v in pairs) == 2
