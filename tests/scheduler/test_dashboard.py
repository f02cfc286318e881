"""The gimv page: its events, its history, and what a real browser shows."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from distributed import Client
from scipy.sparse import csgraph
from support import as_matrix, dask_worker, during_the_third_epoch, ring, until

import gimv
from gimv.scheduler.dashboard import history, panels, plugin, series
from gimv.scheduler.dashboard.history import History
from gimv.scheduler.planning import placement
from gimv.scheduler.planning.balancer import Balancer
from gimv.scheduler.planning.costs import Worker, prior
from gimv.scheduler.planning.workload import Workload
from gimv.scheduler.running.publisher import Publisher
from gimv.tasks.arrays import Span
from gimv.tasks.graph.layout import Block
from gimv.tasks.worker.job import Needs
from gimv.tasks.worker.plan import DASHBOARD_TOPIC, Cursor, Lap, Timing

extended = pytest.mark.extended
MARKUP = '<img src=x onerror="window.ran=1">$$x$$'
MB = 1 << 20


def made_up(name="gpu-0", *, timed=True):
    """The events of a hybrid epoch, with 100 blocks of 4 MiB and a GPU that holds under half."""
    span, events = Span(0, 1000), []
    blocks = [Block(span, span, 10**6, 10**6, 4 * MB)] * 100
    load = Workload(blocks, Needs("float32", 1, MB, MB, 0), 1000, 1000)
    workers = [
        Worker("a", "cpu", "h", 8, prior("cpu", 8, load), host_bytes=2048 * MB),
        Worker("b", "gpu", "h", 8, prior("gpu", 8, load), 200 * MB, 2048 * MB),
    ]
    balancer = Balancer(load, cpu_share=0.25)
    decision = balancer.decide(workers, 100)
    laps = {
        "a": Lap(0.02, 0.015, (0.015, 0), copying=0.002),
        "b": Lap(0.02, 0.014, (0.002, 0), update=0.001, copying=0.001, merging=0.001),
    }
    timings = {
        address: Timing(
            Cursor(9), "time", lap, 0.2, 0, 0, 0, frozenset(), 190 * MB, None, residuals=((9, 0.5),)
        )
        for address, lap in laps.items()
    }
    feed = SimpleNamespace(wanted=True, client_id="me", send=events.append)
    publisher = Publisher(feed, "run", {"a": "cpu-0", "b": name})
    publisher.planned(SimpleNamespace(name=name, iterates=True), decision, workers, load)
    if timed:
        balancer.learn(timings, 0.2)
    publisher.timed(decision, workers, balancer, timings)
    publisher.recovered(f"the worker {name} died")
    alone = placement.alone(balancer.informed(workers)[1], load)
    return json.loads(json.dumps(events)), decision.placement.homes["b"], alone.seconds


def story_of(events):
    (kept := History()).add(events)
    [story] = kept.runs.values()
    return story


def test_a_hybrid_run_shows_homes_time_memory_and_the_estimate():
    events, homes, alone = made_up()
    story = story_of(events)
    squares = re.findall(r'<i title="([^"]+)"', panels.block_map(story.latest))
    resident = len(homes.resident)
    assert 0 < resident < 50
    expected = ["CPU"] * 25 + ["streamed to a GPU"] * (75 - resident) + ["GPU-resident"] * resident
    assert squares == expected
    tiles = panels.tiles(story, story.latest)
    assert "Measured speed</small><b>5 G arcs/s" in tiles
    assert alone > 0.014
    assert f"(estimate)</small><b>&asymp; {1e8 / alone / 1e9:.3g} G arcs/s" in tiles
    table = panels.workers(story, story.latest)
    assert "compute 3.00 ms, copy 12.00 ms, exchange 2.00 ms, waiting 3.00 ms" in table
    assert "compute 15.00 ms, exchange 2.00 ms, waiting 3.00 ms" in table
    assert "GPU: 190.00 MiB held of 200.00 MiB" in table
    speeds = [ys[-1] for ys in series.throughput(story)["ys"]]
    assert speeds == pytest.approx([25e6 / 0.015, 75e6 / 0.015])
    assert [(ys.min(), ys.max()) for ys in series.shares(story)["ys"]] == [(0, 0.25), (0.25, 1)]


def test_a_gpu_that_was_never_timed_gives_no_estimate():
    story = story_of(made_up(timed=False)[0])
    assert "(estimate)</small><b>none" in panels.tiles(story, story.latest)


def test_a_move_is_marked_unless_a_recovery_caused_it():
    epoch, *_, recovery = made_up()[0]
    reasons = {2: "workers changed", 3: "steady", 4: "rebalance", 5: "workers changed"}
    later = [{**epoch, "at": at, "reason": reason} for at, reason in reasons.items()]
    story = story_of([{**epoch, "at": 0}, {**recovery, "at": 1}, *later])
    marks = [(mark.at, mark.kind) for mark in story.marks]
    assert marks == [(1, "recovery"), (4, "rebalance"), (5, "rebalance")]


def test_the_history_is_bounded_and_keeps_the_run_that_goes_on():
    epoch, lap, *_ = made_up()[0]
    (kept := History()).add([epoch])
    for step in range(1, 3000):
        kept.add([{**lap, "at": step, "step": step, "value": 1 / step}])
        end = {"kind": "end", "run": str(step), "at": 1, "text": "done"}
        kept.add([{**epoch, "run": str(step)}, end, {**lap, "run": f"late {step}"}])
    story = kept.runs["run"]
    assert len(kept.runs) == history.MOST_RUNS
    assert "2999" in kept.runs
    for steps in (sorted(story.curve), [each["step"] for each in story.laps["a"]]):
        assert len(steps) <= history.MOST_POINTS
        assert (steps[0], steps[-1]) == (1, 2999)
        assert np.diff(steps).max() < 3000 / 50
    kept.abandon("me")
    assert (story.state, kept.runs["2999"].state) == ("abandoned", "done")


def test_without_a_dashboard_nothing_is_logged(distributed_cpu):
    gimv.pagerank("grid:4")
    assert distributed_cpu.dashboard_link is None
    assert not distributed_cpu.client.get_events(DASHBOARD_TOPIC)


@pytest.fixture
def watched():
    pytest.importorskip("bokeh")
    with gimv.Cluster(devices="cpu") as cluster:
        yield cluster


def last_story(cluster, state="done"):
    assert cluster.dashboard_link
    runs = cluster.client.cluster.scheduler.plugins[plugin.NAME].history.runs
    until(lambda: runs and list(runs.values())[-1].state == state)
    return runs.pop(list(runs)[-1])


@extended
@pytest.mark.parametrize("method", ["frontier", "legacy"])
def test_a_search_gives_the_size_of_every_level(watched, method):
    for name in ("rmat:14", "grid:20", "grid:100"):
        graph = gimv.read(name)
        matrix = as_matrix(graph)
        source = int(np.argmax(matrix.sum(axis=1) == 2))
        depths = csgraph.dijkstra(matrix, indices=source, unweighted=True)
        sizes = np.bincount(depths[depths < np.inf].astype(int))
        gimv.bfs(graph, source=source, method=method)
        curve = last_story(watched).curve
        if len(sizes) < 48:
            assert curve == dict(enumerate(sizes))
        assert len(curve) >= min(len(sizes), 24)
        assert max(curve) >= len(sizes) - 3
        assert max(abs(size - sizes[depth]) for depth, size in curve.items()) <= 2


@extended
def test_every_kind_of_run_is_told_to_its_end(watched):
    graph = gimv.read("rmat:9", directed=True)
    report = gimv.pagerank(graph).report
    curve = last_story(watched).curve
    assert sorted(curve) == list(range(1, report.iterations + 1))
    assert curve[report.iterations] == report.residual
    with pytest.raises(gimv.ConvergenceError):
        gimv.pagerank(graph, max_iter=2)
    assert last_story(watched, "not converged").step == 2
    for algorithm, options in (
        (gimv.components, {}),
        (gimv.components, {"strong": True}),
        (gimv.pagerank, {"method": "push"}),
        (gimv.communities, {}),
        (gimv.radius, {}),
        (gimv.triangles, {}),
    ):
        report = algorithm(graph, **options).report
        story = last_story(watched)
        assert story.step == report.iterations
        assert story.curve or algorithm is gimv.triangles
        assert "cpu" in panels.workers(story, story.latest)
    names = {task["key"][0] for task in watched.client.get_task_stream()}
    assert {"pagerank-cpu", "triangles-cpu"} <= names


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    pytest.importorskip("bokeh")
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_page() as page:
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def column(page, name):
    """Of the data that the browser's charts have."""
    script = """name => [...Bokeh.documents[0].all_models]
        .filter(model => model.data && name in model.data).map(model => [...model.data[name]])[0]"""
    return page.evaluate(script, name)


