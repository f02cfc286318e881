"""Reading part of a table: filters, missing ends, self-loops and the type of the ids."""

import datetime as dt
from decimal import Decimal

import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click import BadParameter
from pyarrow import parquet
from scipy import sparse
from support import edges_of, table

import gimv
from gimv._cli.filter_option import parse_condition

DAY = dt.datetime(2026, 1, 15)
FORMS = ["parquet", "csv", "pandas", "arrow", "polars", "dask"]


@pytest.fixture(scope="module")
def payments():
    rng, rows = np.random.default_rng(0), 400
    return pd.DataFrame(
        {
            "src": np.arange(rows),
            "dst": rng.integers(0, 50, rows),
            "time": pd.date_range("2026-01-01", periods=rows, freq="2h"),
            "amount": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(0, 300, rows) / 2),
            "kind": pd.Categorical(rng.choice(["card", "cash", "wire"], rows)),
            "refund": rng.random(rows) < 0.5,
        }
    )


def in_form(form, frame, folder):
    path = folder / f"rows.{form}"
    if form == "parquet":
        frame.to_parquet(path, row_group_size=30)
    elif form == "csv":
        frame.to_csv(path, index=False)
    makers = {
        "pandas": lambda: frame,
        "arrow": lambda: pa.table(frame),
        "polars": lambda: pl.from_pandas(frame),
        "dask": lambda: dd.from_pandas(frame, npartitions=3),
    }
    return makers.get(form, lambda: path)()


def pairs(frame):
    return sorted(zip(frame["src"], frame["dst"], strict=True))


@pytest.mark.parametrize("form", FORMS)
def test_filters_keep_what_pandas_keeps(payments, tmp_path, form):
    payments.to_parquet(oracle := tmp_path / "oracle.parquet")
    source = in_form(form, payments, tmp_path)
    for filters in [
        [("time", ">=", DAY), ("time", "<", pd.Timestamp("2026-01-20"))],
        [("amount", ">", 99.5), ("kind", "!=", "cash")],
        [("amount", "!=", 100)],
        [("kind", "not in", {"cash", "wire"}), ("refund", "=", True)],
        [[("dst", "in", [1, 2, np.int64(3)])], [("src", "<=", 9), ("amount", "<", 90)]],
    ]:
        expected = pairs(pd.read_parquet(oracle, filters=filters))
        assert edges_of(gimv.read(source, filters=filters)) == expected, filters


@pytest.mark.parametrize("form", FORMS)
def test_conditions_as_they_are_typed(payments, tmp_path, form):
    source = in_form(form, payments, tmp_path)
    for text, query in {
        "time >= 2026-01-15": "time >= '2026-01-15'",
        "TIME<2026-01-15 06:00": "time < '2026-01-15 06:00'",
        "time == 2026-01-15": "src == 168",
        "amount > 99": "amount > 99",
        "amount in (100, 0.5, 70,71,72)": "amount in (100, 0.5, 70, 71, 72)",
        "kind not in cash,'wire'": "kind == 'card'",
        "refund = true": "refund",
    }.items():
        graph = gimv.read(source, filters=[parse_condition(text)])
        assert edges_of(graph) == pairs(payments.query(query)), text


@pytest.mark.parametrize("text", ["day", "day >", "a => 5", "a > 1 and b < 2", "a <> 1", "> 5"])
def test_a_mistyped_condition(text):
    with pytest.raises(BadParameter, match="is not one condition"):
        parse_condition(text)


@pytest.mark.parametrize(
    ("values", "value"),
    [
        (pa.array([dt.date(2026, 1, 14), dt.date(2026, 1, 15)]), "2026-01-15"),
        (pa.array([dt.date(2026, 1, 14), dt.date(2026, 1, 15)]), DAY - dt.timedelta(hours=1)),
        (pd.to_datetime(["2026-01-14 23:30", "2026-01-15 00:30"]).tz_localize("Japan"), DAY.date()),
        (["2026-01-14T23:00:00Z", "2026-01-15T01:00:00Z"], np.datetime64("2026-01-15")),
        ([Decimal("0.10"), Decimal("0.30")], 0.3),
        (np.array([2**63 - 2, 2**63 - 1], np.uint64), 2**63 - 1),
        (["9", "10"], 10),
    ],
)
def test_a_value_is_taken_in_its_columns_type(tmp_path, values, value):
    parquet.write_table(pa.table({"src": [1, 2], "dst": [2, 3], "x": values}), tmp_path / "t", 1)
    assert edges_of(gimv.read(tmp_path / "t", filters=[("x", ">=", value)])) == [(2, 3)]


def test_row_groups_outside_the_filter_are_not_read(payments, tmp_path):
    path = in_form("parquet", payments, tmp_path)
    column, data = parquet.read_metadata(path).row_group(0).column(0), bytearray(path.read_bytes())
    data[4 : 4 + column.total_compressed_size] = bytes(column.total_compressed_size)
    path.write_bytes(data)
    with pytest.raises(gimv.InputError, match="damaged"):
        gimv.read(path)
    graph = gimv.read(path, filters=[("time", ">=", "2026-01-15")])
    assert edges_of(graph) == pairs(payments[payments["time"] >= DAY])
    assert "left out 168 rows by the filters" in gimv.info(graph)["notes"]


