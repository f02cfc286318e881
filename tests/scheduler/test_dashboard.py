"""The dashboard's events, its history and who serves it. tests/browser/ has what it shows."""

import json
import os
import pty
import re
import subprocess
import sys
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import dask
import numpy as np
import pytest
from dashboards import CPU, GPU, dask_scheduler, held, made_up
from distributed import Client
from scipy.sparse import csgraph
from support import as_matrix, dask_worker, table, until

import gimv
from gimv.scheduler.dashboard import history, panels, phases, plugin, series, workers
from gimv.scheduler.dashboard.events import MOST_CALLS
from gimv.scheduler.dashboard.history import History
from gimv.tasks.worker.plan import DASHBOARD_TOPIC

extended = pytest.mark.extended


def story_of(events):
    (kept := History()).add(events)
    [story] = kept.stories.values()
    return story


def words(html):
    return " ".join(re.sub("<[^>]*>", " ", html).split())


def test_a_hybrid_run_shows_homes_time_memory_and_the_estimate():
    events, homes, alone = made_up()
    story = story_of(events)
    hosts = panels.hosts(story, story.call)
    squares, resident = re.findall(r'<i title="([^"]+)"', hosts), len(homes.resident)
    assert 0 < resident < 50
    on_gpu = ["streamed to a GPU"] * (75 - resident) + ["GPU-resident"] * resident
    assert squares == ["in memory"] * 25 + on_gpu
    tiles = words(panels.tiles(story, story.call))
    assert "Measured speed 5 G arcs/s" in tiles
    assert alone > 0.014
    assert f"(estimate) \N{ALMOST EQUAL TO} {1e8 / alone / 1e9:.3g} G arcs/s" in tiles
    assert "compute 3 ms copy 12 ms exchange 2 ms waiting 3 ms" in words(hosts)
    assert "compute 15 ms exchange 2 ms waiting 3 ms" in words(hosts)
    assert "GPU memory: 190.00 MiB held of 200.00 MiB" in words(hosts)
    speeds = [ys[-1] for ys in series.throughput(story)["ys"]]
    assert speeds == pytest.approx([25e6 / 0.015, 75e6 / 0.015])
    assert [(ys.min(), ys.max()) for ys in series.shares(story)["ys"]] == [(0, 0.25), (0.25, 1)]


def test_a_gpu_that_was_never_timed_gives_no_estimate():
    story = story_of(made_up(timed=False)[0])
    tiles = panels.tiles(story, story.call)
    assert ("Measured speed" in tiles, "estimate" in tiles) == (True, False)


def test_a_move_is_marked_unless_a_recovery_caused_it():
    _, epoch, *_, failure = made_up()[0]
    reasons = {2: "workers changed", 3: "steady", 4: "rebalance", 5: "workers changed"}
    later = [{**epoch, "at": at, "reason": reason} for at, reason in reasons.items()]
    story = story_of([{**epoch, "at": 0}, {**failure, "at": 1}, *later])
    marks = [(mark.at, mark.kind) for mark in story.marks]
    assert marks == [(1, "failure"), (4, "rebalance"), (5, "rebalance")]


def test_a_failure_is_a_recovery_only_once_work_goes_on():
    events = made_up()[0]
    (kept := History()).add(events)
    kept.lose(GPU)
    [story] = kept.stories.values()
    [[cpu], [gpu]] = workers.by_host(story).values()
    assert (story.recoveries, cpu.is_lost, gpu.is_lost, gpu.blocks) == (0, False, True, {})
    kept.add([{**events[2], "at": 100}])
    assert story.recoveries == 1


def test_each_host_shows_its_shard_until_it_is_lost():
    (kept := History()).add(made_up(sharded=True)[0])
    [story] = kept.stories.values()
    shown = panels.hosts(story, story.call)
    assert "The graph is in 2 shards." in shown
    assert "Shard 1 of 2: 25,000,000 arcs of 1 vertex" in shown
    assert "Shard 2 of 2: 75,000,000 arcs of 999 vertices" in shown
    kept.lose(GPU)
    assert "Shard 2" not in panels.hosts(story, story.call)


def test_a_whole_graph_or_an_older_client_shows_no_shards():
    events = made_up()[0]
    assert events[1].pop("shards") == []
    (kept := History()).add(events)
    [story] = kept.stories.values()
    assert "hard" not in panels.hosts(story, story.call)


def test_the_history_is_bounded_and_keeps_the_call_that_goes_on():
    call, epoch, lap, *_ = made_up()[0]
    (kept := History()).add([call, epoch])
    for step in range(1, 3000):
        kept.add([{**lap, "at": step, "step": step, "value": 1 / step}])
        kept.add([{**call, "call": str(step), "state": "done"}, {**lap, "call": f"late {step}"}])
    story = kept.stories[call["call"]]
    assert len(kept.stories) == MOST_CALLS
    for steps in (sorted(story.curve), [each["step"] for each in story.laps[CPU]]):
        assert len(steps) <= history.MOST_POINTS
        assert (steps[0], steps[-1]) == (1, 2999)
        assert np.diff(steps).max() < 3000 / 50
    kept.abandon("me")
    assert (story.state, kept.stories["2999"].state) == ("abandoned", "done")


