"""URLs, on a web server, a proxy and an S3 mock. All are on loopback, and the keys are dummies."""

import functools
import gzip
import io
import json
import os
import socket
import sys
import threading
import time
import traceback
import uuid
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import fsspec
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from support import beside, edges_of, run_on_workers
from test_checkpoint import JOBS, assert_same, eager, graph_for, interrupt  # noqa: F401

import gimv
from gimv._cli.storage_options import parse_options
from gimv._files import output, urls
from gimv._files.locations import Location, locate

SECRET = "hunter2"
PATH = [(1, 2), (2, 3)]
TREE = {
    "d/a.csv": b"1,2\n",
    "d/_old.csv": b"8,9\n",
    "d/.a.csv": b"8,9\n",
    "d/day=1/part.csv": b"2,3\n",
    "d/day=1/_SUCCESS": b"x",
    "d/day=2/deep/part.csv": b"3,4\n",
    "d/day=2/_temporary/part": b"8,9\n",
    "d/.trash/part.csv": b"8,9\n",
}
GLOBS = "d/", "d/*", "d/*.csv", "d/day*", "d/*/part.csv", "d/**/*.csv", "d/_*"


@pytest.fixture(scope="module", autouse=True)
def nowhere():
    """An address that refuses. A client that has lost its options goes there, and not to AWS."""
    with socket.socket() as held, pytest.MonkeyPatch.context() as patch:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in {
            "EC2_METADATA_DISABLED": "true",
            "ENDPOINT_URL": f"http://{address}",
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
            "MAX_ATTEMPTS": "1",
        }.items():
            patch.setenv(f"AWS_{name}", value)
        yield address


@pytest.fixture(scope="module")
def s3_options(nowhere):
    pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    yield {"key": "dummy", "secret": SECRET, "endpoint_url": endpoint}
    server.stop()


@pytest.fixture
def s3(s3_options):
    """A new bucket, whose name starts as a web address does, and a client that gimv cannot see."""
    system = fsspec.filesystem("s3", **s3_options, use_listings_cache=False)
    system.mkdir(bucket := f"http-logs-{uuid.uuid4().hex}")
    return SimpleNamespace(
        url=f"s3://{bucket}", system=system, given={"storage_options": s3_options}
    )