def test_a_filter_on_the_folders_of_a_data_set(payments, tmp_path):
    frame = payments.assign(day=payments["time"].dt.day // 3)
    frame.to_parquet(tmp_path, partition_cols=["day"])
    filters = [[("day", ">=", 9)], [("day", "==", 2), ("amount", ">", 50)]]
    assert edges_of(gimv.read(tmp_path, filters=filters)) == pairs(
        pd.read_parquet(tmp_path, filters=filters)
    )


def test_filters_on_workers(payments, tmp_path, distributed_cpu):
    options = {
        "filters": [("amount", ">", 99)],
        "drop_self_loops": True,
        "cluster": distributed_cpu,
    }
    graph = gimv.read(in_form("dask", payments, tmp_path), **options)
    assert edges_of(graph) == pairs(payments.query("amount > 99 and src != dst"))


@pytest.mark.parametrize("form", ["parquet", "csv", "pandas"])
@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([("when", ">", 1)], "has no column 'when'"),
        ([("amount", ">", 1000)], "no edge is left: gimv left out 400 rows by the filters"),
        ([("amount", "~", 1)], "the operator '~'"),
        ([("amount", "in", 1)], "needs a list of values"),
        ([("amount", ">", DAY)], "cannot compare the column 'amount'|line 2: .* needs a time"),
        ([("kind", ">", 5)], "(row 0|line 2): .*'kind' needs a number"),
        ("amount > 1", r"must be a list of \(column, operator, value\)"),
    ],
)
def test_bad_filters(payments, tmp_path, form, filters, message):
    with pytest.raises(gimv.InputError, match=message):
        gimv.read(in_form(form, payments, tmp_path), filters=filters)


def test_dates_that_do_not_sort_as_text_are_refused(read):
    with pytest.raises(gimv.InputError, match=r"line 3: .* needs a time .*, not '1/20/2026'"):
        read("from,to,day\n1,2,2026-01-01\n2,3,1/20/2026\n", filters=[("day", ">", "2026-01-15")])


def test_an_error_counts_the_rows_that_were_left_out(tmp_path):
    frame = pd.DataFrame({"src": range(100), "dst": [*range(99), None]})
    for form, place in [("parquet", "row 99"), ("csv", "line 101"), ("pandas", "row 99")]:
        with pytest.raises(gimv.InputError, match=f"{place}.*is missing.*drop.missing"):
            gimv.read(in_form(form, frame, tmp_path), filters=[("src", ">", 70)], id_type="integer")


@pytest.mark.parametrize("word", ["NA", "NULL", "NaN", "\\N", ""])
def test_a_missing_end_among_integers(read, word):
    content = f"source,target\n1,{word}\n2,{word}\n3,4\n"
    with pytest.raises(gimv.InputError, match=r"line 2: the destination is missing.*drop.missing"):
        read(content)
    with pytest.warns(UserWarning, match="left out 2 rows with a missing end"):
        graph = read(content, drop_missing=True)
    assert (graph.vertices, edges_of(graph)) == (2, [(3, 4)])
    with pytest.raises(gimv.InputError, match="line 301: the source is missing"):
        read("1,2\n" * 300 + f"{word},5\n")


def test_a_missing_word_among_text_is_an_id(read):
    assert read("from,to\n1,NA\n", id_type="text").edges == 1
    with pytest.warns(
        UserWarning, match="line 2: among text ids, a word such as NA|left out 1 row"
    ):
        assert read("from,to\n1,NA\n2,\n3,US\n", drop_missing=True).edges == 2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ids", [[1, 2, 3], ["a", "b", "c"]])
def test_rows_with_missing_ends_are_dropped(tmp_path, form, ids):
    a, b, c = ids
    frame = pd.DataFrame({"src": [a, None, c], "dst": [b, b, None], "weight": [5, None, 7]})
    options = {"id_type": "integer"} if form == "csv" and a == 1 else {}  # pandas writes 1.0
    with pytest.warns(UserWarning, match="left out 2 rows with a missing end"):
        graph = gimv.read(in_form(form, frame, tmp_path), drop_missing=True, **options)
    assert (graph.vertices, edges_of(graph)) == (2, [(a, b, 5)])


def test_self_loops_are_dropped_and_their_vertices_stay(read, tmp_path):
    edges = [(0, 1), (1, 1), (2, 2)]
    gimv.read(table(*edges)).save(tmp_path / "g.gimv")
    (tmp_path / "g.adjlist").write_text("0 1\n1 1\n2 2\n")
    (tmp_path / "g.txt").write_text("0 1\n1 1\n2 2\n")
    matrix = sparse.coo_array((np.ones(3, bool), np.transpose(edges)))
    for source in [table(*edges), matrix, nx.DiGraph(edges), *tmp_path.glob("g.*")]:
        graph = gimv.read(source, drop_self_loops=True)
        assert (graph.vertices, edges_of(graph)) == (3, [(0, 1)]), source
        assert "left out 2 self-loops" in gimv.info(graph)["notes"]
    assert edges_of(read("from,to,weight\n1,1,5\n1,b,7\n", drop_self_loops=True)) == [("1", "b", 7)]


def test_ids_as_integers(read):
    graph = read("from,to\n99999,1e+05\n100000,100001\n", id_type="integer")
    assert (graph.vertices, edges_of(graph)) == (3, [(99999, 100000), (100000, 100001)])
    assert edges_of(read("007 9007199254740993.0\n", id_type="integer")) == [(7, 2**53 + 1)]
    assert edges_of(gimv.read(table(("2.0", "-3")), id_type="integer")) == [(2, -3)]
    for bad in ["2.5", "x", "1e19", "1e+999999", ".", "1.2.3"]:
        with pytest.raises(gimv.InputError, match=r"line 3: the destination .* no whole number"):
            read(f"from,to\n1,2\n3,{bad}\n", id_type="integer")


def test_ids_as_text(read):
    assert edges_of(read("10 9\n", id_type="text", vertices=[1])) == [("10", "9")]
    assert edges_of(gimv.read(table((10, 9.0)), id_type="text")) == [("10", "9")]
    with pytest.raises(gimv.InputError, match="numbers its vertices"):
        gimv.read("grid:2", id_type="text")
