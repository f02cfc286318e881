"""Plots, HTML and conversions."""

import dataclasses
import gc
import pickle
import weakref
from collections import Counter
from html.parser import HTMLParser

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from support import table, until

import gimv
from gimv._cli import summary
from gimv._display import plots
from gimv._display.figure import family_with
from gimv._ids import Ids
from gimv._results import in_degrees
from gimv._results.result import Result

pytestmark = [pytest.mark.usefixtures("cpu"), pytest.mark.extended]
NASTY = '_<img src=x onerror="alert(1)">$\\bad{$'
LARGE = 2**62 + 1
ALGORITHMS = {
    **dict.fromkeys(("pagerank", "components", "degrees", "radius", "hits"), ()),
    **dict.fromkeys(("triangles", "communities"), ()),
    **dict.fromkeys(("bfs", "sssp", "rwr"), (("source", NASTY),)),
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def oracle():
    graph = nx.barabasi_albert_graph(500, 2, seed=0)
    graph.add_edges_from([(600, 601), (602, 603), (604, 605), (605, 606)])
    return graph


@pytest.fixture(scope="module")
def ranks(cpu, oracle):
    return gimv.pagerank(oracle)


def points(figure):
    return dict(figure.axes[0].lines[0].get_xydata().tolist())


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("edges", [[(NASTY, NASTY, 1.0)], [(NASTY, "b", 0.5), ("c", "b", 2.0)]])
def test_every_result_shows_and_text_stays_text(name, edges, tmp_path):
    result = getattr(gimv, name)(table(*edges), **dict(ALGORITHMS[name]))
    result = pickle.loads(pickle.dumps(result))
    assert type(result.report) is gimv.Report
    for kind in result._pictures() | result.report._pictures():
        result.plot(tmp_path / f"{kind}.png", kind=kind)
        assert (tmp_path / f"{kind}.png").read_bytes().startswith(b"\x89PNG")
    page = Page(result._repr_html_())
    assert NASTY in page.text
    assert "img" not in page.tags
    assert result.report.explain() in Page(result.report._repr_html_()).text


def test_names_stay_text(ranks, cpu, monkeypatch):
    edges = pd.DataFrame({"a": [1], "b": [2], NASTY: [3]})
    graph = gimv.read(edges, src="a", dst="b", weight=NASTY)
    epoch = dataclasses.replace(ranks.report.epochs[0], shares={NASTY: 1.0})
    report = dataclasses.replace(ranks.report, epochs=(epoch,) * 50)
    monkeypatch.setattr(gimv.Cluster, "dashboard_link", f"http://{NASTY}", raising=False)
    for page in map(Page, (graph._repr_html_(), report._repr_html_(), cpu._repr_html_())):
        assert "<img src=x" in page.text
        assert "img" not in page.tags
    epoch = dataclasses.replace(epoch, shares={"_$\\bad{$": 1.0})
    figure = dataclasses.replace(report, epochs=(epoch,)).plot()
    assert figure._repr_png_()
    assert [each.get_text() for each in figure.axes[0].get_legend().get_texts()] == ["_$\\bad{$"]


@pytest.mark.filterwarnings("error")
def test_a_letter_is_drawn_in_a_font_that_has_it_or_else_spelled():
    elsewhere, nowhere = "\N{MATHEMATICAL BOLD FRAKTUR CAPITAL A}", "\N{LINEAR A SIGN AB001}"
    names = ["Москва", elsewhere, nowhere, "東京"]  # matplotlib's STIX has the second
    figure = gimv.rwr(table(*((name, "a") for name in names)), source=names).plot()
    assert figure._repr_png_()
    shown = {each.get_text() for each in figure.axes[0].get_legend().get_texts()}
    assert {"Москва", elsewhere} <= shown
    assert family_with(nowhere, ()) or "\\U00010600" in shown


@pytest.mark.filterwarnings("error")
def test_long_names_stay_distinct_and_leave_room_for_the_picture():
    names = ["tcp://192.168.100.101:40001", "tcp://192.168.100.101:40002", "東京" * 20]
    figure = gimv.rwr(table(*((name, "a") for name in names)), source=names).plot()
    assert figure._repr_png_()
    assert len({each.get_text() for each in figure.axes[0].get_legend().get_texts()}) == 3


@pytest.mark.parametrize("algorithm", [gimv.degrees, gimv.pagerank])
def test_two_results_fit_on_the_same_axes(algorithm):
    [ax] = algorithm("rmat:12").plot().axes
    algorithm("rmat:15").plot(ax=ax)
    assert ax.get_ylim()[1] >= ax.dataLim.y1


def test_the_summary_lines_up_wide_and_combining_letters():
    graph = gimv.read(table(("東京", "e\N{COMBINING ACUTE ACCENT}")))
    rows = summary.summarize("", graph, gimv.degrees(graph)).splitlines()[-3:]
    assert [row.index(row.split()[0]) for row in rows] == [0, 5, 2]


def test_one_vertex_is_singular():
    graph = gimv.read(nx.empty_graph(1))
    for result in (gimv.pagerank(graph), gimv.components(graph), gimv.bfs(graph, source=0)):
        assert "1 vertex" in repr(result)


@pytest.mark.parametrize("k", range(8))
def test_top_puts_nan_last(ranks, k):
    values = np.array([np.nan, 1, -np.inf, np.nan, 2, 1])
    top = Result(Ids(range(6)), "value", values, ranks.report).top(k)
    assert top["vertex"].tolist() == [4, 1, 5, 2, 0, 3][:k]


def test_whole_numbers_held_as_floats_fill_their_bins_evenly(ranks):
    figure = Result(Ids(range(40)), "value", np.arange(40.0) + 10, ranks.report).plot()
    assert figure.axes[0].patches[0].get_data().values.tolist() == [1] * 40


def test_a_cluster_lists_its_workers():
    with gimv.Cluster(devices="cpu", dashboard=False) as cluster:
        gimv.components("grid:2")
        [address] = cluster.client.nthreads()
        assert address in cluster._repr_html_()
    assert Page(cluster._repr_html_()).text == "gimv.Cluster: closed"


def test_plots_show_the_true_counts(oracle, ranks):
    degrees = Counter(dict(oracle.degree).values())
    assert points(gimv.degrees(oracle).plot()) == degrees
    assert points(gimv.degrees(oracle, distribution=True).plot()) == degrees
    assert points(gimv.components(oracle).plot()) == {2: 2, 3: 1, 500: 1}
    [levels] = gimv.bfs(oracle, source=0).plot().axes
    assert levels.patches[0].get_data().values.tolist() == [*map(len, nx.bfs_layers(oracle, 0))]
    assert "7 not reached" in levels.get_title()
    counts, edges, _ = ranks.plot().axes[0].patches[0].get_data()
    assert counts.tolist() == np.histogram(ranks.to_numpy("pagerank"), edges)[0].tolist()
    assert points(ranks.plot(kind="convergence"))[ranks.report.iterations] == ranks.report.residual


@pytest.mark.parametrize("copied", [0, 10**6])
def test_degree_against_pagerank_outlives_the_graph(copied, monkeypatch):
    monkeypatch.setattr(in_degrees, "COPIED_VERTICES", copied)
    oracle = nx.DiGraph(nx.scale_free_graph(500, seed=0))
    oracle.add_node(500)
    graph = gimv.read(oracle)
    ranks, gone, folder = gimv.pagerank(graph), weakref.ref(graph), graph._stored.folder.path
    del graph
    gc.collect()
    assert gone() is None
    until(lambda: not folder.exists())
    [mesh] = ranks.plot(kind="degree").axes[0].collections
    corners, degrees = mesh.get_coordinates(), [oracle.in_degree[each] for each in range(501)]
    bins = corners[:, 0, 1], corners[0, :, 0]
    expected = np.histogram2d(ranks.to_numpy("pagerank"), degrees, bins)[0]
    assert (mesh.get_array().filled(0) == expected).all()


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([np.nan, np.inf], 0),
        ([0.0, 0.0], 2),
        ([-1.7e308, 1.7e308, 1, 2, np.nan], 2),
        ([0, 5e-324, 1e-320], 0),
        ([0, 1e-300, 1, np.inf], 2),
        ([-(2**63), 2**63 - 1, 0], 3),
        ([LARGE, LARGE + 1], 2),
        (np.array([0, 2**64 - 1, 1], np.uint64), 2),
        (np.array([-3e38, 3e38], np.float32), 2),
    ],
)
@pytest.mark.filterwarnings("error")
def test_awkward_values(ranks, values, shown):
    figure = Result(Ids(range(len(values))), "$x^$", np.array(values), ranks.report).plot()
    assert figure._repr_png_()
    total = sum(each.get_data().values.sum() for each in figure.axes[0].patches)
    assert total >= shown
    assert ("not shown" in figure.axes[0].get_title()) == (total < len(values))


