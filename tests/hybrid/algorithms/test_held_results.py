"""The results of a graph in shards stay on a worker. The oracle is the same call on one worker."""

import copy
import gc
import os
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from support import until

import gimv
from gimv._results import result as result_module
from gimv._results.held import Held
from gimv._results.result import Labels
from gimv.scheduler.planning import sharding
from gimv.tasks.worker import dask_internals

pytestmark = pytest.mark.extended
CALLS = {
    "pagerank": {"tol": 1e-10},
    "pagerank push": {"method": "push", "tol": 1e-10},
    "pagerank restarting": {"restart_at": "v3", "tol": 1e-10},
    "components": {},
    "components strong": {"strong": True},
    "bfs": {"source": "v3"},
    "bfs target": {"source": "v3", "target": "v40"},
    "sssp": {"source": ["v3", "v5"]},
    "sssp cutoff": {"source": "v3", "cutoff": 6},
    "degrees": {},
    "degrees distribution": {"distribution": True},
    "core_number": {},
    "communities": {"iterations": 0},
    "betweenness": {"k": 3},
    "closeness": {"k": 3},
    "eigenvector": {"tol": 1e-10},
    "katz": {"alpha": 0.001, "tol": 1e-10},
    "hits": {"tol": 1e-10},
    "radius": {},
    "iterate": {
        "initial": 1,
        "combine2": lambda weight, value: value,
        "combine_all": "sum",
        "assign": lambda old, arriving: arriving,
        "iterations": 2,
    },
}