def test_compiling_and_placing_are_taken_out_of_the_phase_around_them(monkeypatch):
    clock = iter([2, 12])
    monkeypatch.setattr(phases, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    divided = phases.Phases("reading", 0)
    divided.enter("placing")
    divided.placed(4)
    divided.compiled(CPU, 1)
    divided.compiled(GPU, 3)
    seconds = {"reading": 2, "compiling": 3, "placing": 1, "computing": 6}
    assert divided.sample() == ("computing", seconds)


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
    stories = cluster.client.cluster.scheduler.plugins[plugin.NAME].history.stories
    until(lambda: stories and list(stories.values())[-1].state == state)
    return stories.pop(list(stories)[-1])


@extended
@pytest.mark.parametrize("method", ["frontier", "legacy"])
def test_a_search_gives_the_size_of_every_level(watched, method):
    for name in ("rmat:14", "grid:20", "grid:100"):
        graph = gimv.read(name)
        assert last_story(watched).call["name"] == "read"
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
    assert last_story(watched).call["size"] == (graph.vertices, graph.edges)
    report = gimv.pagerank(graph).report
    curve = last_story(watched, "converged").curve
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
        story = last_story(watched, "converged" if "method" in options else "done")
        assert story.step == report.iterations
        assert story.curve or algorithm is gimv.triangles
        assert "cpu" in panels.hosts(story, story.call)
    names = {task["key"][0] for task in watched.client.get_task_stream()}
    assert {"pagerank-cpu", "triangles-cpu"} <= names


@extended
@pytest.mark.filterwarnings("ignore:labels were still changing")  # as they do on a grid
def test_every_public_function_is_one_entry_with_an_outcome(watched, tmp_path):
    graph = gimv.read("grid:4")
    last_story(watched)
    needed = {
        **dict.fromkeys(("bfs", "sssp", "rwr"), ((), {"source": 0})),
        "shortest_paths": (([(0, 5)],), {}),
        "modularity": ((dict.fromkeys(range(16), 0),), {}),
        "convert": ((tmp_path / "out.csv",), {}),
    }
    functions = {name: getattr(gimv, name) for name in gimv.__all__}
    stories = watched.client.cluster.scheduler.plugins[plugin.NAME].history.stories
    for name, function in functions.items():
        if name == "iterate" or "graph" not in getattr(function, "__annotations__", ()):
            continue
        arguments, options = needed.get(name, ((), {}))
        function(graph, *arguments, **options)
        until(lambda: any(each.state not in (None, "running") for each in stories.values()))
        call = (story := stories.popitem()[1]).call
        assert name not in ("betweenness", "closeness") or not series.applicable(story)
        assert (call["name"], call["label"], stories) == (name, "grid:4", {})
        settled = "done" if call["tolerance"] is None else "converged"
        assert call["state"] == ("not converged" if name == "communities" else settled)
        assert call["outcome"] or name in ("convert", "info")


def test_names_can_be_kept_off_the_dashboard(tmp_path):
    table(("secret-a", "secret-b")).rename(columns={"src": "secret"}).to_csv(
        path := tmp_path / "secret.csv", index=False
    )

    def told():
        with gimv.Cluster(devices="cpu") as cluster:
            graph = gimv.read(path, src="secret", dst="dst")
            gimv.bfs(graph, source="secret-a", target="secret-b")
            with pytest.raises(gimv.InputError):
                gimv.bfs(graph, source="secret-c")
            return [call.collect("me") for call in cluster._session.feed.calls]

    read, found, failed = (call for call, _ in told())
    assert (read["label"], found["options"]) == ("secret.csv", "source=secret-a, target=secret-b")
    assert (failed["state"], "secret-c" in failed["outcome"]) == ("failed", True)
    with dask.config.set({"gimv.dashboard-names": False}):
        hidden = told()
    assert (len(hidden), "secret" in json.dumps(hidden)) == (3, False)


@extended
@pytest.mark.parametrize("lacking", ["gimv.scheduler.dashboard", "bokeh", "dashboard"])
def test_a_scheduler_that_cannot_show_the_page_still_runs(tmp_path, python, lacking):
    flags = ["--no-dashboard"] * (lacking == "dashboard")
    with (
        dask_scheduler(tmp_path, *flags, without=None if flags else lacking) as scheduler,
        Client(address := scheduler.address) as client,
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
    with dask_scheduler(tmp_path, without="gimv") as bare, gimv.Cluster(bare.address) as cluster:
        assert cluster.dashboard_link is None
        assert cluster.client.nthreads() == {}


@extended
def test_hold_keeps_the_page_until_ctrl_c(tmp_path):
    pytest.importorskip("bokeh")
    with held(tmp_path, "components", "grid:3", "-o", "out.csv") as link:
        assert len((tmp_path / "out.csv").read_text().splitlines()) == 10
        assert b'href="gimv"' in build_opener(ProxyHandler({})).open(link, timeout=90).read()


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