def test_a_plot_is_written_whole_or_not_at_all(ranks, tmp_path, monkeypatch):
    from matplotlib.figure import Figure

    for name, message in [("a.txt", "must end in"), ("no/a.png", "there is no folder")]:
        with pytest.raises(gimv.InputError, match=message):
            plots.check_path(str(tmp_path / name))
    with pytest.raises(gimv.InputError, match="only pagerank, degree"):
        ranks.plot(kind="pie")
    ranks.report.plot(tmp_path / "a.PDF")

    def fail(self, file, **options):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(Figure, "savefig", fail)
    with pytest.raises(gimv.RunError, match="disk full"):
        ranks.plot(tmp_path / "a.PDF")
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"%PDF"]


def test_matplotlib_loads_only_for_a_plot_and_a_pipe_stays_quiet(python):
    script = (
        "import sys, gimv, gimv._display.progress as p; p.DELAY_SECONDS = 0\n"
        "r = gimv.components('grid:3'); r._repr_html_(); print('matplotlib' in sys.modules)\n"
        "r.plot('a.svg'); print('matplotlib.pyplot' in sys.modules)"
    )
    done = python("-c", script)
    assert (done.stdout, done.stderr) == ("False\nFalse\n", "")


@pytest.mark.parametrize("ids", [[LARGE, LARGE + 2, LARGE + 4], ["007", "7", "NA"]])
@pytest.mark.parametrize("weight", [2**60 + 1, 0.5])
def test_conversions_keep_large_ids_and_gaps(ids, weight):
    a, b, c = ids
    result = gimv.sssp(table((a, b, weight), (c, b, weight)), source=a)
    rows = [(a, 0, None), (b, weight, a), (c, None, None)]
    assert result.to_numpy().tolist() == rows
    assert result.to_numpy("distance").tolist() == [0, weight, None]
    lazy = result.to_dask(npartitions=2)
    assert lazy.npartitions == 2
    for frame in (result.to_pandas(), lazy.compute(scheduler="sync")):
        found = zip(*(frame[name].tolist() for name in frame), strict=True)
        assert [tuple(None if pd.isna(each) else each for each in row) for row in found] == rows


def test_to_numpy_is_a_copy(ranks):
    ranks.to_numpy("pagerank")[:] = 0
    assert ranks.to_numpy()["pagerank"].sum() == pytest.approx(1, abs=1e-5)
    with pytest.raises(gimv.InputError, match="column must be vertex or pagerank"):
        ranks.to_numpy("score")


def test_a_graph_that_another_host_built(client, hire):
    hire(far="elsewhere")
    with gimv.Cluster(client):
        graph = gimv.read("rmat:15")
        ranks, late = gimv.pagerank(graph), gimv.pagerank(graph)
        assert graph._graph_source.local is None
        [mesh] = ranks.plot(kind="degree").axes[0].collections
        connected = gimv.degrees(graph).to_numpy("degree") > 0
        part = graph.subgraph(connected)
        assert mesh.get_array().sum() == connected.sum() == part.vertices
        assert part.edges == graph.edges
        del graph
        gc.collect()
        with pytest.raises(gimv.InputError, match="went with the graph"):
            late.plot(kind="degree")
