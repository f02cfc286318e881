"""Text ids and typed tables, against Python's `sorted` and `dict`."""

import csv
import io
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import gimv
from gimv._readers.common.source import Request
from gimv._readers.delimited.fields import Splitter
from gimv._readers.tables import frames, table_layout
from gimv.tasks.building import context, renumber
from gimv.tasks.building.batches import Batch, Intake
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.devices.cpu import text_sort, text_table
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.graph import id_table
from gimv.tasks.system.scratch import Scratch, new_name

STEMS = ["", "a", "\0", "é", "😀", "1234567", "12345678", "https://example.com/a/b?id=", "x" * 300]


def renumbered(parts, memory=None):
    """The ids and the edges between them. Each part is some batches, for an intake of its own."""
    with (
        closing(Scratch.create(new_name(), 0)) as folder,
        context.BuildContext(CpuDevice(), memory) as mine,
    ):
        edge_batches = []
        for batches in parts:
            intake = Intake(mine, folder)
            mine.pool.each(intake.add, batches)
            edge_batches += intake.edge_batches
        listed = renumber.renumber(mine, folder.name, edge_batches, Recipe(True))
        renumber.discard(mine, folder.name, edge_batches)
        assert not [path for path in folder.path.iterdir() if len(path.name) >= 32]
        ids = id_table.assemble(listed.id_kind, folder.open).to_pylist()
        ends = ([ids[rank] for rank in folder.open(side, np.uint32)] for side in ("src", "dst"))
        return ids, sorted(zip(*ends, strict=True))


@pytest.mark.parametrize("seed", range(24))
def test_awkward_ids_in_many_shards(seed, monkeypatch):
    monkeypatch.setattr(context, "LEAST_MEMORY", 1)
    monkeypatch.setattr(text_table, "CALL_TEXTS", 300)
    monkeypatch.setattr(text_sort, "LEAST_BUCKET", 20)
    rng = random.Random(seed)
    stems, letters = rng.sample(STEMS, rng.randint(1, 4)), rng.choice(["\0a", "01", "\0\x7fé1z"])
    names = [
        rng.choice(stems) + "".join(rng.choices(letters, k=rng.randint(0, 18)))
        for _ in range(rng.choice([1, 3, 40, 2000]))
    ]

    def column(size):
        if rng.random() < 0.15:
            return np.array(rng.choices([-1, 0, 1, 10, 11, 1234567, 2**40], k=size), np.int64)
        kind = rng.choice([pa.string(), pa.large_string()])
        return pa.array(rng.choices(names, k=size + 2), kind)[1:-1]

    def spelled(ids):
        return [str(each) for each in ids.tolist()]

    def batch():
        size = rng.choice([0, 1, 7, 700])
        return Batch(column(size), column(size) if rng.random() < 0.8 else None)

    parts = [[batch() for _ in range(rng.randint(1, 8))] for _ in range(rng.randint(1, 3))]
    parts.append([Batch(pa.array(names[:1]))])
    batches = [each for part in parts for each in part]
    edges = [
        edge
        for src, dst, _ in batches
        if dst is not None
        for edge in zip(spelled(src), spelled(dst), strict=True)
    ]
    ids = {each for src, _, _ in batches for each in spelled(src)} | {dst for _, dst in edges}
    found = renumbered(parts, rng.choice([None, 20_000]))
    assert found == (sorted(ids, key=str.encode), sorted(edges))


def test_threads_that_race_for_the_same_ids_agree():
    """Among this many ids of one length, about twenty pairs have the same 32 bits of hash."""
    count, table = 400_000, text_table.TextTable()
    names = pa.array(np.arange(count) + 10**11).cast(pa.large_string())
    codes = np.empty((8, count), np.uint32)
    with ThreadPoolExecutor(len(codes)) as threads:
        list(threads.map(lambda row: table.encode(names, row), codes))
    assert len(table) == count
    assert (codes == codes[0]).all()
    assert table.take_new()[1].take(codes[0]).equals(names)


def test_sparse_integers():
    rng = np.random.default_rng(0)
    known = np.r_[rng.integers(-(2**63), 2**63, 2000), np.arange(2000) << 32, -(2**63), 2**63 - 1]
    columns = [*rng.choice(known, (6, 2, 3000)), rng.integers(0, 99, (2, 50), np.uint8)]
    edges = sorted(edge for each in columns for edge in zip(*each.tolist(), strict=True))
    ids = sorted({end for edge in edges for end in edge})
    assert renumbered([[Batch(*each) for each in columns]]) == (ids, edges)


