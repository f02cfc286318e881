"""Where a graph can come from: many files, archives, URLs, pipes and other libraries' objects."""

import functools
import gzip
import io
import os
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import networkx as nx
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from support import edges_of

import gimv
from gimv._readers.tables import parquet as parquet_reader

EDGES = [(1, 2, 0.5), (2, 3, 4.0), (3, 1, 2.0)]
TABLE = pa.table({"to": [2, 3, 1], "Weight": [0.5, 4, 2], "from": [1, 2, 3]})
MATRIX = b"%%MatrixMarket matrix coordinate real general\n3 3 3\n1 2 .5\n2 3 4\n3 1 2\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def as_parquet(table, **options):
    sink = io.BytesIO()
    parquet.write_table(table, sink, **options)
    return sink.getvalue()


def test_folders_and_globs(tmp_path):
    header = b"src,dst,weight\n"
    parts = {
        "part-0": header,
        "part-1": header + b"1,2,0.5",
        "part-2": b"",
        "part-3.gz": gzip.compress(header.upper() + b"2,3,4\n"),
        "x=2/part-4": b"3,1,2\n",
        "_SUCCESS": b"x",
        ".part-0.crc": b"\0",
    }
    write(tmp_path, parts)
    assert edges_of(gimv.read(tmp_path)) == edges_of(gimv.read(tmp_path / "*")) == EDGES
    assert edges_of(gimv.read(tmp_path / "part-[13]*")) == EDGES[:2]
    for content, message in [
        (b"dst,src,weight\n1,2,3\n", "part-5, line 1: the header differs from that of .*part-1"),
        (header + b"1,2,3\n4\n", "part-5, line 3: expected 3 fields"),
        (MATRIX, "part-5 is mtx, but"),
    ]:
        write(tmp_path, {"part-5": content})
        with pytest.raises(gimv.InputError, match=message):
            gimv.read(tmp_path / "part-*")
    with pytest.raises(gimv.InputError, match="no file matches"):
        gimv.read(tmp_path / "*.txt")


def test_parts_share_a_layout(tmp_path):
    write(tmp_path, {"0": b"to,from\n", "1": b"a,b\n", "2": b"#c,d\n"})
    assert edges_of(gimv.read(tmp_path)) == [("b", "a"), ("d", "#c")]
    write(tmp_path, {"1": b"1,2\n3,4\n", "2": b""})
    assert edges_of(gimv.read(tmp_path, header=True)) == [(2, 1), (4, 3)]
    write(tmp_path, {"2": b"u,v\n3,4\n"})
    with pytest.raises(gimv.InputError, match="2, line 1: the header differs"):
        gimv.read(tmp_path)


def test_tarballs(read):
    suitesparse = tarball({"net/net_coord.mtx": b"no", "net/net.mtx": MATRIX, "net/z": b"no"})
    assert edges_of(read(suitesparse)) == edges_of(read(tarball({"only": MATRIX}))) == EDGES
    with pytest.raises(gimv.InputError, match=r"net/net\.mtx\), line \d: the file is damaged"):
        read(tarball({"net/net.mtx": MATRIX, "net/z": bytes(100_000)})[:-4])
    with pytest.raises(gimv.InputError, match=r"holds 2 files \(a, b\)"):
        read(tarball({"a": MATRIX, "b": MATRIX}))
    assert edges_of(read(tarball({"n/README": b"no", "n/graph": MATRIX}))) == EDGES
    assert edges_of(read(tarball({"n/ent.n": b"no", "n/out.graph": MATRIX}))) == EDGES
    with pytest.raises(gimv.InputError, match="holds 2 files"):
        read(tarball({"n/out.1": b"1 2\n", "n/out.2": b"2 3\n"}))


def test_parquet(read, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_reader, "PART_ROWS", 1)
    whole = as_parquet(TABLE, row_group_size=1)
    assert edges_of(read(whole)) == edges_of(read(gzip.compress(whole))) == EDGES
    write(
        tmp_path, {"set/0": as_parquet(TABLE[:2]), "set/1": as_parquet(TABLE[2:].select([2, 1, 0]))}
    )
    assert edges_of(gimv.read(tmp_path / "set")) == EDGES
    with pytest.raises(gimv.InputError, match="row 2, column 'b': the destination is missing"):
        read(as_parquet(pa.table({"a": list("xyz"), "b": ["x", "y", None]}), row_group_size=1))
    with pytest.raises(gimv.InputError, match="damaged or cut short"):
        read(whole[:-20])
    write(tmp_path, {"hive/from=1/0": as_parquet(pa.table({"to": [2], "year": [1999]}))})
    with pytest.raises(gimv.InputError, match="only in a folder's name"):
        gimv.read(tmp_path / "hive")


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def copyfile(self, source, target):
        target.write(source.read()[: -4 if "cut" in self.path else None])


