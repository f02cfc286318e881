"""`gimv bench`: its contenders against SciPy and NetworkX, its processes, and its report."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from html.parser import HTMLParser
from importlib import import_module
from importlib.util import find_spec
from shutil import which
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse

import gimv
from gimv._bench.catalog import ALGORITHMS, STUDY, TOOLS, Settings
from gimv._bench.checks import disagreement
from gimv._bench.contenders import arrays, with_gimv, with_sparse
from gimv._bench.contenders.protocol import Given, TextFile
from gimv._bench.measures.resident import resident
from gimv._bench.processes.stage import Stage
from gimv._bench.report import plots, tables
from gimv._bench.rows import Row, repayments
from gimv.tasks.memory.tile_cache import TileCache

extended = pytest.mark.extended
SETTINGS = Settings(5, 1, (), ALGORITHMS, ("compute",), 100, 30, (0.5,))


def flags(name, *values):
    return [part for value in values for part in (f"--{name}", value)]


@pytest.fixture
def bench(python, tmp_path):
    def bench(*arguments, **options):
        done = python("-m", "gimv", "bench", *arguments, "--json", "b.json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / "b.json").read_text())

    return bench


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    running = {"devices": "cpu", "cpu_share": None}
    own = with_gimv.Gimv(running, SETTINGS, tmp_path_factory.mktemp("bench"))
    yield own
    own._first.close()


@pytest.fixture(params=[nx.DiGraph, nx.Graph])
def network(request):
    """With loops, sinks, isolated vertices and several components."""
    network = request.param()
    network.add_nodes_from(range(150))
    edges = np.random.default_rng(1).integers(1, 140, (220, 3)).tolist()
    network.add_weighted_edges_from([*edges, (7, 7, 2)])
    return network


def installed(name):
    if not all(map(find_spec, TOOLS[name].needs)) or (name == "spark" and not which("java")):
        pytest.skip(f"{name} is not installed")


def give(own, network, name, variant, scratch):
    facts, *_ = own.load(network, variant)
    opened = {key: each.open() for key, each in (own.stored() | own.exported()).items()}
    return Given(TOOLS[name], facts, opened, 150, 2, scratch)


def expected(network, algorithm, source):
    if algorithm == "pagerank":
        found = nx.pagerank(network, weight=None, tol=1e-13, max_iter=1000)
    elif algorithm in ("bfs", "sssp"):
        found = nx.shortest_path_length(
            network, source, weight=(algorithm == "sssp" and "weight") or None
        )
    else:
        arcs = (network if algorithm == "scc" else nx.Graph(network)).to_directed()
        found = {v: min(each) for each in nx.strongly_connected_components(arcs) for v in each}
    return np.array([found.get(vertex, np.inf) for vertex in sorted(network)])


def test_bench(bench):
    results = bench("rmat:10", "--devices", "cpu", "--against", "scipy", "--repeats", "2")
    [graph] = results["graphs"]
    assert (graph["graph"], results["iterations"], results["against"]) == ("rmat:10", 20, ["scipy"])
    assert [(row["name"], row["work"], len(row["seconds"])) for row in graph["rows"]] == [
        ("gimv cpu", "float32 iteration", 2),
        ("scipy", "float32 iteration", 2),
        ("scipy", "float32 sweep", 2),
        ("gimv cpu", "components", 2),
        ("scipy", "components", 2),
    ]
    assert all(row["peak_bytes"] > 1e7 and not row["problem"] for row in graph["rows"])
    assert len(graph["rows"][0]["steady"]) == len(graph["rows"][0]["kernel"]) == 2


@extended
@pytest.mark.parametrize(
    "name", ["scipy", "scipy-degree", "networkit", "igraph", "graphblas", "duckdb"]
)
def test_a_contender_answers_as_networkx_does(own, network, name, tmp_path):
    installed(name)
    module = import_module(f"gimv._bench.contenders.{TOOLS[name].module}")
    for algorithm in (each for each in TOOLS[name].algorithms if each not in STUDY):
        if algorithm == "scc" and not network.is_directed():
            continue
        given = give(own, network, name, "weighted" if algorithm == "sssp" else "plain", tmp_path)
        reference = tmp_path / f"{algorithm}.npy"
        np.save(reference, expected(network, algorithm, given.facts.source))
        run = getattr(module, algorithm)(given)
        for call in run.calls.values():
            assert disagreement(algorithm, run.answer(call()), reference) is None, algorithm


@extended
@pytest.mark.parametrize("name", ["cusparse", "cusparse-degree"])
def test_the_gpu_path_with_numpy_in_cupys_place(own, network, name, tmp_path, monkeypatch):
    monkeypatch.setattr(with_sparse, "_library", lambda _: with_sparse.Library(np, sparse))
    monkeypatch.setattr(arrays.steps, "__defaults__", (37,))
    given = give(own, network, name, "plain", tmp_path)
    with_sparse.start(given)
    run = with_sparse.pagerank(given)
    ranks = expected(network, "pagerank", None)
    assert run.answer(run.calls["CSR product"]()) == pytest.approx(ranks, rel=1e-4)
    assert given.built(with_sparse._matrix).has_canonical_format
    own.write_text(text := tmp_path / "edges.txt")
    out = tmp_path / "ranks.csv"
    with_sparse.from_file(TextFile(given.tool, str(text), str(out), network.is_directed(), True, 1))
    network.remove_nodes_from(list(nx.isolates(network)))
    assert np.abs(pd.read_csv(out)["pagerank"] - expected(network, "pagerank", None)).sum() < 1e-5


@extended
def test_the_resident_series_with_the_cpu_as_a_gpu(own, tmp_path, monkeypatch):
    budgets, cluster, call = [], gimv.Cluster, own._call

    def confined(scheduler, devices, gpu_memory, **_):
        budgets.append((devices, gpu_memory))
        return cluster(scheduler, devices="cpu")

    def as_gpu(way, algorithm):
        result, held = call(way, algorithm), budgets[-1][1] or 1500
        gpu = {"kind": "gpu", "gpu_bytes": held, "block_bytes": held - 500}
        workers = [SimpleNamespace(**vars(each) | gpu) for each in result.report.workers]
        result.report = SimpleNamespace(**vars(result.report) | {"workers": workers})
        return result

    own.load("rmat:8", "plain")
    monkeypatch.setattr(gimv, "Cluster", confined)
    monkeypatch.setattr(own, "_call", as_gpu)
    monkeypatch.setattr(own, "ways", lambda: ["gpu", "cpu", "hybrid"])
    bench = Stage({}, SETTINGS, tmp_path)
    server = SimpleNamespace(ask=lambda _, method, *given: getattr(own, method)(*given))
    monkeypatch.setattr(bench, "gimv", lambda: server)
    points = resident(bench)
    assert budgets == [("gpu", None), ("hybrid", None), ("gpu", 1000), ("hybrid", 1000)]
    assert [row["resident"] for row in tables.of_resident(points).rows] == ["100%", "50%"]
    [line, _] = plots._resident([{"graph": "g", "resident": points}]).axes[0].lines
    assert list(line.get_xdata()) == [50, 100]


@extended
def test_wrong_answers_disagree(tmp_path):
    def compared(algorithm, first, second):
        (reference := tmp_path / "first.npy").unlink(missing_ok=True)
        assert disagreement(algorithm, np.array(first), reference) is None
        return disagreement(algorithm, np.array(second), reference)

    assert compared("components", [0, 0, 2], [1, 1, 0]) is None
    assert compared("scc", [0, 0, 2], [0, 1, 1]) == "at 2 of 3 vertices"
    assert compared("bfs", [0, np.inf], [0, np.inf]) is None
    assert compared("sssp", [0, 1.0], [0, 1 + 1e-15]) == "at 1 of 2 vertices"
    assert compared("pagerank", [0.5, 0.5], [0.5001, 0.4999]) == "by 0.0002 in total"
    assert compared("pagerank", [0.5, 0.5], [0.5, np.nan]) == "by nan in total"


@extended
def test_repayments_and_crossovers():
    def row(name, prepare, seconds):
        return Row(name, "", "pagerank", prepare=prepare, seconds=[seconds])

    rows = [row("gimv gpu", 4, 0.25), row("gimv cpu", 1, 0.5), row("cusparse", 1, 0.125)]
    found = [(each["against"], each["iterations"]) for each in repayments(rows)]
    assert found == [("gimv cpu", 12), ("cusparse", None)]
    assert plots.crossovers({1: 10, 100: 10}, {1: 1, 100: 100}) == [pytest.approx((10, 10))]


@extended
@pytest.mark.parametrize("name", ["scipy", "networkit", "igraph", "graphblas", "duckdb", "spark"])
def test_from_a_pipe_and_from_a_file(bench, name):
    installed(name)
    text = "# Undirected graph\nann bo\nbo cy\ncy cy\ncy ann\ncy di\ned flo\n"
    chosen = *flags("measure", "compute", "file"), "--against", name, "--repeats", "1"
    [graph] = bench("-", *chosen, "--iterations", "3", input=text)["graphs"]
    assert [row["name"] for row in graph["file"]] == ["gimv", name]
    assert {row["problem"] for row in graph["rows"] + graph["file"]} == {None}


@extended
def test_a_study_agrees_with_igraph_and_networkit(bench):
    installed("igraph"), installed("networkit")
    options = *flags("algorithm", *STUDY), *flags("against", "igraph", "networkit")
    [graph] = bench("rmat:8", "--devices", "cpu", "--repeats", "1", *options)["graphs"]
    wrong = [(row["name"], row["algorithm"]) for row in graph["rows"] if row["status"] != "ok"]
    assert (len(graph["rows"]), wrong) == (12, [("igraph", "routes")])
    notes = [row["note"] for row in graph["rows"] if row["algorithm"] == "leiden"]
    assert all(note.startswith("modularity 0.") for note in notes)


def fake_igraph(tmp_path, body):
    (tmp_path / "fake").mkdir()
    (tmp_path / "fake/igraph.py").write_text(
        f"import os, time\nclass Graph:\n  def __init__(self, count, *_):\n    {body}\n"
        "    self.pagerank = lambda damping: [1 / count] * count\n"
    )
    return {**os.environ, "PYTHONPATH": str(tmp_path / "fake")}


@extended
def test_contenders_that_disagree_crash_and_time_out(bench, tmp_path):
    env = fake_igraph(tmp_path, "count == 64 and os.abort(); time.sleep(999 * (count > 64))")
    chosen = *flags("against", "igraph", "cusparse"), "--algorithm", "pagerank", "--devices", "cpu"
    graphs = "rmat:5", "rmat:6", "rmat:7", "rmat:8", "grid:3"
    results = bench(*graphs, *chosen, "--timeout", "5", "--row-seconds", "1e-6", env=env)
    own, other, *_ = zip(*(graph["rows"] for graph in results["graphs"]), strict=True)
    statuses = ["disagrees", "failed", "timed out", "skipped", "disagrees"]
    assert [(row["status"], row["seconds"]) for row in other] == [(each, []) for each in statuses]
    assert [len(row["seconds"]) for row in own] == [1] * 5


@extended
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_command(tmp_path, sent):
    env = fake_igraph(tmp_path, "count > 99 and (open('busy', 'w'), time.sleep(999))")
    command = [sys.executable, "-m", "gimv", "bench", "grid:3", "grid:20", "--json", "b.json"]
    command += [*flags("against", "scipy", "igraph"), "--algorithm", "pagerank"]
    (scratch := tmp_path / "scratch").mkdir()
    env |= {"TMPDIR": str(scratch), "GIMV_SCRATCH": str(scratch)}
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command, cwd=tmp_path, env=env, preexec_fn=heed) as process:
        while not (tmp_path / "busy").exists():
            assert process.poll() is None
            time.sleep(0.05)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(sent)
        assert process.wait(60) == (130 if sent == signal.SIGINT else -sent)
    assert len(family) >= 3
    _, left = psutil.wait_procs(family, 3)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)
    assert [g["graph"] for g in json.loads((tmp_path / "b.json").read_text())["graphs"]] == [
        "grid:3"
    ]
    assert sent == signal.SIGKILL or not list(scratch.glob("gimv-*"))


@extended
def test_the_report_is_rendered_later_and_keeps_names_as_text(bench, python, tmp_path):
    name = "<script>$\\x{'&$.txt"
    (tmp_path / name).write_text("1 2\n2 3\n")
    results = bench(name, "rmat:6", "rmat:7", "--against", "scipy", "--repeats", "1")
    results["machine"]["cpu"] = "another"
    (tmp_path / "c.json").write_text(json.dumps(results))
    render = "-m", "gimv", "bench", "--render", "--html", "r.html", "--plots", "plots", "b.json"
    done = python(*render, "c.json")
    assert (done.returncode, done.stderr) == (0, "")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "r.html").read_text())
    assert name in texts
    assert not {"script", "link"} & {tag for tag, _ in tags}
    sources = [attributes["src"][:15] for _, attributes in tags if "src" in attributes]
    assert sources == ["data:image/png;"] * 6
    assert len(list((tmp_path / "plots").glob("[12]-*.png"))) == 6
    (tmp_path / "d.json").write_text("[]")
    done = python(*render, "d.json")
    assert (done.returncode, "d.json is not" in done.stderr) == (2, True)


@extended
def test_calls_of_different_lengths_are_plotted_apart(bench, python, tmp_path):
    chosen = "--against", "none", "--algorithm", "pagerank", "--repeats", "1"
    for length in (2, 5):
        results = bench("rmat:6", *chosen, "--iterations", length)
        (tmp_path / "b.json").rename(tmp_path / f"{length}.json")
        figure = dict(plots.figures(results["graphs"]))["pagerank"]
        assert figure.axes[0].get_xlabel().endswith(f"a call of {length}")
    python("-m", "gimv", "bench", "--render", "2.json", "5.json", "--plots", "plots")
    names = sorted(each.name for each in (tmp_path / "plots").iterdir())
    assert names == ["1-pagerank.png", "2-pagerank.png"]


@extended
def test_a_missing_graph_is_bad_input(python):
    done = python("-m", "gimv", "bench", "absent.txt", "--against", "none")
    assert (done.returncode, "absent.txt" in done.stderr) == (2, True)


@pytest.mark.gpu
@pytest.mark.cuda
def test_on_a_gpu(bench):
    chosen = *flags("against", "cusparse", "cusparse-degree"), "--algorithm", "pagerank"
    chosen += (*flags("measure", "compute", "file", "resident"), "--fraction", "0.75")
    [graph] = bench("rmat:20", *chosen, "--repeats", "1")["graphs"]
    assert [row["problem"] for row in graph["rows"]] == [None] * 7
    assert [row["status"] for row in graph["file"]] == ["ok", "ok", "unsupported"]
    whole, part = graph["resident"]
    assert (whole["problem"], part["problem"]) == (None, None)
    assert part["fraction"] < whole["fraction"] == 1
    assert part["gpu"]["streamed_bytes"] > 0


def test_hybrid_is_charged_for_placing_its_own_blocks(monkeypatch, tmp_path):
    planned, plan = [], TileCache._plan
    monkeypatch.setattr(TileCache, "_plan", lambda *given: planned.append(1) or plan(*given))
    with gimv.Cluster(devices="cpu", dashboard=False) as one, gimv.Cluster(one.client) as other:
        monkeypatch.setattr(with_gimv, "_clusters", lambda _: {"cpu": one, "hybrid": other})
        own = with_gimv.Gimv({}, replace(SETTINGS, algorithms=("pagerank",)), tmp_path)
        own.load("rmat:10", "plain")
        counts = []
        for way in own.ways():
            planned.clear()
            assert own.check(way, "pagerank", tmp_path / "pagerank.npy")["problem"] is None
            counts.append(len(planned))
    assert counts[0] == counts[1] > 0
