"""Options, results and reports, as a Python user meets them."""

import doctest
import json
import sys

import numpy as np
import pandas as pd
import pytest
from support import HAS_GPU, column, table

import gimv

pytestmark = pytest.mark.usefixtures("cpu")


@pytest.mark.parametrize("name", ["__init__", "read", "pagerank", "components", "Cluster"])
def test_examples_in_docstrings(name):
    module = gimv if name == "__init__" else sys.modules[getattr(gimv, name).__module__]
    outcome = doctest.testmod(module)
    assert outcome.attempted > outcome.failed == 0


@pytest.mark.parametrize("weight", [-1.0, np.nan, np.inf])
def test_pagerank_refuses_a_bad_weight_and_names_the_edge(weight):
    with pytest.raises(gimv.InputError, match=f"edge b -> c has weight {weight}"):
        gimv.pagerank(table(("a", "b", 1.0), ("b", "c", weight)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 1.5}, "alpha must be"),
        ({"alpha": np.nan}, "alpha must be"),
        ({"cluster": "tcp://127.0.0.1:1"}, "must be a gimv.Cluster"),
        ({"tol": 0}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"iterations": 1.5}, "iterations must be"),
        ({"dtype": "int8"}, "dtype must be"),
        ({"restart_at": 0}, "names the vertex 0,"),
        ({"restart_at": "01"}, "names the vertex 01,"),
        ({"personalization": {1: -1}}, "gives the vertex 1 the weight -1"),
        ({"personalization": {1: 0}}, "some vertex a weight above 0"),
        ({"personalization": [1]}, "must be a mapping"),
        ({"personalization": {1: 1}, "restart_at": 1}, "not both"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(gimv.InputError, match=message):
        gimv.pagerank(table((1, 2)), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"devices": "tpu"},
        {"cpu_share": 2},
        {"scheduler": "127.0.0.1"},
        {"gpu_memory": "lots"},
        {"host_memory": "GB"},
        {"devices": "cpu", "cpu_share": 0.5},
    ],
)
def test_bad_cluster_options(options):
    with pytest.raises(gimv.InputError, match=r"must be|contradicts|is not a"):
        gimv.Cluster(**options)


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
@pytest.mark.parametrize("devices", ["gpu", "hybrid"])
def test_asking_for_a_missing_gpu(devices, distributed_cpu):
    with pytest.raises(gimv.InputError, match="no GPU can be used"):
        gimv.Cluster(devices=devices)
    with (
        gimv.Cluster(distributed_cpu.client, devices=devices),
        pytest.raises(gimv.InputError, match="no GPU worker"),
    ):
        gimv.pagerank("grid:2")


def test_ways_to_personalize_agree(tmp_path):
    graph = gimv.read(table(("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")))
    (tmp_path / "p.csv").write_text("vertex,weight\na,2\nd,2\n")
    expected = column(gimv.pagerank(graph, personalization={"a": 0.5, "d": 0.5}))
    for options in (
        {"restart_at": ["a", "d"]},
        {"personalization": pd.Series({"d": 7, "a": 7, "b": 0})},
        {"personalization": tmp_path / "p.csv"},
    ):
        np.testing.assert_allclose(column(gimv.pagerank(graph, **options)), expected, atol=1e-7)


def test_not_converging_carries_the_last_result():
    with pytest.raises(gimv.ConvergenceError, match="in 3 iterations") as caught:
        gimv.pagerank("grid:5", max_iter=3)
    np.testing.assert_allclose(
        column(caught.value.result), column(gimv.pagerank("grid:5", iterations=3)), rtol=1e-6
    )


def test_precision_follows_the_tolerance():
    assert [gimv.pagerank("grid:5", tol=tol).report.dtype for tol in (1e-6, 1e-9)] == [
        "float32",
        "float64",
    ]


def test_top_orders_ties_by_id():
    graph = gimv.read(table((9, 1), (8, 1), (7, 1), (20, 21)))
    assert gimv.pagerank(graph).top(4)["vertex"].tolist() == [1, 21, 7, 8]
    assert gimv.components(graph).top().to_dict("list") == {"component": [1, 20], "size": [4, 2]}


def test_a_result_outlives_later_runs():
    graph = gimv.read("rmat:8")
    first = gimv.pagerank(graph, iterations=1)
    before = column(first).copy()
    gimv.pagerank(graph)
    graph.release()
    np.testing.assert_array_equal(column(first), before)
    np.testing.assert_allclose(column(gimv.pagerank(graph, iterations=1)), before, rtol=1e-6)


def test_report():
    report = gimv.pagerank("rmat:8", iterations=7).report
    plain = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert set(plain["seconds"]) == {"load", "prepare", "compute", "kernel", "total"}
    assert 0 < report.seconds.kernel < report.seconds["compute"] < report.seconds.total
    assert [(worker["name"], worker["kind"]) for worker in plain["workers"]] == [("cpu", "cpu")]
    assert [(epoch.iterations, epoch.shares) for epoch in report.epochs] == [(7, {"cpu": 1.0})]
    assert report.explain().startswith("7 iterations ran in 1 epoch")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_written_files_read_back(tmp_path, suffix):
    result = gimv.pagerank(table(("007", 'say "a,b"'), ("NA", "x\ty")))
    result.write(path := tmp_path / f"out{suffix}")
    if suffix == ".parquet":
        found = pd.read_parquet(path)
    else:
        types = {"vertex": str, "pagerank": "float32"}
        found = pd.read_csv(
            path, sep="," if suffix == ".csv" else "\t", dtype=types, na_filter=False
        )
    assert found.to_dict("list") == result.to_pandas().to_dict("list")
    assert list(tmp_path.iterdir()) == [path]


def test_ids_that_a_spreadsheet_would_run(tmp_path):
    result = gimv.components(table(("=1+1", "@name"), ("-f(x)", "-5")))
    with pytest.warns(UserWarning, match="raw_ids=True"):
        result.write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == (
        "vertex,component\n-5,-5\n'-f(x),-5\n'=1+1,'=1+1\n@name,'=1+1\n"
    )
    result.write(tmp_path / "out.csv", raw_ids=True)
    assert "'" not in (tmp_path / "out.csv").read_text()


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "out.csv").write_text("old")
    result = gimv.components("grid:2")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(gimv.RunError, match="No space left"):
        result.write(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