def test_urls(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    files = {
        "a.mtx.gz": gzip.compress(MATRIX),
        "a.parquet": as_parquet(TABLE),
        "cut": b"1 2\n3 4\n",
    }
    write(tmp_path, files | {"parts/0": b"1 2 .5\n2 3 4\n", "parts/1": b"3 1 2\n"})
    gimv.read(TABLE).save(tmp_path / "a.gimv")
    handler = functools.partial(Handler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            for name in ("a.mtx.gz?key=1", "a.parquet", "a.gimv", "parts/", "parts/*"):
                assert edges_of(gimv.read(f"{url}/{name}")) == EDGES
            with pytest.raises(
                gimv.InputError, match=r"cannot read http.*/missing: .*(404|No such)"
            ):
                gimv.read(f"{url}/missing")
            with pytest.raises(gimv.InputError, match=r"/cut\b"):
                gimv.read(f"{url}/cut")
        finally:
            server.shutdown()
    assert edges_of(gimv.read(f"file://{tmp_path}/a.parquet")) == EDGES
    with pytest.raises(gimv.InputError, match="cannot read nothing://x"):
        gimv.read("nothing://x")


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize(
    "content", [gzip.compress(MATRIX), as_parquet(TABLE)], ids=["mtx", "parquet"]
)
def test_a_pipe(tmp_path, content):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[content]).start()
    assert edges_of(gimv.read(tmp_path / "pipe")) == EDGES


def test_standard_input_is_read_once():
    with pytest.raises(gimv.InputError, match="cannot both come from standard input"):
        gimv.read("-", vertices="-")


def test_arrow_and_polars():
    polars = pytest.importorskip("polars")
    frame = polars.from_arrow(TABLE)
    for source in (TABLE, TABLE.to_batches()[0], TABLE.to_reader(1), frame, frame.lazy()):
        assert edges_of(gimv.read(source)) == EDGES
    text = polars.DataFrame(
        {"a": ["x", "007"], "b": polars.Series(["7", "x"], dtype=polars.Categorical)}
    )
    assert edges_of(gimv.read(text)) == [("007", "x"), ("x", "7")]
    with pytest.raises(gimv.InputError, match="row 0, column 'weight': the weight is missing"):
        gimv.read(pa.table({"a": [1], "b": [2], "weight": pa.array([None], pa.int8())}))


@pytest.mark.usefixtures("cpu")
def test_dask_tables():
    from dask import dataframe

    frame = dataframe.from_pandas(TABLE.to_pandas(), npartitions=3)
    graph = gimv.read(frame[frame["from"] > 1], vertices=[9])
    assert (graph.vertices, edges_of(graph)) == (4, EDGES[1:])
    holed = dataframe.from_pandas(pd.DataFrame({"a": [1, 2], "b": [3, None]}), npartitions=2)
    with pytest.raises(gimv.InputError, match="row 1, column 'b': the destination is missing"):
        gimv.read(holed)


def test_networkx():
    network = nx.Graph([(1, 2, {"weight": 3, "cost": 5}), (2, 4)])
    network.add_node(0)
    graph = gimv.read(network)
    assert (graph.vertices, graph.edges, graph.directed) == (4, 2, False)
    assert edges_of(graph) == [(1, 2, 3), (2, 1, 3), (2, 4, 1), (4, 2, 1)]
    assert edges_of(gimv.read(network, weight="cost", directed=True))[:2] == [(1, 2, 5), (2, 1, 5)]
    several = nx.MultiDiGraph([((0, 1), "b"), ((0, 1), "b")])
    assert edges_of(gimv.read(several, duplicates="sum")) == [("(0, 1)", "b", 2)]
    assert gimv.read(nx.empty_graph(3)).vertices == 3
    with pytest.raises(gimv.InputError, match="the nodes 1 and '1' have the same text"):
        gimv.read(nx.Graph([(1, "1")]))


def test_what_was_read_and_assumed_is_shown(read):
    graph = read("from;to;weight\ncafé;b;1\ncafé;b;1\nb;b;2\n".encode("cp1252"), vertices=["z"])
    assert repr(graph) == (
        "<gimv.Graph: 3 vertices, 2 edges, directed, weights from column 'weight'; "
        "edgelist, 1 duplicate, 1 self-loop, 1 isolated>"
    )
    facts = gimv.info(graph)
    assert (facts["direction"], facts["ids"]) == ("assumed", "text")
    assert all(
        word in " ".join(facts["notes"]) for word in ("Windows-1252", "semicolons", "header")
    )
