"""What a real browser shows of the gimv tab."""

import os
import re
import select
import signal
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import dask
import pytest
from dashboards import MARKUP, dask_scheduler, held, made_up
from distributed import Client
from support import dask_worker, during_the_third_epoch, ring, until

import gimv
from gimv.tasks.worker.plan import DASHBOARD_TOPIC

pytest.importorskip("bokeh")
pytestmark = pytest.mark.extended
PRELOAD = "--preload", "gimv.scheduler.dashboard.preload"
SECONDS = {"s": 1, "ms": 1e-3, "\N{MICRO SIGN}s": 1e-6}


@pytest.fixture
def watched():
    with gimv.Cluster(devices="cpu") as cluster:
        yield cluster


def column(page, name):
    """Of the data that the browser's charts have: the longest with that name."""
    script = """name => [...Bokeh.documents[0].all_models]
        .filter(model => model.data && name in model.data).map(model => [...model.data[name]])"""
    return max(page.evaluate(script, name), key=len)


def texts(page, selector):
    found = page.locator(selector).filter(visible=True).all_inner_texts()
    return [" ".join(each.split()) for each in found]


def status(page, state):
    """Waits for that state, and returns what is said of it."""
    page.locator(f".status.{state}").wait_for()
    [said] = texts(page, ".status")
    return said


def charts(page):
    titles = "Residual", "Frontier size", "Throughput", "Share of the arcs"
    shown = [title for title in titles for each in texts(page, "h3") if each.startswith(title)]
    assert page.locator(".bk-Figure").filter(visible=True).count() == len(shown)
    return shown


def phases(page):
    found = (each.split() for each in texts(page, ".phases .key"))
    return {name: float(number) * SECONDS[unit] for name, number, unit, _ in found}


def entry(page, text):
    return page.locator("nav a", has_text=text)


def with_a_move(events):
    """Enough laps for every chart, and a rebalance among them."""
    call, epoch, *laps, _, failure = events
    cpu, gpu = epoch["workers"]
    earlier = {**epoch, "at": 0, "workers": [{**cpu, "arcs": 5e7}, {**gpu, "arcs": 5e7}]}
    steps = [
        {**lap, "at": step, "step": step, "value": 0.5**step}
        for step in range(1, 11)
        for lap in laps
    ]
    moved = {**epoch, "at": 2, "reason": "rebalance"}
    return [call, earlier, moved, *events[2:-1], *steps, {**failure, "at": 6}]


@contextmanager
def endless(cluster):
    """A PageRank that goes on until something stops it, or its cluster is closed."""

    def run():
        with pytest.raises(gimv.RunError):
            gimv.pagerank("grid:300", iterations=10**9, cluster=cluster)

    (thread := threading.Thread(target=run)).start()
    try:
        yield
    finally:
        cluster.close()
        thread.join()


def test_a_command_shows_its_whole_time_by_phase(tmp_path, page, monkeypatch):
    gimv.convert("grid:200", tmp_path / "edges.txt")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # so that it must compile
    began = time.monotonic()
    with held(tmp_path, "pagerank", "edges.txt", "-o", "out.csv") as link:
        whole = time.monotonic() - began
        page.goto(link)
        assert re.search("residual is .*, under the tolerance of 1e-06", status(page, "converged"))
        assert texts(page, "h2") == ["pagerank of edges.txt"]
        seconds = phases(page)
        expected = "starting reading building compiling placing iterating writing"
        assert list(seconds) == expected.split()
        assert 0.8 * whole - 1 < sum(seconds.values()) < whole
        page.close()


def test_too_few_iterations_are_not_converged(tmp_path, page):
    with held(tmp_path, "pagerank", "rmat:8", "--iterations", "2") as link:
        page.goto(link)
        said = r"Not converged After 2 iterations the residual is 0\.\d+, against the tolerance of"
        assert re.match(said, status(page, "not-converged"))
        assert texts(page, ".state") == ["not converged"]
        page.close()


def test_a_command_with_no_epoch_is_shown(tmp_path, page):
    with held(tmp_path, "degrees", "grid:3") as link:
        page.goto(link)
        assert status(page, "done") == "Done Degrees from 2 to 4, with a mean of 2.667."
        assert (texts(page, "h2"), charts(page)) == (["degrees of grid:3"], [])
        page.close()


