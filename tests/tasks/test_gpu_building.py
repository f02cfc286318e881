"""A graph that a GPU reads, builds and keeps is the very graph that the CPU builds."""

import gc
import warnings

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import (
    check_search,
    column,
    distance,
    random_matrix,
    scipy_labels,
    scipy_pagerank,
    until,
)

import gimv
from gimv._readers.common import source
from gimv._readers.delimited import scanning
from gimv.scheduler.graphs.gpu_loading import GpuLoader
from gimv.tasks.building.batches import Intake
from gimv.tasks.errors import DeviceFailedError, DeviceFullError
from gimv.tasks.graph import private_graph

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def gpu(cpu):
    with gimv.Cluster(devices="gpu") as cluster:
        gimv.components("grid:2")  # so that it is awake
        yield cluster


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("gimv.scheduler.graphs.input.SMALL_EDGES", 0)
    monkeypatch.setattr(scanning, "PIECE_BYTES", 64)
    monkeypatch.setattr(scanning, "PART_BYTES", 1500)
    monkeypatch.setattr(source, "BATCH_EDGES", 5000)
    monkeypatch.setattr(private_graph, "COPY_DELAY_SECONDS", 1000)


@pytest.fixture
def edge_batches(monkeypatch):
    """The batches that went to the host's files."""
    added, add = [], Intake.add
    monkeypatch.setattr(Intake, "add", lambda *given: (added.append(given[1]), add(*given))[1])
    return added


def outcome(given, cluster, **options):
    with warnings.catch_warnings(record=True, action="always") as said:
        try:
            graph = gimv.read(given, cluster=cluster, **options)
        except gimv.InputError as error:
            return str(error)
    stored = graph._stored
    arrays = {name: stored.open(name, np.uint8).tobytes() for name in stored.manifest.arrays}
    return stored.manifest, arrays, graph._reading, [str(each.message) for each in said]


def is_only_on_the_gpu(graph):
    return "in-columns" not in graph._stored.private.on_host


def lines(count, template, scale=1):
    rng = np.random.default_rng(count)
    rows = zip(*rng.integers(0, 40, (2, count)) * scale, rng.integers(-50, 900, count), strict=True)
    return [template.format(u, v, w, w / 7) for u, v, w in rows]


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize(
    ("top", "template", "scale", "options"),
    [
        ("", "{0} {1}\n", 1, {}),
        ("# Nodes: 40\n# from\tto\n", "{0}\t{1}\r\n", 1000, {}),
        ("src,dst,weight\n", "{0},{1},{2}\n", -3, {"duplicates": "sum"}),
        ("w;a;b\n", "{3:.9f};{0};{1}\n", 10**16, {"src": "a", "dst": "b", "weight": "w"}),
        ("", "{0} {1}\t{3:.2f} 1700000000\n", 2**27, {"dst": 1, "src": 2, "duplicates": "sum"}),
    ],
)
def test_plain_text_is_parsed_there(
    cpu, gpu, tmp_path, edge_batches, top, template, scale, options, undirected
):
    (path := tmp_path / "a.txt").write_text(top + "".join(lines(700, template, scale)).rstrip())
    found = outcome(path, gpu, undirected=undirected, **options)
    assert not edge_batches
    assert found[0].arcs > 400
    assert found == outcome(path, cpu, undirected=undirected, **options)


