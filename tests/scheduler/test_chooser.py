"""Where traversals run: by priors, and then by timed calls."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import column, start_team

import gimv
from gimv.scheduler.cluster import gpus
from gimv.scheduler.planning import budgets, costs, placement
from gimv.scheduler.planning.chooser import Chooser
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.algorithms.betweenness import Betweenness
from gimv.tasks.algorithms.bfs import Bfs
from gimv.tasks.algorithms.core_number import CoreNumber
from gimv.tasks.algorithms.triangles import Triangles
from gimv.tasks.arrays import chunks
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.manifest import Manifest
from gimv.tasks.operators.union_find import ForestSpec
from gimv.tasks.worker.plan import Cursor, Lap, Timing

MB = 10**6
SEARCH = Bfs(np.zeros(1))


def manifest(vertices=1 << 24):
    return Manifest(vertices, vertices // 2, 32 * vertices, False, None, 0, 0, False)


def workload(spec, vertices=1 << 24):
    """Half of the vertices have 64 arcs each."""
    blocks = [
        Block(rows, rows, 64 * rows.size, 32 * rows.size, (4 * 64 + 8) * rows.size)
        for rows in chunks(vertices // 2, vertices // 128)
    ]
    return Workload(blocks, spec.needs(manifest(vertices)), vertices, vertices // 2)


def pair(load, gpu_bytes):
    return [
        Worker(kind, kind, "here", 14, costs.prior(kind, 14, load), gpu_bytes, cores=16)
        for kind in ("cpu", "gpu")
    ]


def calls(load, workers, count, seconds):
    """Who ran each. ``seconds`` is given the team's name and how often it has run."""
    chooser, teams = Chooser(load), []
    for _ in range(count):
        chooser.begin()
        homes = chooser.decide(workers, 1).placement.homes
        taken = seconds(name := "+".join(homes), teams.count(name))
        lap = Lap(taken / load.needs.steps)
        timing = Timing(Cursor(), "limit", lap, taken, 0, 0, 0, frozenset(), 0, None)
        chooser.learn(dict.fromkeys(homes, timing), taken)
        teams.append(name)
    return teams


@pytest.mark.parametrize("spec", [SEARCH, ForestSpec()])
@given(budget=st.integers(300, 3000))
def test_heads_come_before_resident_blocks_and_fit_the_budget(spec, budget):
    load = workload(spec)
    solo = placement.alone(pair(load, budget * MB)[1], load)
    assert bool(solo) == (budget * MB >= budgets.least_gpu_bytes(load, direct=False))
    assert solo or budget < 512
    for homes in solo.homes.values() if solo else ():
        assert budgets.gpu_block_use(load, homes) + load.needs.vector_bytes < budget * MB
        assert not homes.resident or homes.head_bytes >= load.head_bytes(homes.streamed)


@pytest.mark.parametrize(
    ("spec", "vertices", "budget", "expected"),
    [
        (SEARCH, 1 << 24, 512, ["gpu"]),
        (ForestSpec(), 1 << 24, 512, ["gpu"]),
        (SEARCH, 1 << 24, 100, ["cpu"]),
        (SEARCH, 1 << 10, 80_000, ["cpu"]),
        (CoreNumber(), 1 << 24, 1200, ["cpu"]),
        (Triangles(), 1 << 24, 80_000, ["gpu"]),
        (Triangles(), 1 << 24, 1200, ["gpu"]),
        (Betweenness(np.zeros(500)), 1 << 22, 80_000, ["gpu"]),
    ],
)
def test_the_first_call_goes_by_the_priors(spec, vertices, budget, expected):
    load = workload(spec, vertices)
    chosen = Chooser(load).decide(pair(load, budget * MB), 1).placement
    assert list(chosen.homes) == expected
    assert chosen.assignments[0].worker.threads == 16


def test_a_cold_call_is_not_held_against_a_worker():
    load = workload(SEARCH)
    teams = calls(load, pair(load, 512 * MB), 500, lambda _, before: 0.02 if before else 0.9)
    assert set(teams) == {"gpu"}


@pytest.mark.parametrize(("gpu", "cpu"), [(0.3, 0.2), (0.2, 0.3)])
def test_the_faster_is_found_and_retries_cost_little(gpu, cpu):
    load, seconds = workload(SEARCH), {"gpu": gpu, "cpu": cpu}
    teams = calls(load, pair(load, 512 * MB), 300, lambda name, _: seconds[name])
    assert teams[:4] == ["gpu", "gpu", "cpu", "cpu"]
    assert set(teams[4:50]) == {min(seconds, key=seconds.get)}
    assert set(teams[50:]) == {"gpu", "cpu"}
    assert sum(map(seconds.get, teams)) < 1.02 * 300 * 0.2