def test_the_menu_tells_runs_apart_and_each_has_an_address(watched, page, tmp_path):
    (path := tmp_path / "follows.txt").write_text("0 1\n1 2\n2 0\n2 3\n3 4\n5 6\n")
    graph = gimv.read(path)
    gimv.bfs(graph, source=0)
    gimv.components(graph)
    gimv.components(graph, strong=True)
    gimv.triangles(graph)
    page.goto(watched.dashboard_link)
    entry(page, "read").wait_for()
    assert [re.sub(r" \d\d:\d\d:\d\d .*", "", each) for each in texts(page, "nav a")] == [
        "triangles follows.txt done 1 triangle, with a mean clustering of 0.1667",
        "components follows.txt done strong=True 5 components among 7 vertices",
        "components follows.txt done 2 components among 7 vertices",
        "bfs follows.txt done source=0 5 of 7 vertices reached in 5 levels",
        "read follows.txt done a graph of 7 vertices and 6 edges",
    ]
    for text, expected in {"1 triangle": [], "2 components": [], "bfs": ["Frontier size"]}.items():
        entry(page, text).click()
        page.wait_for_url(re.compile(r"\?run=\w+$"))
        page.locator("nav a[aria-current]", has_text=text).wait_for()
        status(page, "done")
        assert charts(page) == expected
    address = page.url
    gimv.degrees(graph)
    page.reload()
    entry(page, "degrees").wait_for()
    assert (page.url, texts(page, "h2")) == (address, ["bfs of follows.txt"])
    entry(page, "Follow the newest run").click()
    page.get_by_role("heading", name="degrees").wait_for()
    page.goto(f"{watched.dashboard_link}?run=gone")
    page.get_by_text("That run is not among the latest").wait_for()


def test_the_page_moves_inside_an_epoch_and_keeps_earlier_runs(watched, page, monkeypatch):
    monkeypatch.setattr("gimv.scheduler.planning.balancer.LONG_EPOCH_SECONDS", 500)
    page.goto(watched.client.dashboard_link)
    page.get_by_role("link", name="gimv").click()
    page.get_by_text("No run yet").wait_for()
    assert page.url == watched.dashboard_link
    gimv.bfs("grid:3", source=0)
    page.get_by_text("Frontier size").wait_for()
    with endless(watched):
        page.locator(".status.running", has_text="Iterating").wait_for()
        seen = set()
        until(lambda: seen.add(page.locator(".tiles b").first.inner_text()) or len(seen) > 2, 90)
        assert charts(page) == ["Residual", "Throughput"]
        entry(page, "bfs").click()
        page.get_by_role("heading", name="bfs").wait_for()
        until(lambda: column(page, "value") == [1, 2, 3, 2, 1])
        page.goto("about:blank")


def test_reading_is_shown_while_it_goes_on_and_so_is_its_failure(watched, page, tmp_path):
    os.mkfifo(path := tmp_path / "slow.txt")
    page.goto(watched.dashboard_link)

    def read():
        with pytest.raises(gimv.InputError):
            gimv.read(path, cluster=watched)

    (thread := threading.Thread(target=read)).start()
    with path.open("w") as pipe:
        assert status(page, "running") == "Reading"
        pipe.write("1 2\n2 3\n4\n")
    thread.join()
    assert re.match("Failed while reading .*slow.txt.*line 3", status(page, "failed"))


