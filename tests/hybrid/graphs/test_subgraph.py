"""`Graph.subgraph`, against NetworkX and SciPy."""

import doctest
import sys

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csgraph
from support import as_matrix, edges_of, random_matrix, table

import gimv

pytestmark = pytest.mark.usefixtures("cpu")
NAMES = {"plain": int, "large": lambda number: 2**62 + 3 * number, "text": "{:03}".format}


def ids_of(graph):
    return gimv.degrees(graph).to_arrow()["vertex"].to_pylist()


@pytest.fixture(scope="module")
def chain(cpu):
    return gimv.read(table((1, 2), (2, 3), (3, 4), (8, 9)))


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_it_is_the_induced_subgraph(name, directed, tmp_path):
    whole = nx.relabel_nodes(nx.gnm_random_graph(60, 150, 0, directed), name)
    whole.add_edge(name(4), name(4))
    whole.add_node(name(60))
    for number, (_, _, data) in enumerate(whole.edges(data=True)):
        data["weight"] = 2**55 + number
    chosen = [name(number) for number in range(0, 61, 2)]
    expected = whole.subgraph(chosen).to_directed().edges(data="weight")
    part = gimv.read(whole).subgraph(chosen[::-1] * 2)
    part.save(tmp_path / "part.gimv")
    for graph in (part, gimv.read(tmp_path / "part.gimv")):
        assert (ids_of(graph), graph.directed) == (chosen, directed)
        assert edges_of(graph) == sorted(expected)


@pytest.mark.parametrize(
    "given",
    [
        {2, 3, 9},
        ["2", "3", "9"],
        np.array([2, 3, 9], np.uint8),
        np.ma.masked_equal([2, -1, 3, 9], -1),
        pa.array([2, 3, 9]),
        pd.Series([9, 2, 3]),
        pd.DataFrame({"vertex": [2, 3, 9]}),
        pa.table({"score": [1, 4, 8], "vertex": [2, 3, 9]}),
        pl.DataFrame({"score": [1, 4, 8], "vertex": [2, 3, 9]}),
        np.array([(1, 2), (4, 3), (8, 9)], [("score", int), ("vertex", int)]),
        [False, True, True, False, False, True],
        pa.array([None, True, True, False, False, True]),
        pd.Series([None, True, True, False, None, True], dtype="boolean"),
        pd.Series([False, True, True, False, False, True]).sort_values(),
        pd.Series({9: True, 1: False, 2: True, 3: True}),
        pd.Series(True, pd.Index([2, 3, 9], name="vertex")),
    ],
)
def test_ways_to_choose(chain, given):
    part = chain.subgraph(given)
    assert (ids_of(part), edges_of(part)) == ([2, 3, 9], [(2, 3)])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([1, 7], "names the vertex 7, which is not in the graph"),
        ([1, 10], "names the vertex 10"),
        (["x"], "names the vertex x"),
        ([1, None], "item 1: the vertex is missing"),
        ([1.5], "not a whole number"),
        ([], "no vertex is chosen"),
        ([False] * 6, "no vertex is chosen"),
        ([True] * 5, "each of the 6 vertices, and has 5"),
        (pd.Series([True] * 6)[2:], "each of the 6 vertices, and has 4"),
        (pd.Series([True] * 6)[[1, 2]], "each of the 6 vertices, and has 2"),
        ("12", "not this str"),
        (3, "not this int"),
        (np.ones((6, 1), bool), "not this ndarray"),
        (table((1, 2)), "needs a vertex column"),
        (pl.DataFrame({"id": [1]}), "needs a vertex column, and this has id"),
        (pd.DataFrame({"vertex": [1], "kept": [False]}).set_index("vertex"), "give its index"),
    ],
)
def test_bad_choices(chain, given, message):
    with pytest.raises(gimv.InputError, match=message):
        chain.subgraph(given)


def test_a_result_or_its_groups_are_refused_with_what_to_give(chain):
    parts = gimv.components(chain)
    for given in (parts, parts.top(1)):
        with pytest.raises(gimv.InputError, match=r"largest\("):
            chain.subgraph(given)


def test_no_edge_is_left():
    part = gimv.read(table(("a", "7", 0.5), ("7", "b", 1.5))).subgraph([7])
    assert (ids_of(part), part.edges, part.weighted) == (["7"], 0, True)


@pytest.mark.extended
def test_the_largest_component_of_a_graph_of_many_batches():
    matrix = random_matrix(400_000, 900_000, weighted=True)
    graph = gimv.read(matrix)
    part = graph.subgraph(gimv.components(graph, strong=True).largest())
    del graph
    labels = csgraph.connected_components(matrix, connection="strong")[1]
    kept = np.flatnonzero(labels == np.bincount(labels).argmax())
    assert ids_of(part) == kept.tolist()
    assert (as_matrix(part) != matrix[kept][:, kept]).nnz == 0
    assert len(gimv.components(part, strong=True).top()) == 1


@pytest.mark.extended
def test_the_example_in_the_docstring():
    outcome = doctest.testmod(sys.modules[gimv.Graph.__module__])
    assert outcome.attempted > outcome.failed == 0