@pytest.fixture(params=[pytest.param("s3", marks=pytest.mark.extended), "memory", "file"])
def store(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3")
    system = fsspec.filesystem(request.param)
    return SimpleNamespace(url=f"{request.param}://{tmp_path}", system=system, given={})


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, and as a proxy serves that folder for every host."""

    def log_message(self, *_):
        pass

    def translate_path(self, path):
        return super().translate_path("/" + path.split("/", 3)[3] if path[0] != "/" else path)

    def send_head(self):
        self.server.seen.append(self.path)
        if "moved" in self.path:
            self.send_response(302)
            self.send_header("Location", f"/forbidden?signature={SECRET}")
            return self.end_headers()
        if "forbidden" in self.path or ("private" in self.path and not self.headers["X-Key"]):
            return self.send_error(403)
        return self.send_error(404) if "lost/" in self.path else super().send_head()

    def do_CONNECT(self):
        self.server.seen.append(f"CONNECT {self.path}")
        self.send_error(403)

    def copyfile(self, source, target):
        for number, line in enumerate(source):
            time.sleep(0.1 * ("slow" in self.path) + 1.5 * ("stall" in self.path and number == 1))
            with suppress(ConnectionError):
                target.write(line)


@pytest.fixture
def web(tmp_path):
    handler = functools.partial(Handler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@contextmanager
def refused(message, kind=gimv.InputError):
    with pytest.raises(kind, match=message) as caught:
        yield
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_every_read_lists_afresh(s3):
    s3.system.pipe(f"{s3.url}/d/0.csv", b"1,2\n")
    for name in ("d/*.csv", "d", "d/0.csv"):
        assert edges_of(gimv.read(f"{s3.url}/{name}", **s3.given)) == PATH[:1]
    s3.system.pipe(f"{s3.url}/d/1.csv", b"2,3\n")
    for name in ("d/*.csv", "d"):
        assert edges_of(gimv.read(f"{s3.url}/{name}", **s3.given)) == PATH
    s3.system.pipe(f"{s3.url}/d/0.csv", b"1,2\n2,3\n")  # a stale size would cut it short
    assert edges_of(gimv.read(f"{s3.url}/d/0.csv", **s3.given)) == PATH


@pytest.mark.extended
def test_globs_and_folders_in_a_bucket_are_as_local_ones(s3, tmp_path):
    fill(tmp_path, tree := TREE | {"e/x[1].csv": b"5,6\n", "e/x1.csv": b"6,7\n"})
    s3.system.pipe({f"{s3.url}/{name}": content for name, content in tree.items()})
    s3.system.call_s3("put_object", Bucket=s3.url[5:], Key="d/day=1/")  # as consoles mark folders
    for name in (*GLOBS, "d", "d/day=?", "d/day=[2-3]/*", "d/.*.csv", "e/x[1].csv"):
        found = gimv.read(f"{s3.url}/{name}", **s3.given)
        assert edges_of(found) == edges_of(gimv.read(f"{tmp_path}/{name}")), name
    assert edges_of(gimv.read(f"{s3.url}/d/*", **s3.given)) == [*PATH, (3, 4)]
    s3.system.pipe(f"{s3.url}/d/day=3/part.csv", b"1,2\n3\n")
    with refused(r"/d \(day=3/part.csv\), line 2"):
        gimv.read(f"{s3.url}/d", **s3.given)
    for name, message in [("no.csv", "no.csv: No such file"), ("*.no", "no file matches")]:
        with refused(message):
            gimv.read(f"{s3.url}/{name}", **s3.given)


def test_globs_and_folders_on_the_web_are_as_local_ones(web, tmp_path):
    fill(tmp_path, TREE)
    for name in (*GLOBS, "d/day=*", "d/*/"):
        expected = edges_of(gimv.read(f"{tmp_path}/{name}"))
        assert edges_of(gimv.read(f"{web.url}/{name}")) == expected, name
    fill(tmp_path, {"d/lost/part.csv": b"4,5\n"})
    for name in ("d/", "d/*/part.csv"):
        with refused("cannot read"):
            gimv.read(f"{web.url}/{name}")


@pytest.mark.parametrize("query", ["?signature={}%2F%3d&b=c.csv", "?{}", "?a=*&b={}", "#{}"])
def test_the_path_decides_and_the_query_is_never_printed(web, tmp_path, query):
    files = {"g.adjlist": b"1 2 3\n2 3 4\n", "bad.txt": b"1 2\n3\n", "h.v": b"1\n2\n7\n"}
    fill(tmp_path, files | {"h.e": b"1 2\n", "g.adjlist.gz": gzip.compress(files["g.adjlist"])})
    query = query.format(SECRET)
    for name in ("g.adjlist", "g.adjlist.gz"):
        graph = gimv.read(f"{web.url}/{name}{query}")
        assert edges_of(graph) == [(1, 2), (1, 3), (2, 3), (2, 4)]
        assert web.seen[-1] == f"/{name}{query}".partition("#")[0]
    graph = gimv.read(url := f"{web.url}/h.e{query}")
    assert graph.vertices == 3
    assert SECRET not in f"{graph!r} {gimv.info(graph)} {locate(url, {'headers': {'a': SECRET}})}"
    signed_in = web.url.replace("://", f"://ann:{SECRET}@")
    for name, message in [
        ("forbidden.csv", "forbidden.csv: 403"),
        ("moved.csv", "moved.csv: 403"),
        ("absent.csv", "absent.csv: (404|No such)"),
        ("bad.txt", "bad.txt, line 2"),
    ]:
        with refused(f"{web.url}/{message}"):
            gimv.read(f"{signed_in}/{name}{query}")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://ann:p@ss@host:1/a@b.csv?x=y@z", "https://host:1/a@b.csv"),
        ("https://ann:pa/ss@host/a.csv", "https://host/a.csv"),
        ("http://host:80/a@b.csv", "http://host:80/a@b.csv"),
        ("zip://a.csv::https://host/a.zip?token", "zip://a.csv::https://host/a.zip"),
        ("s3://b/a.csv?versionId=1", "s3://b/a.csv"),
        ("s3://b/day=?/part-?.csv", "s3://b/day=?/part-?.csv"),
        ("what?a=b.csv", "what?a=b.csv"),
    ],
)
def test_how_a_url_is_shown(url, expected):
    assert urls.shown(url) == expected


def test_only_a_stall_times_out(web, tmp_path, monkeypatch):
    aiohttp = pytest.importorskip("aiohttp")
    monkeypatch.setattr(aiohttp.client, "DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=0.1))
    rows = b"".join(b"%d %d\n" % (i, i + 1) for i in range(8))
    fill(tmp_path, {"slow": rows, "stall": rows})
    impatient = {"storage_options": {"client_kwargs": {"timeout": 0.6}}}
    assert gimv.read(f"{web.url}/slow", **impatient).edges == 8
    with refused("stall: .*the server stopped answering"):
        gimv.read(f"{web.url}/stall?key={SECRET}", **impatient)


def test_the_proxy_is_used(web, nowhere, tmp_path, monkeypatch):
    fill(tmp_path, {"a.csv": b"1,2\n2,3\n"})
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, web.url.replace("://", f"://ann:{SECRET}@"))
    assert edges_of(gimv.read(f"http://{nowhere}/a.csv")) == PATH
    with refused("403"):
        gimv.read(f"https://{nowhere}/a.csv")
    assert web.seen[-1] == f"CONNECT {nowhere}"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with refused("cannot read"):
        gimv.read(f"http://{nowhere}/a.csv")


def test_options_reach_the_protocol_that_they_are_for(web, tmp_path):
    fill(tmp_path, {"private.csv": b"1,2\n2,3\n", "private.txt": b"9\n"})
    url, mine = f"{web.url}/private.csv", {"headers": {"X-Key": SECRET}}
    with refused("403"):
        gimv.read(url)
    for options in (mine, {"http": mine, "s3": {"anon": True}}):
        assert gimv.read(url, vertices=url[:-3] + "txt", storage_options=options).vertices == 4
    pd.read_csv(tmp_path / "private.csv").to_csv(tmp_path / "private.zip", index=False)
    chained = f"zip://private::simplecache::{web.url}/private.zip?a={SECRET}"
    assert edges_of(gimv.read(chained, storage_options={"http": mine})) == PATH
    with refused("'key'.* under the name of its protocol"):
        gimv.read(url, storage_options={"key": SECRET})
    with refused("must be a mapping, not a str"):
        gimv.read(url, storage_options=SECRET)


def test_an_options_value_is_not_printed(s3):
    options = {**s3.given["storage_options"], "endpoint_url": f"no such {SECRET}"}
    with refused(r"Invalid endpoint: \*\*\*"):
        gimv.read(f"{s3.url}/a.csv", storage_options=options)


def test_a_missing_s3fs_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
    with refused(r"gimv\[s3\]"):
        gimv.read("s3://b/a.csv")
    with refused(r"gimv\[s3\]"):
        gimv.convert("grid:2", "s3://b/a.csv")


@pytest.mark.extended
def test_workers_read_with_the_options(s3, distributed_cpu, monkeypatch):
    s3.system.pipe({f"{s3.url}/0.csv": b"1,2\n", f"{s3.url}/1.csv": b"2,3\n"})
    first = locate(f"{s3.url}/*.csv", **s3.given)[0]
    assert all(run_on_workers(distributed_cpu, first.is_unchanged).values())
    threads, original = [], Location.open

    def spy(location):
        threads.append(threading.current_thread())
        return original(location)

    monkeypatch.setattr(Location, "open", spy)
    assert edges_of(gimv.read(f"{s3.url}/*.csv", **s3.given, cluster=distributed_cpu)) == PATH
    assert threads.count(threading.current_thread()) == 2  # the client sees only the heads
    assert len(threads) == 4


def test_results_and_graphs_are_written_to_urls(store, tmp_path_factory):
    graph = gimv.read(pd.DataFrame(PATH))
    depths, local = gimv.bfs(graph, source=1), tmp_path_factory.mktemp("local")
    writers = {
        "r.csv": depths.write,
        "r.parquet": depths.write,
        "r.txt": functools.partial(depths.write, output_format="rodinia"),
        "g.gimv": graph.save,
        "g.csv.zst": functools.partial(gimv.convert, graph),
    }
    for name, write in writers.items():
        store.system.pipe(f"{store.url}/{name}", b"old")
        write(f"{store.url}/{name}", **store.given)
        write(local / name)
        assert store.system.cat(f"{store.url}/{name}") == (local / name).read_bytes()
    assert len(store.system.find(store.url)) == len(writers)
    gimv.convert(f"{store.url}/g.gimv", f"{store.url}/g.parquet", **store.given)
    assert edges_of(gimv.read(f"{store.url}/g.parquet", **store.given)) == PATH


def test_a_writer_that_fails_leaves_the_old_object(store):
    store.system.pipe(url := f"{store.url}/a.csv", b"old")

    def interrupted():
        with output.replacing(url, **store.given) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert list(store.system.cat(store.system.find(store.url)).values()) == [b"old"]


def test_an_upload_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def put_part(self, _, path):
        self.pipe(path, b"ne")
        raise ConnectionError(f"{SECRET} was turned away")

    (system := MemoryFileSystem()).pipe(url := f"memory://{tmp_path}/a.csv", b"old")
    monkeypatch.setattr(MemoryFileSystem, "put_file", put_part)
    with refused("turned away", gimv.RunError), output.replacing(url, {"key": SECRET}) as file:
        file.write(b"new")
    assert list(system.cat(system.find(str(tmp_path))).values()) == [b"old"]


def test_what_cannot_be_written_is_refused_before_the_work(s3, web, tmp_path):
    s3.system.pipe(f"{s3.url}/folder.csv/part", b"")
    for url, message in [
        ("s3://no-such-bucket/a.csv", "bucket does not exist"),
        (f"{s3.url}/folder.csv", "it is a folder"),
        (f"{s3.url}/a.csv?key={SECRET}", "cannot have a query"),
        (f"{s3.url}/a.doc?key={SECRET}", "must end in"),
        (f"{web.url}/a.csv?key={SECRET}", "HTTP is only for reading"),
        (f"file://{tmp_path}/no/a.csv", "there is no folder"),
        (f"nothing://ann:{SECRET}@host/a.csv", "Protocol not known"),
    ]:
        with refused(f"cannot write .*{message}"):
            gimv.convert("no such input", url, **s3.given)
    with refused("cannot keep checkpoints in s3://no-such-bucket/c: .*does not exist"):
        gimv.Cluster(checkpoint="s3://no-such-bucket/c", **s3.given)
    assert not s3.system.exists("no-such-bucket")
    assert not web.seen


@pytest.mark.usefixtures("eager")
def test_a_run_resumes_from_a_checkpoint_at_a_url(store, cpu, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(here := tmp_path_factory.mktemp("here"))
    expected, folder = JOBS["communities"](graph := graph_for("communities")), f"{store.url}/kept"
    watched = SimpleNamespace(glob=lambda pattern: store.system.glob(f"{folder}/{pattern}"))
    with beside(cpu, checkpoint=folder, **store.given) as cluster:
        assert SECRET not in f"{cluster!r} {cluster._repr_html_()}"
        interrupt("communities", graph, watched)
        with refused(r"kept/\w+\.npz is of another graph"):
            JOBS["communities"]("grid:3")
        result = JOBS["communities"](graph)
    assert_same(result, expected)
    assert result.report.resumed_from
    assert not store.system.find(store.url)
    assert not list(here.iterdir())


@pytest.mark.extended
def test_the_command_reads_and_writes_urls(s3, web, python, tmp_path):
    fill(tmp_path, {"g.csv": b"1,2\n2,3\n"})
    s3.system.pipe(f"{s3.url}/restart.csv", b"2,1\n")
    graph = f"{web.url}/g.csv?signature={SECRET}"
    flags = [f"--storage-option=s3.{k}={v}" for k, v in s3.given["storage_options"].items()]
    files = {"output": "r.csv", "report": "r.json", "plot": "r.png", "checkpoint": "kept"}
    files |= {"personalization": "restart.csv"}
    outputs = [f"--{flag}={s3.url}/{name}" for flag, name in files.items()]
    for words, said in [
        (["pagerank", graph, *outputs], ""),
        (["convert", graph, f"{s3.url}/g.gimv"], ""),
        (["components", graph], f"{web.url}/g.csv: "),
        (["info", graph], f"{web.url}/g.csv\n"),
        (["info", f"{s3.url}/g.gimv"], s3.url),
    ]:
        done = python("-m", "gimv", *words, *flags)
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.startswith(said)
        assert SECRET not in done.stdout
    ranks, report, plot = (s3.system.cat(f"{s3.url}/r.{end}") for end in ("csv", "json", "png"))
    assert list(pd.read_csv(io.BytesIO(ranks)).pagerank) == pytest.approx(
        [0, 1 / 1.85, 0.85 / 1.85], abs=1e-4
    )
    assert json.loads(report)["algorithm"] == "pagerank"
    assert SECRET.encode() not in report
    assert plot.startswith(b"\x89PNG")
    assert [each.name for each in tmp_path.iterdir()] == ["g.csv"]
    done = python("-m", "gimv", "info", graph, "--storage-option", SECRET)
    assert (done.returncode, SECRET in done.stderr) == (2, False)


def test_the_flags_values():
    texts = "anon=true", "a=False", "n=22", "t=0.5", "key=007", "hex=12e34", "pad=YQ==", "empty="
    nested = 'pin="1234"', 'c={"x": [1]}', "c.y.z=null"
    assert parse_options([*texts, *nested]) == {
        "anon": True,
        "a": False,
        "n": 22,
        "t": 0.5,
        "key": "007",
        "hex": "12e34",
        "pad": "YQ==",
        "empty": "",
        "pin": "1234",
        "c": {"x": [1], "y": {"z": None}},
    }
    assert parse_options([]) is None
    for pairs, message in [
        (["a=1", SECRET], "KEY=VALUE, which number 2 is not"),
        ([f"={SECRET}"], "KEY=VALUE"),
        ([f"a={{{SECRET}"], "a starts as JSON does"),
        (["a=1", f"a={SECRET}"], "sets a twice"),
        (["a=1", f"a.b.c={SECRET}"], "sets a.b.c twice"),
    ]:
        with refused(message):
            parse_options(pairs)


@pytest.mark.extended
def test_hosts_store_shards_and_parts_in_a_bucket_and_read_them(s3, client, hire):
    hire(one="one", two="two")
    expected = gimv.components("rmat:10", cluster=(alone := gimv.Cluster(devices="cpu")))
    alone.close()
    with gimv.Cluster(client, shards=2, dashboard=False):
        for name in "grid:3", "rmat:10":
            gimv.convert(name, f"{s3.url}/graph/", **s3.given)
        graph = gimv.read(f"{s3.url}/graph", **s3.given)
        for _ in range(2):
            gimv.components(graph).write(f"{s3.url}/labels/", **s3.given)
        assert len(graph._graph_source.shards) == 2
    assert len(s3.system.glob(f"{s3.url}/graph/in-columns-*")) == 2
    assert len(s3.system.find(f"{s3.url}/labels")) == 2
    written = pd.read_parquet(f"{s3.url}/labels", **s3.given)
    pd.testing.assert_frame_equal(written, expected.to_pandas())