@extended
def test_the_page_moves_inside_an_epoch_and_keeps_earlier_runs(watched, page, monkeypatch):
    monkeypatch.setattr("gimv.scheduler.planning.balancer.LONG_EPOCH_SECONDS", 500)
    page.goto(watched.client.dashboard_link)
    page.get_by_role("link", name="gimv").click()
    page.get_by_text("No run yet").wait_for()
    assert page.url == watched.dashboard_link
    gimv.bfs("grid:3", source=0)
    page.get_by_text("Frontier size").wait_for()

    def endless():
        with pytest.raises(gimv.RunError):
            gimv.pagerank("grid:300", iterations=10**9, cluster=watched)

    (thread := threading.Thread(target=endless)).start()
    try:
        page.locator(".state.running").wait_for()
        seen = set()
        until(lambda: seen.add(page.locator(".tiles b").first.inner_text()) or len(seen) > 2, 90)
        page.select_option("select", index=2)
        page.get_by_role("heading", name="bfs").wait_for()
        until(lambda: column(page, "value") == [1, 2, 3, 2, 1])
        page.goto("about:blank")
    finally:
        watched.close()
        thread.join()


@extended
def test_replayed_events_are_drawn_and_names_stay_text(watched, page):
    watched.client.log_event(DASHBOARD_TOPIC, made_up(MARKUP)[0])
    page.goto(watched.dashboard_link)
    page.get_by_text(f"Last recovery: the worker {MARKUP} died").wait_for()
    assert page.locator("h2").inner_text() == MARKUP
    assert page.get_by_role("cell", name=MARKUP).count() == 1
    assert MARKUP in page.locator("option").last.inner_text()
    assert page.get_by_title("streamed to a GPU").count() > 25
    chart = page.locator(".bk-Figure").last
    chart.scroll_into_view_if_needed()
    chart.hover(position={"x": 0.6 * chart.bounding_box()["width"], "y": 40})
    page.locator(".bk-tooltip-content", has_text=MARKUP).first.wait_for()
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("window.ran") is None