def test_replayed_gpu_events_are_drawn_by_host_and_names_stay_text(watched, page):
    events, homes, _ = made_up(MARKUP)
    watched.client.log_event(DASHBOARD_TOPIC, with_a_move(events))
    page.goto(watched.dashboard_link)
    assert f"the worker {MARKUP} died" in status(page, "running")
    assert texts(page, "h2") == [f"pagerank of {MARKUP}"]
    assert texts(page, "nav a")[0].startswith(f"pagerank {MARKUP} running nstart={MARKUP}")
    cpu, gpu = texts(page, "section")
    assert cpu.startswith("cpu-host 25.0% of the work cpu-0 CPU")
    assert gpu.startswith(f"gpu-host 75.0% of the work {MARKUP} GPU")
    assert "copy 12 ms" in gpu
    assert "GPU memory: 190.00 MiB held of 200.00 MiB" in gpu
    assert page.get_by_title("GPU-resident").count() == len(homes.resident)
    assert page.get_by_title("streamed to a GPU").count() == len(homes.streamed)
    assert any(each.startswith("GPU-only speed (estimate)") for each in texts(page, ".tiles div"))
    assert charts(page) == ["Residual", "Throughput", "Share of the arcs"]
    chart = page.locator(".bk-Figure").last
    chart.scroll_into_view_if_needed()
    left, inside = 48, chart.bounding_box()["width"] - 48 - 16
    chart.hover(position={"x": left + 0.6 * inside, "y": 40})
    page.locator(".bk-tooltip-content", has_text=MARKUP).first.wait_for()
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("window.ran") is None


def test_replayed_shards_are_shown_under_their_hosts(watched, page):
    watched.client.log_event(DASHBOARD_TOPIC, made_up(sharded=True)[0])
    page.goto(watched.dashboard_link)
    status(page, "running")
    cpu, gpu = texts(page, "section")
    assert cpu.startswith("cpu-host 25.0% of the work Shard 1 of 2: 25,000,000 arcs of 1 vertex")
    assert gpu.startswith("gpu-host 75.0% of the work Shard 2 of 2: 75,000,000 arcs of 999")
    assert page.get_by_text("The graph is in 2 shards.").count() == 1


@pytest.mark.parametrize("width", [400, 683, 1280])
def test_nothing_is_cut_off_in_a_narrow_window(watched, page, width):
    watched.client.log_event(DASHBOARD_TOPIC, with_a_move(made_up("long_name_" * 8)[0]))
    page.goto(watched.dashboard_link)
    status(page, "running")
    page.set_viewport_size({"width": width, "height": 800})
    if width < 1000:
        entry(page, "pagerank").wait_for(state="hidden")
        page.get_by_text("Runs", exact=True).click()
    entry(page, "pagerank").wait_for()
    parts = page.locator("h2, h3, h4, nav a, .status, .key, .tiles div, .worker > div, .bk-Figure")
    overflowing = """parts => parts.filter(part => part.scrollWidth > part.clientWidth + 1
        || part.getBoundingClientRect().right > innerWidth).map(part => part.innerText)"""
    with suppress(AssertionError):  # bokeh lays its charts out a moment later
        until(lambda: not parts.evaluate_all(overflowing), 10)
    assert parts.evaluate_all(overflowing) == []


@pytest.mark.filterwarnings("ignore:the worker")
def test_a_running_scheduler_with_a_prefix_shows_two_hosts_two_clients_and_a_recovery(
    tmp_path, page, python, monkeypatch, short_epochs
):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with (
        dask_scheduler(tmp_path, "--dashboard-prefix", "/a/b") as scheduler,
        dask_worker(address := scheduler.address, "steady"),
        dask_worker(address, "doomed", host="127.0.0.2", GIMV_SCRATCH=str(elsewhere)) as doomed,
        gimv.Cluster(address, cpu_share=1.0) as cluster,
    ):
        cluster.client.wait_for_workers(2, timeout=100)
        during_the_third_epoch(monkeypatch, doomed.kill)
        assert ring(3000).recoveries == 1
        assert cluster.dashboard_link.endswith("/a/b/gimv")
        assert cluster.client.get_task_stream()  # though nobody had opened the Status tab
        page.goto(cluster.dashboard_link)
        assert "the worker doomed" in status(page, "not-converged")
        assert "Recoveries 1 from a worker's failure" in texts(page, ".tiles div")
        steady, lost = sorted(texts(page, "section"))
        assert steady.startswith("127.0.0.1 100.0% of the work steady CPU")
        assert lost == "127.0.0.2 doomed CPU lost"
        assert column(page, "width").count(2.5) == 1
        done = python("-m", "gimv", "components", "grid:4", "--scheduler", address)
        assert (done.returncode, done.stderr) == (0, "")
        page.get_by_role("heading", name="components").wait_for()
        status(page, "done")
        assert len(texts(page, "nav a")) == 2
        assert page.get_by_role("link", name="gimv").count() == 1
        entry(page, "pagerank").click()
        page.wait_for_url(re.compile(r"/a/b/gimv\?run=\w+$"))
        status(page, "not-converged")