def random_edges(vertices=500):
    random = np.random.default_rng(5)
    src, dst = (vertices * random.random((2, 5 * vertices)) ** 2).astype(int)
    table = pd.DataFrame({"src": src, "dst": dst, "weight": random.integers(1, 9, len(src))})
    return table.drop_duplicates(["src", "dst"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    edges, path = random_edges(), tmp_path_factory.mktemp("input") / "edges.parquet"
    edges[["src", "dst"]] = "v" + edges[["src", "dst"]].astype(str)
    edges.to_parquet(path, row_group_size=300, index=False)
    return path


@pytest.fixture(scope="module")
def whole(cpu, path):
    return gimv.read(path, cluster=cpu)


@pytest.fixture(scope="module")
def graph(cpu, sharded, path):
    return gimv.read(path, cluster=sharded)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(result_module, "PARTITION_ROWS", 200)


def assert_alike(ours, theirs):
    """Any valid predecessor may be given."""
    ours, theirs = (each.drop(columns="predecessor", errors="ignore") for each in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", CALLS)
def test_a_result_is_shown_and_written_without_being_fetched(
    cpu, whole, graph, name, tmp_path, small_parts
):
    algorithm, options = getattr(gimv, name.split()[0]), CALLS[name]
    expected, result = algorithm(whole, **options, cluster=cpu), algorithm(graph, **options)
    assert isinstance(result, type(expected))
    assert (len(result), result.report.dtype) == (len(expected), expected.report.dtype)
    assert repr(result).split(" after ")[0][:40] == repr(expected).split(" after ")[0][:40]
    assert "<table" in result._repr_html_()
    assert_alike(result.top(3), expected.top(3))
    result.write(f"{tmp_path}/parts/")
    result.write(tmp_path / "one.parquet")
    frame = result.to_dask(npartitions=3).compute()
    assert isinstance(result, Held)
    assert graph._ids._fetched is None

    assert_alike(result.to_pandas(), expected.to_pandas())
    assert type(result) is type(expected)
    assert_alike(frame.astype(result.to_pandas().dtypes), result.to_pandas())
    expected = result.to_arrow().to_pandas()
    for written in "parts", "one.parquet":
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / written), expected)


def test_a_path_and_a_mask_come_without_the_result(cpu, whole, graph):
    search, labels = gimv.bfs(graph, source="v3"), gimv.components(graph, strong=True)
    assert len(search.path("v40")) == len(gimv.bfs(whole, source="v3", cluster=cpu).path("v40"))
    expected = gimv.components(whole, strong=True, cluster=cpu).largest()
    np.testing.assert_array_equal(labels.largest(), expected)
    with pytest.raises(gimv.InputError, match="names the vertex nobody"):
        search.path("nobody")
    with pytest.raises(gimv.InputError, match="names the vertex nobody"):
        gimv.bfs(graph, source="nobody")
    assert not hasattr(labels, "path")
    assert isinstance(search, Held)
    assert isinstance(labels, Held)


def test_walks_bring_only_their_best(cpu, whole, graph):
    options = {"source": ["v3", "v9"], "top": 4, "exclude_adjacent": True, "tol": 1e-10}
    result = pickle.loads(pickle.dumps(gimv.rwr(graph, **options)))
    assert_alike(result.to_pandas(), gimv.rwr(whole, **options, cluster=cpu).to_pandas())
    assert graph._ids._fetched is None


def test_a_bipartite_graph_keeps_its_sides(cpu, sharded, tmp_path):
    random_edges().to_parquet(path := tmp_path / "edges.parquet", row_group_size=300, index=False)
    options = {"bipartite": True, "undirected": True}
    graph, whole = gimv.read(path, **options), gimv.read(path, **options, cluster=cpu)
    result, expected = gimv.bfs(graph, source="dst:3"), gimv.bfs(whole, source="dst:3", cluster=cpu)
    assert_alike(result.top(5, side="src"), expected.top(5, side="src"))
    assert result.path(("dst", 3)) == ["dst:3"]
    with pytest.raises(gimv.InputError, match="which both sides have"):
        gimv.bfs(graph, source=3)
    assert graph._ids._fetched is None
    assert_alike(result.to_pandas(), expected.to_pandas())


def test_it_can_be_pickled_copied_drawn_and_passed_on(sharded, path, tmp_path):
    graph = gimv.read(path)
    ranks = gimv.pagerank(graph)
    top = ranks.top()
    for twin in pickle.loads(pickle.dumps(ranks)), copy.copy(gimv.pagerank(graph)):
        assert_alike(twin.top(), top)
    assert gimv.pagerank(graph, nstart=gimv.pagerank(graph)).report.iterations < 3
    gimv.pagerank(graph).plot(tmp_path / "degree.png", kind="degree")
    assert (tmp_path / "degree.png").stat().st_size
    assert isinstance(gimv.components(graph), Labels)


def test_a_run_that_does_not_converge_leaves_its_result_too(graph):
    with pytest.raises(gimv.ConvergenceError, match="in 2 iterations") as caught:
        gimv.pagerank(graph, max_iter=2)
    assert len(caught.value.result.top(2)) == 2
    assert isinstance(caught.value.result, Held)


def test_it_outlives_its_graph_and_goes_with_its_last_reference(hosts, sharded, path, whole, cpu):
    def kept(dask_worker):
        plugin = dask_internals.installed(dask_worker)
        return bool(plugin and plugin.worker_state.peek(wanted))

    result = gimv.components(path)
    wanted = result._kept.name
    gc.collect()
    gimv.pagerank("rmat:8")
    assert_alike(result.top(), gimv.components(whole, cluster=cpu).top())
    assert any(hosts.run(kept).values())
    del result
    until(lambda: not any(hosts.run(kept).values()))


def test_under_the_default_client_the_partitions_stay_on_the_workers(hosts, graph, monkeypatch):
    expected, edges = gimv.components(graph).to_pandas(), graph.to_dask(npartitions=3).compute()
    with hosts.as_current():
        monkeypatch.setattr(type(graph._graph_source.session), "is_default", True)
        frame = gimv.components(graph).to_dask(npartitions=4)
        gc.collect()
        monkeypatch.setattr(type(graph._graph_source), "ask_each", None)
        listed = hosts.compute(graph.to_dask(npartitions=3)).result()
        found = hosts.compute(frame).result()
    assert isinstance(frame, dd.DataFrame)
    assert_alike(found.astype(expected.dtypes), expected)
    pd.testing.assert_frame_equal(listed, edges)


def test_another_client_of_the_same_scheduler_can_compute_them(hosts, graph):
    frames = graph.to_dask(npartitions=2), gimv.components(graph).to_dask(npartitions=2)
    expected = [frame.compute() for frame in frames]
    with Client(hosts.scheduler.address):
        for frame, rows in zip(frames, expected, strict=True):
            pd.testing.assert_frame_equal(frame.compute(), rows)


def test_the_edges_of_shards_are_listed_in_order(whole, graph, monkeypatch):
    monkeypatch.setattr(type(graph._graph_source), "fetch", None)
    ours, theirs = (each.to_dask(npartitions=4).compute() for each in (graph, whole))
    pd.testing.assert_frame_equal(ours, theirs)


def test_parts_go_through_the_client_to_a_folder_that_only_it_sees(graph, small_parts):
    result = gimv.degrees(graph)
    result.write("memory://held/parts/")
    assert isinstance(result, Held)
    assert_alike(pd.read_parquet("memory://held/parts"), result.to_pandas())


def test_a_text_file_has_one_header(graph, small_parts, tmp_path):
    (result := gimv.degrees(graph)).write(tmp_path / "held.csv")
    result.to_arrow()
    result.write(tmp_path / "fetched.csv")
    assert (tmp_path / "held.csv").read_text() == (tmp_path / "fetched.csv").read_text()


def test_after_closing_a_result_that_was_asked_to_be_in_shards_is_gone(hosts, path):
    with gimv.Cluster(hosts, shards=2, dashboard=False):
        result = gimv.components(path)
    assert "components among" in repr(result).replace("component among", "components among")
    for use in result.top, result.to_pandas, result.to_dask:
        with pytest.raises(gimv.RunError, match=r"stays on a worker, and is gone.*was closed"):
            use()


@pytest.mark.parametrize("name", ["components", "triangles", "leiden", "hits"])
def test_results_outlive_a_cluster_that_gimv_chose_to_shard_on(
    hosts, path, whole, cpu, name, monkeypatch
):
    expected = getattr(gimv, name)(whole, cluster=cpu).to_pandas()
    monkeypatch.setattr(sharding, "LEAST_BYTES", 0)
    monkeypatch.setattr(sharding, "count_shards", lambda nbytes, rooms: len(rooms))
    with gimv.Cluster(hosts, dashboard=False):
        result = getattr(gimv, name)(graph := gimv.read(path))
        assert len(graph._graph_source.shards) == 3
        frame = result.to_dask()
    del graph
    for found in result.to_pandas(), frame.compute():
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5)