@settings(max_examples=120)
@given(
    place=st.integers(210, 400),
    weighted=st.booleans(),
    odd=st.sampled_from(
        [
            *("", "# a comment", "7", "1 2 3 4", "1  2 3", " 1 2 3", "1 2 3 ", "007 2 3", "-0 2 3"),
            *("a 2 3", "1.0 2 3", "1 2 1e3", "1 2 .5", "1 2 5.", "1 2 -0.0", "1 2 nan", "1,2,3"),
            *("1 2 0.1234567890123456789", "9223372036854775807 2 3", "1 2 9007199254740993"),
            *("99999999999999999999 2 3", "1 2 3\r4 5 6", "1 \0 3", "é 2 3", "- 2 3", "+1 2 3"),
        ]
    )
    | st.text("0123456789-. \t\r", max_size=9),
)
def test_messy_text_gives_the_same_graph_or_error(cpu, gpu, tmp_path, place, weighted, odd):
    rows = lines(400, "{0} {1} {2}\n")
    rows.insert(place, odd + "\n")
    (path := tmp_path / "a.txt").write_bytes("".join(rows).encode())
    options = {"unweighted": not weighted}
    assert outcome(path, gpu, **options) == outcome(path, cpu, **options)


@pytest.mark.parametrize("duplicates", [None, "max", "sum"])
@pytest.mark.parametrize(
    ("ids", "weights"),
    [("int32", None), ("uint8", "int8"), ("uint32", "float32"), ("int64", "float64"), ("U9", None)],
)
def test_tables(cpu, gpu, ids, weights, duplicates):
    rng = np.random.default_rng(0)
    ends = rng.integers(0, 200, (2, 30_000)) * (1 if ids in ("int32", "U9") else 2**40 + 77_777_777)
    table = {"src": ends[0].astype(ids), "dst": ends[1].astype(ids)}
    table |= {"weight": rng.integers(-9, 9, 30_000).astype(weights)} if weights else {}
    for options in ({}, {"undirected": True, "vertices": [-1, 5]}):
        options |= {"duplicates": duplicates}
        assert outcome(pa.table(table), gpu, **options) == outcome(pa.table(table), cpu, **options)


@pytest.mark.parametrize("name", ["rmat:12", "grid:40", "uniform:3:1"])
def test_generated_graphs_in_several_passes(cpu, gpu, name, monkeypatch):
    from gimv.tasks.building import on_gpu

    monkeypatch.setattr(on_gpu, "pass_arcs", lambda *_: 2000)
    assert outcome(name, gpu) == outcome(name, cpu)


@pytest.mark.parametrize("short", ["reading", "sorting"])
def test_the_cpu_takes_over_when_the_gpu_runs_short(cpu, gpu, monkeypatch, short):
    from gimv.tasks.building import on_gpu
    from gimv.tasks.devices.gpu import edge_store

    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(edge_store, "SLAB_EDGES", 5000)
    monkeypatch.setattr(on_gpu, *(("_sort", fail) if short == "sorting" else ("STORE_SHARE", 2e-6)))
    matrix = random_matrix(3000, 60_000, weighted=True)
    assert outcome(matrix, gpu) == outcome(matrix, cpu)


