"""A graph stored as a folder. stored/shards-v1 was written by the release that made version 1."""

import json
import shutil
import zlib

import numpy as np
import pandas as pd
import pytest
from support import ROOT, edges_of, until

import gimv
from gimv._files import output, shards_layout
from gimv._files.folders import Folder

KEPT = ROOT / "tests" / "stored"
SOURCES = ["v1-text.gimv", "v1-integer.gimv", "v1-range.gimv", "v2-bipartite.gimv"]


@pytest.fixture
def folder(cpu, tmp_path):
    return shutil.copytree(KEPT / "shards-v1", tmp_path / "graph")


def manifest_of(folder):
    return json.loads((folder / "gimv-manifest").read_bytes().partition(b"\n")[2])


def seal(folder, contents, version=1):
    """By docs/stored.md alone."""
    text = json.dumps(contents).encode()
    (folder / "gimv-manifest").write_bytes(
        b"gimv-shards %d %08x\n" % (version, zlib.crc32(text)) + text
    )


def rewrite(folder, array, dtype, change):
    """As a writer with a fault would, so the checksum is right."""
    [path], contents = folder.glob(f"{array}-0-*"), manifest_of(folder)
    change(values := np.fromfile(path, dtype))
    values.tofile(path)
    contents["arrays"][array][0]["crc32"] = zlib.crc32(values)
    seal(folder, contents)


def as_file(graph, path):
    graph.save(path)
    return path.read_bytes()


def test_version_1_opens_whole(folder):
    graph, expected = gimv.read(folder), gimv.read(KEPT / "v1-text.gimv")
    assert edges_of(graph) == edges_of(expected)
    assert gimv.info(graph, verify=True) == gimv.info(expected)
    assert gimv.components(graph).to_pandas()["component"].tolist() == ["007"] * 4 + ["zed"]
    assert not gimv.read(folder, unweighted=True).weighted


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_nothing_is_lost_and_an_older_graph_is_replaced(cpu, name, scheme, tmp_path, monkeypatch):
    monkeypatch.setattr(shards_layout, "PIECE_BYTES", 12)
    gimv.convert("grid:3", path := f"{scheme}{tmp_path}/graph/")
    before = set(Folder.of(path).names())
    gimv.read(KEPT / name).save(path)
    assert before & set(Folder.of(path).names()) == {"gimv-manifest"}
    assert as_file(gimv.read(path), tmp_path / name) == (KEPT / name).read_bytes()


def test_a_graph_without_edges_is_stored(cpu, tmp_path):
    gimv.convert("grid:1", tmp_path)
    assert gimv.degrees(tmp_path).to_pandas()["degree"].tolist() == [0]


def test_the_report_counts_the_first_use_as_loading(folder):
    graph = gimv.read(folder)
    opening = graph._load_seconds
    assert gimv.components(graph).report.seconds.load == graph._load_seconds != opening


def test_info_reads_only_the_manifest(folder):
    for piece in folder.glob("*.bin"):
        piece.unlink()
    assert gimv.info(folder)["vertices"] == 5
    with pytest.raises(gimv.InputError, match=r"cannot read .*graph/rank-0-20-\w+\.bin: No such"):
        gimv.info(folder, verify=True)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: data[:-1] + b"\x55", lambda data: b""]
)
def test_damage_to_any_file_names_it(folder, damage):
    for path in sorted(folder.iterdir()):
        path.write_bytes(damage(data := path.read_bytes()))
        with pytest.raises(gimv.InputError, match=f"graph/{path.name}: the file is damaged"):
            gimv.degrees(folder)
        path.write_bytes(data)


@pytest.mark.parametrize(
    ("array", "dtype", "problem"),
    [
        ("in-columns", "u4", "rows"),
        ("out-offsets", "i8", "rows"),
        ("rank", "u4", "numberings"),
        ("ids", "i8", "ids"),
    ],
)
def test_indices_are_checked_whatever_the_checksums_say(folder, array, dtype, problem):
    rewrite(folder, array, dtype, lambda values: values.put(0, 99))
    with pytest.raises(gimv.InputError, match=f"the stored graph is damaged .*{problem}"):
        gimv.degrees(folder)


@pytest.mark.parametrize(
    "change",
    [{"token": "../../etc"}, {"arcs": 7}, {"arrays": {}}, {"arrays": 3}, {"reading": None}],
)
def test_a_manifest_that_makes_no_sense_is_refused(folder, change):
    seal(folder, manifest_of(folder) | change)
    with pytest.raises(gimv.InputError, match="gimv-manifest: the file is damaged"):
        gimv.read(folder)


def test_a_name_that_takes_in_a_stored_graph_says_where_it_is(folder):
    for name in folder / "gimv-manifest", folder / "*", folder.parent:
        with pytest.raises(gimv.InputError, match=f"stored graph {folder}/: read that folder"):
            gimv.read(name)


def test_a_later_version_and_an_unfinished_folder_say_what_they_are(folder):
    seal(folder, {}, version=2)
    with pytest.raises(gimv.InputError, match=r"shards of version 2.*upgrade gimv"):
        gimv.read(folder)
    (folder / "gimv-manifest").unlink()
    with pytest.raises(gimv.InputError, match="no gimv-manifest: it was not written"):
        gimv.read(folder)


