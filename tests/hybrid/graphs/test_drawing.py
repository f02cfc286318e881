"""`Graph.plot`."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from support import table

import gimv

pytestmark = pytest.mark.usefixtures("cpu")


def test_a_subgraph_takes_colours_and_sizes_from_the_whole():
    whole = gimv.read("grid:12")
    groups, scores = gimv.leiden(whole), gimv.pagerank(whole)
    [ax] = whole.subgraph(range(30)).plot(color=groups, size=scores).axes
    lines, *marks = ax.collections
    sizes = groups.to_pandas()["community"][:30].value_counts()
    assert len(lines.get_segments()) == 45
    assert [len(each.get_offsets()) for each in marks] == sizes.tolist()
    assert {each.get_text() for each in ax.get_legend().texts} == set(map(str, sizes.index))
    areas, expected = (
        np.sort(np.concatenate([each.get_sizes() for each in marks])),
        np.sort(scores.to_numpy("pagerank")[:30]),
    )
    assert np.corrcoef(areas, expected)[0, 1] == pytest.approx(1)


def test_a_mesh_is_drawn_unfolded():
    places = gimv.read("grid:10").plot().axes[0].collections[1].get_offsets()
    apart = pdist(np.column_stack(np.divmod(np.arange(100), 10)))
    assert np.corrcoef(pdist(places), apart)[0, 1] > 0.95


def test_text_stays_text_and_gaps_are_allowed(tmp_path):
    graph = gimv.read(table(("$a^$", "<b>"), ("<b>", "c"), ("c", "c")), vertices=["alone"])
    color = pd.Series({"$a^$": "$x^$", "c": "_y", "absent": "z"}, name="$kind^$")
    [ax] = graph.plot(color=color, size={"c": np.inf, "<b>": 2}).axes
    assert {each.get_text() for each in ax.texts} == {"$a^$", "<b>", "alone", "c"}
    assert [each.get_text() for each in ax.get_legend().texts] == ["$x^$", "_y", "others"]
    for each in (color, gimv.bfs(graph, source="<b>")):
        graph.plot(tmp_path / "graph.png", color=each)
        assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")


def test_sizes_may_be_huge_or_nullable(tmp_path):
    graph = gimv.read("grid:2")
    distances = gimv.bfs(graph, source=0, target=1).to_pandas()["distance"]
    assert len(graph.plot(color=distances, size=distances).axes) == 2  # with a scale
    graph.plot(tmp_path / "graph.png", size={0: 1e308, 1: 1})


def test_the_smallest_graph_and_two_sides():
    assert len(gimv.read(table((1, 1))).plot().axes[0].texts) == 1
    graph = gimv.read(pd.DataFrame({"user": [1, 2], "shop": [1, 1]}), bipartite=True)
    assert [each.get_text() for each in graph.plot().axes[0].get_legend().texts] == ["user", "shop"]
    assert len(graph.plot(color=gimv.degrees(graph)).axes) == 2  # with a scale


def test_what_is_refused():
    with pytest.raises(gimv.InputError, match=r"at most 2,000 vertices .* has 2,025 and"):
        gimv.read("grid:45").plot()
    graph = gimv.read("grid:2")
    for options, message in (
        ({"size": gimv.components(graph)}, "size must be numbers"),
        ({"color": "red"}, "color must be a result"),
        ({"color": {9: 1}}, "no vertex of the graph"),
    ):
        with pytest.raises(gimv.InputError, match=message):
            graph.plot(**options)