@contextmanager
def dask_scheduler(folder, *flags, without=None):
    """A plain `dask scheduler` process, perhaps one that cannot import a package."""
    hide = f"sys.modules[{without!r}] = None; " if without else ""
    script = f"import sys; {hide}from distributed.cli.dask_scheduler import main; main()"
    file, log = folder / "scheduler.json", folder / "scheduler.log"
    flags += ("--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0")
    with log.open("w") as errors:
        command = [sys.executable, "-c", script, "--scheduler-file", file, *flags]
        process = subprocess.Popen(command, stderr=errors, cwd=folder)
    try:
        until(lambda: file.exists() and file.read_text().endswith("}"), 90)
        yield json.loads(file.read_text())["address"]
        assert process.poll() is None
        assert "Traceback" not in log.read_text()
    finally:
        process.kill()
        process.wait()


@extended
@pytest.mark.filterwarnings("ignore:the worker")
def test_a_running_scheduler_with_a_prefix_shows_two_clients_and_a_recovery(
    tmp_path, page, python, monkeypatch, short_epochs
):
    with (
        dask_scheduler(tmp_path, "--dashboard-prefix", "/a/b") as address,
        dask_worker(address, "steady"),
        dask_worker(address, "doomed") as doomed,
        gimv.Cluster(address, cpu_share=1.0) as cluster,
    ):
        cluster.client.wait_for_workers(2, timeout=100)
        during_the_third_epoch(monkeypatch, doomed.kill)
        assert ring(3000).recoveries == 1
        assert cluster.dashboard_link.endswith("/a/b/gimv")
        assert cluster.client.get_task_stream()  # though nobody had opened the Status tab
        page.goto(cluster.dashboard_link)
        page.get_by_text("Last recovery: the worker doomed").wait_for()
        assert "gone" in page.get_by_role("row", name="doomed").inner_text()
        assert column(page, "width").count(2.5) == 1
        done = python("-m", "gimv", "components", "grid:4", "--scheduler", address)
        assert (done.returncode, done.stderr) == (0, "")
        page.get_by_role("heading", name="components").wait_for()
        page.locator(".state.done").wait_for()
        assert page.locator("option").count() == 3
        assert page.get_by_role("link", name="gimv").count() == 1