def test_a_failed_save_leaves_the_graph_that_was_there(folder, monkeypatch):
    def refusing(path, replacing=output.replacing):
        if "manifest" in path:
            raise OSError(28, "No space left on device")
        return replacing(path)

    before = sorted(folder.iterdir())
    monkeypatch.setattr(output, "replacing", refusing)
    with pytest.raises(gimv.RunError, match="No space left"):
        gimv.convert("grid:3", folder)
    assert sorted(folder.iterdir()) == before
    assert gimv.info(folder, verify=True)["vertices"] == 5


def test_a_folder_of_other_files_is_refused(cpu, tmp_path):
    (tmp_path / "edges.csv").write_text("1,2\n")
    with pytest.raises(gimv.InputError, match=r"it holds edges\.csv"):
        gimv.convert("grid:3", tmp_path)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    random, path = np.random.default_rng(3), tmp_path_factory.mktemp("input") / "edges.parquet"
    src, dst = (900 * random.random((2, 5000)) ** 2).astype(int).astype(str)
    edges = pd.DataFrame({"src": src, "dst": dst, "weight": random.integers(1, 9, 5000)})
    edges.drop_duplicates(["src", "dst"]).to_parquet(path, row_group_size=500, index=False)
    return path


@pytest.mark.extended
@pytest.mark.parametrize("count", [1, 2, 3])
def test_three_hosts_write_what_any_number_read(cpu, hosts, sharded, table, count, tmp_path):
    whole = gimv.read(table, cluster=cpu)
    gimv.read(table, cluster=sharded).save(path := f"{tmp_path}/graph/")
    assert len(manifest_of(tmp_path / "graph")["arrays"]["in-columns"]) == 3
    with gimv.Cluster(hosts, shards=count, dashboard=False):
        graph = gimv.read(path)
        distances = gimv.sssp(graph, source="3").to_pandas()["distance"]
        assert len(getattr(graph._graph_source, "shards", "1")) == count
        assert as_file(graph, tmp_path / "a.gimv") == as_file(whole, tmp_path / "b.gimv")
    assert distances.equals(gimv.sssp(whole, source="3", cluster=cpu).to_pandas()["distance"])
    assert distances.equals(gimv.sssp(graph, source="3", cluster=cpu).to_pandas()["distance"])


@pytest.mark.extended
@pytest.mark.filterwarnings("ignore:some repeated edges")
@pytest.mark.parametrize(
    "options",
    [
        {"unweighted": True, "drop_self_loops": True},
        {"directed": False, "id_type": "text"},
        {"vertices": [5000]},
    ],
)
def test_options_make_another_graph_of_stored_shards(cpu, hosts, table, options, tmp_path):
    gimv.read(table, cluster=cpu).save(path := f"{tmp_path}/graph/")
    expected = gimv.read(path, **options, cluster=cpu).to_pandas()
    with gimv.Cluster(hosts, shards=3, dashboard=False):
        graph, unused = gimv.read(path, **options), gimv.read(path, **options)
        assert graph._is_sharded == ("vertices" not in options)
        assert graph.to_pandas().equals(expected)
    assert unused.to_pandas().equals(expected)


@pytest.mark.extended
def test_the_client_serves_a_folder_that_only_it_sees(cpu, sharded, table, tmp_path):
    gimv.read(table, cluster=sharded).save(path := f"memory://{tmp_path}/")
    with pytest.warns(UserWarning, match="some hosts cannot see"):
        found = gimv.components(path, strong=True, cluster=sharded)
    assert found.to_arrow() == gimv.components(table, strong=True, cluster=cpu).to_arrow()


@pytest.mark.extended
def test_a_host_checks_what_it_reads(sharded, table, tmp_path):
    gimv.read(table, cluster=sharded).save(tmp_path)
    path = max(tmp_path.glob("out-weights-*"))
    path.write_bytes((data := path.read_bytes())[::-1])
    with pytest.raises(gimv.InputError, match=f"{path.name}: the file is damaged"):
        gimv.components(tmp_path, cluster=sharded)
    path.write_bytes(data)
    rewrite(tmp_path, "in-columns", "u4", lambda values: values.put(-1, 10**6))
    with pytest.raises(gimv.InputError, match="its rows are out of order or out of range"):
        gimv.components(tmp_path, cluster=sharded)


@pytest.mark.extended
@pytest.mark.filterwarnings("ignore:the worker")
def test_a_lost_host_costs_reading_only_its_rows(cpu, client, hire, table, tmp_path):
    processes, folder = hire(a="a", b="b", c="c"), tmp_path / "graph"
    with gimv.Cluster(client, shards=2, dashboard=False):
        gimv.convert(table, f"{folder}/")
        gimv.components(graph := gimv.read(folder))
        for piece in folder.glob("*.bin"):
            if piece.name.split("-0-")[0] != piece.name:  # all but the second host's rows
                piece.unlink()
        lost = graph._graph_source.shards[1].address
        processes[client.scheduler_info()["workers"][lost]["name"]].kill()
        until(lambda: len(client.nthreads()) == 2)
        found = gimv.components(graph, strong=True).to_arrow()
    assert found == gimv.components(table, strong=True, cluster=cpu).to_arrow()
