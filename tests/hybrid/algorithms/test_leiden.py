"""Leiden, Louvain and modularity, against NetworkX and igraph."""

import random
import weakref

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import csgraph
from support import REAL, as_matrix, as_networkx, column, random_matrix, start_team, table

import gimv
from gimv._cli.summary import summarize
from gimv._display.progress import Progress
from gimv.tasks.algorithms.leiden import Leiden
from gimv.tasks.operators import cpu_level, gpu_level
from gimv.tasks.operators.host import Host

pytestmark = pytest.mark.usefixtures("cpu")
BOW = table(*map(tuple, ["ab", "bc", "ca", "cd", "de", "ef", "fd"]))


def sets_of(labels):
    return list(pd.Series(np.arange(len(labels))).groupby(labels).apply(set))


def assert_connected(graph, labels):
    arcs = as_matrix(graph).tocoo()
    inside = labels[arcs.row] == labels[arcs.col]
    kept = sparse.coo_array(
        (np.ones(inside.sum()), (arcs.row[inside], arcs.col[inside])), arcs.shape
    )
    assert csgraph.connected_components(kept, directed=False)[0] == len(np.unique(labels))


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def cluster(request):
    """Its GPU takes even the smallest level."""
    with (
        gimv.Cluster(devices=request.param, dashboard=False) as cluster,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(gpu_level, "LEAST_ARCS", 1)
        yield cluster


@settings(max_examples=40)
@given(
    edges=st.lists(
        st.tuples(*[st.integers(0, 24)] * 2, st.integers(0, 5)), min_size=1, max_size=70
    ),
    directed=st.booleans(),
    resolution=st.sampled_from([0, 0.5, 1, 3]),
    scale=st.sampled_from([1, 1e-200, 1e200]),
)
def test_any_small_graph(cluster, edges, directed, resolution, scale):
    options = {"directed": directed, "duplicates": "sum", "vertices": range(25)}
    theirs = as_networkx(gimv.read(table(*edges), **options))
    graph = gimv.read(table(*((u, v, scale * w) for u, v, w in edges)), **options)
    for find in (gimv.louvain, gimv.leiden):
        labels = column(found := find(graph, resolution=resolution, cluster=cluster))
        assert all(labels[min(each)] == min(each) for each in sets_of(labels))
        expected = theirs.size("weight") and nx.community.modularity(
            theirs, sets_of(labels), resolution=resolution
        )
        assert found.modularity == pytest.approx(expected, abs=1e-9)
        assert gimv.modularity(
            graph, found, resolution=resolution, cluster=cluster
        ) == pytest.approx(expected, abs=1e-9)
    assert_connected(graph, labels)


@pytest.mark.parametrize("cliques", [1, 2])
def test_large_cliques_whose_vertices_all_choose_alike(cluster, monkeypatch, cliques):
    monkeypatch.setattr("gimv.tasks.algorithms.leiden.MOST_ATTEMPTS", 1)
    graph = gimv.read(sparse.block_diag([1 - np.eye(100)] * cliques), undirected=True)
    for seed in range(3):
        found = gimv.leiden(graph, seed=seed, cluster=cluster)
        np.testing.assert_array_equal(column(found), np.arange(100 * cliques) // 100 * 100)


LARGE = [pytest.mark.extended]


@pytest.mark.parametrize(
    ("name", "devices"),
    [
        *(pytest.param(each, "cpu", marks=LARGE * (each[0] in "scU")) for each in REAL),
        *(
            pytest.param(
                each, "gpu", marks=[pytest.mark.gpu, *[pytest.mark.cuda] * (each[0] != "f")]
            )
            for each in REAL
        ),
    ],
)
def test_as_good_as_igraph_on_public_graphs(real, name, devices):
    igraph = pytest.importorskip("igraph")
    graph = real(name)[0].to_undirected(duplicates="min")
    arcs = sparse.triu(as_matrix(graph)).tocoo()
    weights = arcs.data.tolist() if graph.weighted and arcs.data.min() >= 0 else None
    theirs = igraph.Graph(graph.vertices, np.column_stack([arcs.row, arcs.col]))
    random.seed(0)
    best = theirs.community_leiden("modularity", weights).membership
    with gimv.Cluster(devices=devices, dashboard=False):
        found = gimv.leiden(graph, unweighted=weights is None)
    labels = pd.factorize(column(found))[0]
    assert theirs.modularity(labels, weights) == pytest.approx(found.modularity)
    assert found.modularity > theirs.modularity(best, weights) - 0.005
    assert_connected(graph, labels)


def test_one_seed_gives_one_result_on_any_cores_and_from_disk(monkeypatch):
    monkeypatch.setattr(cpu_level, "PIECE_ARCS", 500)  # so that the threads choose in batches
    graph = gimv.read(random_matrix(20_000, 100_000))
    found = []
    for threads, budget, seed in ((1, None, 0), (4, 5_200_000, 0), (4, None, 1)):
        host = Host(graph._stored, budget)
        host.pool.threads = threads
        found.append(Leiden(1.0, seed, None)(host).labels)
        assert_connected(graph, found[-1])
    assert (found[0] == found[1]).all()
    assert (found[0] != found[2]).any()


def planted(groups, size, seed=0):
    """Dense groups with a few arcs between them, and one vertex that is beside all the others."""
    rng, count = np.random.default_rng(seed), groups * size
    src = rng.integers(count, size=5 * count)
    dst = np.where(
        rng.random(len(src)) < 0.9, src - src % size, rng.integers(groups, size=len(src)) * size
    )
    dst += rng.integers(size, size=len(src))
    ends = np.r_[src, np.zeros(count, int)], np.r_[dst, np.arange(count)]
    return sparse.csr_array((rng.random(6 * count) + 0.5, ends), (count, count))


def test_every_team(team):
    graph = gimv.read(matrix := planted(40, 200))
    found, kinds = gimv.leiden(graph), team._session.options.devices
    theirs = nx.from_scipy_sparse_array(matrix, create_using=nx.DiGraph)
    assert found.modularity == pytest.approx(
        nx.community.modularity(theirs, sets_of(column(found)))
    )
    assert (
        found.modularity > nx.community.modularity(theirs, sets_of(np.arange(8000) // 200)) - 0.005
    )
    assert ("on the GPU" in found.report.explain()) == (kinds != "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("undirected", [False, True])
def test_on_a_gpu_and_past_its_memory(monkeypatch, undirected):
    monkeypatch.setattr(gpu_level, "LEAST_ARCS", 1000)
    monkeypatch.setattr("gimv.tasks.algorithms.leiden.MOST_ATTEMPTS", 1)
    graph = gimv.read(planted(20, 150), undirected=undirected, duplicates="sum")
    on_cores = gimv.leiden(graph)
    for budget, note in ((None, "on the GPU"), (560_000, "crossed the link"), (200_000, "cores")):
        with gimv.Cluster(devices="gpu", gpu_memory=budget, dashboard=False):
            found, again = gimv.leiden(graph), gimv.leiden(graph)
            assert gimv.modularity(graph, on_cores) == pytest.approx(on_cores.modularity)
        assert note in found.report.explain()
        assert ("too little memory" in found.report.explain()) == (note == "cores")
        assert not found.report.recoveries
        assert all(each.gpu_bytes <= (budget or np.inf) for each in found.report.workers)
        np.testing.assert_array_equal(column(found), column(again))
        assert found.modularity == pytest.approx(gimv.modularity(graph, found))
        assert found.modularity > on_cores.modularity - 0.005
        assert_connected(graph, column(found))


@pytest.mark.gpu
def test_the_cores_take_over_from_a_gpu_that_is_full(monkeypatch):
    graph = gimv.read(planted(40, 200))
    monkeypatch.setattr(gpu_level, "WHOLE_BYTES", -1000)
    with (
        gimv.Cluster(devices="gpu", gpu_memory="1MB", dashboard=False),
        pytest.warns(UserWarning, match="ran out of memory"),
    ):
        found = gimv.leiden(graph)
    assert found.report.recoveries == 1
    np.testing.assert_array_equal(column(found), column(gimv.leiden(graph)))


@pytest.mark.gpu
def test_a_call_that_is_stopped_leaves_nothing_on_the_gpu(monkeypatch):
    graph, used = gimv.read(planted(40, 200)), []

    def stop(level, labels, resolution):
        used.append(weakref.ref(level))
        raise gimv.RunError("stopped")

    monkeypatch.setattr(gpu_level._GpuLevel, "move", stop)
    with gimv.Cluster(devices="gpu", dashboard=False), pytest.raises(gimv.RunError) as caught:
        gimv.leiden(graph)
    assert caught.value.__traceback__
    assert used[0]() is None


@pytest.mark.gpu
def test_a_gpu_worker_tells_its_progress(monkeypatch, distributed):
    shown = []
    monkeypatch.setattr(Progress, "show", lambda _, text, fraction=None: shown.append(text))
    with start_team(0, 1, distributed=distributed):
        gimv.louvain(gimv.read(BOW))
    assert "louvain: iteration 1, level 1 of 6 vertices" in shown


def test_every_way_of_giving_communities(tmp_path):
    graph = gimv.read(BOW, undirected=True)
    found = gimv.leiden(graph)
    assert found.top(2).to_dict("list") == {"community": ["a", "d"], "size": [3, 3]}
    frame = found.to_pandas()
    for name in ("found.csv", "found.parquet"):
        found.write(tmp_path / name)
    for each in (
        *(gimv.louvain(BOW), tmp_path / "found.csv", tmp_path / "found.parquet"),
        *(
            frame.iloc[[5, 0, 3, 1, 2, 4]],
            found.to_arrow(),
            found.to_numpy(),
            found.to_dask(),
            frame.set_index("vertex")["community"],
        ),
        *(dict(zip("fedcba", "xxxyyy", strict=True)), np.array([7, 7, 7, -1, -1, -1])),
        *(list("xxxyyy"), [set("abc"), set("def")], (list(part) for part in ("abc", "def"))),
    ):
        assert gimv.modularity(graph, each) == pytest.approx(5 / 14)


@pytest.mark.parametrize(
    "header", ["", "name,club\n", "sep=,\nvertex,club\n", "vertex,club\n \n,\n"]
)
@pytest.mark.parametrize("labels", [["Mr. Hi", "NA"], ["1", "2"]])
def test_a_file_of_labels(tmp_path, header, labels):
    graph, file = gimv.read(BOW, undirected=True), tmp_path / "clubs.csv"
    rows = "".join(f"{vertex},{labels[vertex > 'c']}\n" for vertex in "abcde")
    file.write_text(f"{header}{rows}f,{labels[1]}\n")
    assert gimv.modularity(graph, file) == pytest.approx(5 / 14)
    file.write_text(f"{header}{rows}f,{'NA' if labels[0] == '1' else ''}\n")
    with pytest.raises(gimv.InputError, match="the vertex f in no community"):
        gimv.modularity(graph, file)


@pytest.mark.parametrize(
    ("communities", "message"),
    [
        ([set("abc"), set("de")], "the vertex f in no community"),
        ([set("abcd"), set("def")], "the vertex d more than once"),
        ([set("abcz"), set("def")], "the vertex z, which is not in the graph"),
        ([1, 1, 1, 2, 2, None], "the vertex f in no community"),
        ([1, 2], "each of the 6 vertices, and has 2"),
        (3, "not this int"),
        (pd.DataFrame({"id": ["a"], "group": [1]}), "has the columns id, group"),
    ],
)
def test_what_is_no_partition(communities, message):
    with pytest.raises(gimv.InputError, match=message):
        gimv.modularity(BOW, communities)


def test_what_else_is_refused():
    with pytest.raises(gimv.InputError, match="the edge 2 -> 3 has weight -1"):
        gimv.leiden(table((1, 2, 1), (2, 3, -1)))
    with pytest.raises(gimv.InputError, match="resolution must be a finite number"):
        gimv.louvain(BOW, resolution=-1)
    graph = gimv.read("grid:200")
    with (
        gimv.Cluster(host_memory="1MB"),
        pytest.raises(gimv.InputError, match="host_memory allows"),
    ):
        gimv.leiden(graph)


def test_label_propagation_says_when_it_swaps():
    with pytest.warns(UserWarning, match="still changing after 10 iterations.*leiden"):
        gimv.communities(table((1, 2)))


@pytest.mark.parametrize("name", ["leiden", "similarity"])
@pytest.mark.parametrize(
    ("devices", "where"), [("cpu", "cores"), pytest.param("gpu", "GPU", marks=pytest.mark.gpu)]
)
def test_a_summary_names_the_device(name, devices, where):
    with gimv.Cluster(devices=devices, dashboard=False):
        found = getattr(gimv, name)("grid:100")
    assert summarize(name, "", found).splitlines()[2].endswith(f" on the {where}")


def test_the_commands(python):
    edges = BOW.to_csv(index=False)
    done = python("-m", "gimv", "leiden", "-", "--seed", "3", "-o", "found.csv", input=edges)
    assert done.returncode == 0, done.stderr
    done = python("-m", "gimv", "modularity", "-", "found.csv", "--undirected", input=edges)
    assert float(done.stdout) == pytest.approx(5 / 14)