def test_a_step_that_fails_does_not_keep_the_shards(hosts, path):
    def folders():
        return sum(
            map(len, hosts.run(lambda: [*Path(os.environ["GIMV_SCRATCH"]).iterdir()]).values())
        )

    def refuse(*_):
        raise gimv.InputError("no")

    hosts.run(gc.collect), hosts.run(gc.disable)
    before = folders()
    with gimv.Cluster(hosts, shards=3, dashboard=False):
        source = gimv.read(path)._graph_source
        for ask in source.ask_each, source.together:
            with pytest.raises(gimv.InputError):
                ask(refuse)
        assert folders() > before
    del source, ask
    gc.collect()
    until(lambda: folders() <= before)
    hosts.run(gc.enable)


@pytest.mark.filterwarnings("ignore:the worker")
def test_a_result_whose_worker_died_says_so(client, hire):
    processes = hire(one="one", two="two")
    with gimv.Cluster(client, shards=2, dashboard=False):
        result = gimv.components("rmat:8")
        frame = result.to_dask()
        processes[client.scheduler_info()["workers"][result._kept.address]["name"]].kill()
        until(lambda: len(client.nthreads()) == 1)
        with pytest.raises(gimv.RunError, match="stays on a worker, and is gone"):
            result.top()
        with pytest.raises(gimv.RunError, match="stays on a worker, and is gone"):
            frame.compute()


@pytest.mark.filterwarnings("ignore:the worker")
@pytest.mark.parametrize("name", ["pagerank", "degrees", "leiden"])
def test_while_its_graph_is_kept_a_lost_result_is_computed_again(cpu, client, hire, name):
    expected = getattr(gimv, name)("rmat:8", cluster=cpu).to_pandas()
    processes = hire(one="one", two="two", three="three")
    with gimv.Cluster(client, shards=2, dashboard=False):
        result = getattr(gimv, name)(graph := gimv.read("rmat:8"))
        processes[client.scheduler_info()["workers"][result._kept.address]["name"]].kill()
        with pytest.warns(UserWarning, match="the result was computed again, because the worker"):
            assert_alike(result.to_pandas(), expected)
        del graph


def test_the_command_takes_shards(hosts, path, python, tmp_path, whole, cpu):
    command = "-m", "gimv", "components", path, "--scheduler", hosts.scheduler.address
    shown, written = python(*command, "--shards", 2), python(*command, "--shards", 3, "-o", "out/")
    expected = gimv.components(whole, cluster=cpu)
    assert (shown.stderr, written.stderr) == ("", "")
    assert expected._describe() in shown.stdout
    assert_alike(pd.read_parquet(tmp_path / "out"), expected.to_pandas())
    assert "needs as many hosts" in python(*command, "--shards", 9).stderr