def batches_of(source):
    with context.BuildContext(CpuDevice(), None) as mine:
        intake, batches = Intake(mine, None), []
        intake.add = batches.append
        source.parts[0](intake)
    return batches


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integer_columns_reach_the_intake_as_views(dtype):
    ends = np.arange(4 * frames.LEAST_CHUNK).astype(dtype)
    halves = pa.chunked_array(np.split(ends, 2))
    table = pa.table({"src": halves, "dst": halves})[1:]
    masked = pd.arrays.IntegerArray(ends, np.zeros(len(ends), bool))
    given = [pd.DataFrame({"src": each, "dst": each}, copy=False)[1:] for each in (ends, masked)]
    given.append(table.to_pandas(types_mapper=pd.ArrowDtype))
    sources = [frames.read_pandas(frame, Request()) for frame in given]
    for source in [frames.read_arrow(table, Request()), *sources]:
        columns = sorted((each.src for each in batches_of(source)), key=len)
        assert all(each.dtype == dtype and np.shares_memory(each, ends) for each in columns)
        assert np.array_equal(np.concatenate(columns), ends[1:])


def test_an_id_beyond_int64_makes_the_ids_text():
    table = pa.table({"src": np.array([2**63, 9], np.uint64), "dst": np.array([10, 9], np.int8)})
    ids, _ = renumbered([batches_of(frames.read_arrow(table, Request()))])
    assert ids == ["10", "9", str(2**63)]


@pytest.mark.parametrize("group_rows", [7, 100, 1000])
def test_parquet_row_groups_in_parallel(tmp_path, monkeypatch, cpu, group_rows):
    monkeypatch.setattr(table_layout, "TEXT_BATCH_EDGES", 30)
    src, dst = [f"s{row}" for row in range(600)], [f"d{row}" for row in range(600)]
    path = tmp_path / "a.parquet"
    parquet.write_table(pa.table({"src": src, "dst": dst}), path, row_group_size=group_rows)
    labels = gimv.components(path).to_pandas()
    expected = dict(zip(src + dst, dst + dst, strict=True))
    assert dict(zip(labels["vertex"], labels["component"], strict=True)) == expected

    dst[95], src[100], src[400] = "", None, None
    parquet.write_table(pa.table({"src": src, "dst": dst}), path, row_group_size=100)
    with pytest.raises(gimv.InputError, match="row 95, column 'dst': the destination is missing"):
        gimv.read(path)


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_quotes_and_comment_marks_inside_ids(delimiter):
    rng = random.Random(0)
    for _ in range(100):
        rows = [
            ["n" + "".join(rng.choices('ab#%,\t "', k=rng.randint(0, 2))) for _ in "12"]
            for _ in range(3)
        ]
        quoting, file = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), io.StringIO()
        csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
        comment = rng.choice(["", "", f"# a{delimiter}b\n"])
        split = Splitter(delimiter, True, 2, [0, 1], False)((comment + file.getvalue()).encode())
        assert [each.to_pylist() for each in split.columns] == [
            [name.strip(" \t") for name in column] for column in zip(*rows, strict=True)
        ]


READ = """
import re, sys, gimv
from pathlib import Path
from pyarrow import parquet

def resident(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

gimv.read("small.parquet")
gimv.read(parquet.ParquetFile("small.parquet").read())
print("pandas" in sys.modules)
with gimv.Cluster(devices="cpu", host_memory=int(sys.argv[1]), dashboard=False):
    gimv.read("small.parquet")
    Path("/proc/self/clear_refs").write_text("5")
    idle = resident("VmRSS")
    print(gimv.read("a.parquet").vertices, resident("VmHWM") - idle)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.extended
def test_parquet_needs_no_pandas_and_memory_follows_the_budget(tmp_path):
    budget, vertices = 80_000_000, 200_000
    names = pa.array([f"someone.{each}@example.com" for each in range(vertices)])
    src, dst = np.random.default_rng(0).integers(0, vertices, (2, 3_000_000))
    table = pa.table({"src": names.take(src), "dst": names.take(dst)})
    assert table.nbytes > 2 * budget
    parquet.write_table(table, tmp_path / "a.parquet")
    small = table[:9].append_column("weight", [np.ones(9)])
    parquet.write_table(small, tmp_path / "small.parquet")
    command = [sys.executable, "-c", READ, str(budget)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    has_pandas, found, peak = done.stdout.split()
    assert (has_pandas, int(found)) == ("False", len(np.union1d(src, dst)))
    assert int(peak) < budget