@extended
@pytest.mark.parametrize("lacking", ["gimv.scheduler.dashboard", "bokeh", "dashboard"])
def test_a_scheduler_that_cannot_show_the_page_still_runs(tmp_path, python, lacking):
    flags = ["--no-dashboard"] * (lacking == "dashboard")
    with (
        dask_scheduler(tmp_path, *flags, without=None if flags else lacking) as address,
        Client(address) as client,
        gimv.Cluster(client) as cluster,
    ):
        assert cluster.dashboard_link is None
        with dask_worker(address, "only"):
            client.wait_for_workers(1, timeout=100)
            assert len(gimv.pagerank("grid:4")) == 16
        assert not client.get_events(DASHBOARD_TOPIC)
        done = python("-m", "gimv", "pagerank", "grid:0", "--scheduler", address, "--hold")
        assert done.returncode == 2
        assert "--hold needs a scheduler that serves its dashboard" in done.stderr


@extended
def test_asking_for_the_page_does_no_harm_to_a_scheduler_without_gimv(tmp_path):
    with dask_scheduler(tmp_path, without="gimv") as address, gimv.Cluster(address) as cluster:
        assert cluster.dashboard_link is None
        assert cluster.client.nthreads() == {}


@extended
def test_hold_keeps_the_page_until_ctrl_c(tmp_path):
    pytest.importorskip("bokeh")
    command = [sys.executable, "-m", "gimv", "components", "grid:3", "-o", "out.csv", "--hold"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            link = process.stderr.readline().split()[-1]
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/gimv", link)
            assert "Ctrl-C" in process.stderr.readline()
            assert len((tmp_path / "out.csv").read_text().splitlines()) == 10
            assert b'href="gimv"' in build_opener(ProxyHandler({})).open(link, timeout=90).read()
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (0, "")
        finally:
            process.kill()


@extended
def test_a_terminal_gets_the_link_and_bokeh_is_not_loaded_for_it(tmp_path):
    pytest.importorskip("bokeh")
    script = "import atexit, sys; atexit.register(lambda: print('bokeh.models' in sys.modules)); "
    command = [sys.executable, "-c", script + "from gimv._cli.commands import main; main()"]
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as terminal, os.fdopen(theirs, "wb") as errors:
        printed = subprocess.check_output(
            [*command, "pagerank", "grid:3", "--dashboard"], cwd=tmp_path, stderr=errors
        )
        assert b"gimv: dashboard: http://127.0.0.1:" in terminal.read(4096)
    assert printed.endswith(b"False\n")


@extended
def test_hold_without_bokeh_is_refused_before_the_work(python):
    script = "import sys; sys.modules['bokeh'] = None; from gimv._cli.commands import main; main()"
    done = python("-c", script, "pagerank", "grid:0", "--hold")
    assert done.returncode == 2
    assert done.stderr == "gimv: error: --hold needs the dashboard: pip install bokeh\n"