def test_a_worker_that_was_busy_gets_the_calls_back():
    load = workload(SEARCH)

    def seconds(name, before):
        return 0.2 if name == "cpu" else 0.4 if before < 2 else 0.1

    assert set(calls(load, pair(load, 512 * MB), 130, seconds)[-10:]) == {"gpu"}


def test_a_trial_that_could_take_long_is_not_made():
    load = workload(Triangles())
    assert set(calls(load, pair(load, 80_000 * MB), 20, lambda *_: 5)) == {"gpu"}


def test_a_gpu_that_streams_is_never_so_far_ahead():
    load = workload(SEARCH)
    teams = calls(load, pair(load, 512 * MB), 9, lambda name, _: 9 if name == "gpu" else 3)
    assert teams[-5:] == ["cpu"] * 5


def test_twins_are_not_each_tried():
    load = workload(SEARCH)
    twins = [replace(pair(load, 0)[0], address=f"cpu{i}", host=str(i)) for i in range(8)]
    assert set(calls(load, twins, 20, lambda *_: 0.1)) == {"cpu0"}


def test_one_search_does_not_wake_a_gpu_that_its_triangles_would():
    large = manifest(gpus.WORTHY_ARCS_PER_CORE * gpus.CPU_COUNT // 16)
    wakes = [gpus.is_worth_a_gpu(each.work(large)) for each in (SEARCH, ForestSpec(), Triangles())]
    assert wakes == [False, False, True]


def test_a_paused_run_is_judged_by_its_sources_so_far():
    load = workload(Betweenness(np.zeros(500)))
    chooser, workers = Chooser(load), pair(load, 80_000 * MB)
    for _ in range(2):
        homes = chooser.decide(workers, 1).placement.homes
        timing = Timing(Cursor(), "paused", Lap(4 / 100), 4, 1, 1, 0, frozenset(), 0, None)
        chooser.learn(dict.fromkeys(homes, timing), 5)
    assert chooser.decide(workers, 1).placement.seconds == pytest.approx(0.04)


def test_a_trial_that_drags_on_is_given_up_midway():
    load = workload(Triangles(), 1 << 20)
    chooser, workers, teams = Chooser(load), pair(load, 100 * MB), []
    slow = "gpu" if "cpu" in Chooser(load).decide(workers, 1).placement.homes else "cpu"
    for _ in range(5):
        chooser.begin()
        left = 1.0
        teams.append([])
        while left > 0:  # in epochs of 4 s
            [name] = chooser.decide(workers, 1).placement.homes
            left -= 4 / (400 if name == slow else 8)
            timing = Timing(
                Cursor(), "paused" if left > 0 else "limit", Lap(4), 4, 0, 0, 0, 0, 0, 0
            )
            chooser.learn({name: timing}, 4)
            teams[-1].append(name)
    assert [len(each) for each in teams] == [2, 6, 2, 2, 2]
    assert sum(each.count(slow) for each in teams) == 4


def test_only_searches_that_cover_the_graph_are_learned_from(cpu):
    graph = gimv.read("grid:40")
    prior = gimv.bfs(graph, source=0, depth_limit=2).report.epochs[0].predicted_seconds
    for options, learns in (({"depth_limit": 2}, False), ({}, True)):
        *_, last = (gimv.bfs(graph, source=0, **options).report for _ in range(3))
        assert (last.epochs[0].predicted_seconds != prior) == learns


@pytest.mark.gpu
def test_calls_follow_the_faster_device(monkeypatch):
    """The clock is made up: whatever a GPU does takes ten seconds."""
    learn, graph = Chooser.learn, gimv.read("rmat:12")
    monkeypatch.setitem(costs.VERTEX_SECONDS, "cpu", 1e-4)

    def slow_gpu(self, timings, seconds):
        learn(self, timings, 10 if self._current.assignments[0].worker.kind == "gpu" else 0.01)

    monkeypatch.setattr(Chooser, "learn", slow_gpu)
    monkeypatch.setattr("gimv.scheduler.planning.chooser.TRIAL_SECONDS", 1e4)
    with start_team(1, 1):
        results = [gimv.components(graph) for _ in range(3)]
    assert [each.report.epochs[0].shares["gpu"] for each in results] == [1, 0, 0]
    assert [each.report.epochs[0].reason for each in results] == ["start", "retry", "steady"]
    np.testing.assert_array_equal(column(results[0]), column(results[-1]))