@pytest.mark.parametrize("step", ["open_store", "scan", "take_shards", "describe", "build"])
@pytest.mark.parametrize("error", [DeviceFullError, DeviceFailedError])
@pytest.mark.parametrize("once", [False, True], ids=["table", "stream"])
def test_a_table_is_built_whichever_step_the_gpu_fails_in(cpu, gpu, monkeypatch, step, error, once):
    run, table = GpuLoader._run, pa.table({"src": np.arange(9000), "dst": np.arange(9000) // 3})

    def failing(loader, name, *arguments):
        if name == step:
            raise error("local://gpu", "is out of order")
        return run(loader, name, *arguments)

    monkeypatch.setattr(GpuLoader, "_run", failing)
    monkeypatch.setattr(gpu._session, "dismiss", lambda _: None)
    assert outcome(table.to_reader() if once else table, gpu) == outcome(table, cpu)


def test_a_small_host_budget_is_refused_before_the_gpu_sorts(monkeypatch):
    from gimv.tasks.building import on_gpu

    monkeypatch.delattr(on_gpu, "build")
    with gimv.Cluster(devices="gpu", host_memory="1MB"), pytest.raises(gimv.InputError):
        gimv.pagerank(pa.table({"src": np.arange(10**6), "dst": np.arange(10**6)}))


@pytest.mark.parametrize("weighted", [False, True])
def test_answers_need_no_host_copy_nor_the_callers_arrays(cpu, gpu, weighted):
    matrix = random_matrix(60_000, 900_000, weighted=weighted)
    graph = gimv.read(given := sparse.coo_array(matrix, copy=True))
    given.row[:] = 0
    assert distance(gimv.pagerank(graph, iterations=6), scipy_pagerank(matrix, 6)) < 2e-6
    np.testing.assert_array_equal(column(gimv.components(graph)), scipy_labels(matrix))
    start = int(matrix.sum(axis=1).argmax())
    check_search(matrix, [start], gimv.bfs(graph, source=start), weighted=False)
    assert is_only_on_the_gpu(graph)
    private = dict(graph._stored.private.on_host)
    assert graph._fingerprint == gimv.read(matrix, cluster=cpu)._fingerprint
    assert private["rank"].any(), "taking a fingerprint drops pages, but only those of files"
    check_search(matrix, [start], gimv.sssp(graph, source=start), weighted=weighted)


@pytest.mark.parametrize("how", ["release", "close", "client", "budget", "time"])
def test_the_graph_outlasts_its_place_on_the_gpu(gpu, monkeypatch, how):
    monkeypatch.setattr(private_graph, "COPY_DELAY_SECONDS", 0.5 if how == "time" else 1000)
    matrix = random_matrix(60_000, 2_000_000)
    gc.collect()  # or other tests' graphs would count against the budget
    with gimv.Cluster(devices="gpu") as cluster:
        graph = gimv.read(matrix)
        assert is_only_on_the_gpu(graph)
        if how == "budget":
            with gimv.Cluster(devices="gpu", gpu_memory="4MB"):
                assert gimv.pagerank(graph, iterations=1).report.recoveries == 0
        elif how == "client":
            assert cluster.client.nthreads()
            assert distance(gimv.pagerank(graph, iterations=3), scipy_pagerank(matrix, 3)) < 2e-6
        elif how != "time":
            graph.release() if how == "release" else cluster.close()
        until(lambda: not is_only_on_the_gpu(graph))
        assert (graph._stored.private.device_bytes > 0) == (how == "time")
    assert distance(gimv.pagerank(graph, iterations=3), scipy_pagerank(matrix, 3)) < 2e-6


def test_a_graph_that_is_dropped_leaves_nothing(gpu):
    gc.collect()
    graph = gimv.read("rmat:18")
    result, folder, device = (
        gimv.pagerank(graph),
        graph._stored.folder.path,
        graph._stored.private.device,
    )
    assert device.held_bytes() > 20e6
    del graph
    until(lambda: not folder.exists() and device.held_bytes() < 5e6)
    assert result._degrees.by_rank().sum() > 7e6


@pytest.mark.parametrize("given", ["rmat:17", "directed", "weighted"])
def test_a_budget_bounds_building_and_it_reads_the_edges_twice(cpu, given, monkeypatch):
    from gimv.tasks.building import order

    if given != "rmat:17":
        given = random_matrix(150_000, 2_000_000, weighted=given == "weighted")
    monkeypatch.setattr(source, "BATCH_EDGES", 1 << 20)
    expected, passes, load = outcome(given, cpu), [], order.load_chunks

    def spy(context, edges, *more):
        first, *others = load(context, edges, *more)
        return [lambda: (passes.append(context.device.kind), first())[1], *others]

    monkeypatch.setattr(order, "load_chunks", spy)
    monkeypatch.setattr("gimv.tasks.building.sort.load_chunks", spy)
    gc.collect()  # the budget covers all that this process has on the GPU
    with gimv.Cluster(devices="gpu", gpu_memory="22MB") as small:
        assert outcome(given, small) == expected
    assert passes == ["gpu"] * (2 + expected[0].directed)