@pytest.mark.filterwarnings("ignore:the worker")
def test_a_run_that_loses_every_worker_has_failed(tmp_path, page):
    with (
        dask_scheduler(tmp_path) as scheduler,
        dask_worker(scheduler.address, "first") as first,
        dask_worker(scheduler.address, "second") as second,
        gimv.Cluster(scheduler.address, cpu_share=1.0) as cluster,
    ):
        cluster.client.wait_for_workers(2, timeout=100)
        page.goto(cluster.dashboard_link)
        with endless(cluster):
            page.get_by_text("iterations so far").wait_for()
            first.kill(), second.kill()
            assert re.match("Failed while .* no worker is left: the worker", status(page, "failed"))
            assert texts(page, ".worker") == ["first CPU lost", "second CPU lost"]
            assert not any("Recoveries" in each for each in texts(page, ".tiles div"))


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_the_page_says_that_it_lost_the_scheduler(tmp_path, page, sent):
    with dask_scheduler(tmp_path, *PRELOAD) as scheduler:
        with Client(scheduler.address) as client:
            client.log_event(DASHBOARD_TOPIC, made_up()[0])
        page.goto(f"{scheduler.root}/gimv")
        status(page, "running")
        page.wait_for_timeout(7000)
        assert not texts(page, "[role=alert]")
        scheduler.process.send_signal(sent)
        page.get_by_role("alert").get_by_text("Lost contact with the scheduler").wait_for()
        assert status(page, "stale") == "Unknown It was iterating when contact was lost."
        assert texts(page, ".state") == ["unknown"]
        if sent == signal.SIGKILL:
            scheduler.process.wait()
        else:
            scheduler.process.send_signal(signal.SIGCONT)
            status(page, "running")
            assert not texts(page, "[role=alert]")


@pytest.mark.parametrize("prefix", ["", "/a/b"])
def test_a_preloaded_tab_is_there_before_any_client(tmp_path, page, python, prefix):
    flags = ["--dashboard-prefix", prefix] * bool(prefix)
    with (
        dask_scheduler(tmp_path, *PRELOAD, *flags) as scheduler,
        dask_worker(scheduler.address, "only"),
    ):
        page.goto(f"{scheduler.root}{prefix}/status")
        page.get_by_role("link", name="gimv").click()
        page.get_by_text("No run yet").wait_for()
        done = python("-m", "gimv", "degrees", "grid:3", "--scheduler", scheduler.address)
        assert done.returncode == 0, done.stderr
        status(page, "done")
        assert page.get_by_role("link", name="gimv").count() == 1


@contextmanager
def proxy(prefix, port):
    """Serves that port under a prefix which the server knows nothing of, as JupyterHub does."""
    inside = f"GET {prefix}/".encode()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                while True:
                    [source, *_], _, _ = select.select([self.request, server], [], [])
                    data = source.recv(1 << 16)
                    if not data or (data.startswith(b"GET ") and not data.startswith(inside)):
                        return
                    target = self.request if source is server else server
                    target.sendall(data.replace(inside, b"GET /", 1))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_a_shared_address_works_behind_a_proxy(watched, page):
    events = made_up()[0]
    watched.client.log_event(DASHBOARD_TOPIC, events)
    gimv.degrees("grid:3")
    port = urlsplit(watched.dashboard_link).port
    with (
        proxy(f"/user/ann/proxy/{port}", port) as root,
        dask.config.set({"distributed.dashboard.link": root + "/user/ann/proxy/{port}/status"}),
    ):
        link = watched.dashboard_link
        assert link == f"{root}/user/ann/proxy/{port}/gimv"
        page.goto(address := f"{link}?run={events[0]['call']}")
        entry(page, "degrees").wait_for()
        assert (page.url, texts(page, "h2")) == (address, ["pagerank of gpu-0"])
        entry(page, "degrees").click()
        status(page, "done")
        assert page.url.startswith(f"{link}?run=")
