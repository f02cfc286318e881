"""The planner's invariants, and the balancer's behaviour on simulated machines."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gimv.scheduler.graphs import profiles
from gimv.scheduler.planning import advice, budgets, costs, placement
from gimv.scheduler.planning.balancer import Knowledge
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.shares import make_shares
from gimv.scheduler.planning.simulation import Simulation
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.arrays import Span
from gimv.tasks.graph.layout import Block
from gimv.tasks.worker.job import Needs

MB = 10**6


def workload(arcs=(4 * MB,) * 120, rows=1000):
    """A band matrix whose last quarter is sparse."""
    count = rows * len(arcs)
    blocks = [
        Block(
            rows=Span(i * rows, (i + 1) * rows),
            columns=Span(max(i - 1, 0) * rows, min((i + 2) * rows, count)),
            arcs=size,
            work=size * (4 if (sparse := 4 * i >= 3 * len(arcs)) else 1),
            nbytes=size * (4 if sparse else 2),
            sparse=sparse,
        )
        for i, size in enumerate(arcs)
    ]
    return Workload(blocks, Needs("float32", 1, 16 * count, 4 * count), count, count)


def worker(name, load, slower=1.0, host="here", **memory):
    kind = name[:3]
    rates = costs.prior(kind, 14, load)
    rates = replace(
        rates, dense=rates.dense * slower, sparse=rates.sparse * slower, link=rates.link * slower
    )
    return Worker(name, kind, host, 14, rates, **{"gpu_bytes": 10**12, **memory})


def teams(epochs):
    return [set(epoch.decision.placement.homes) for epoch in epochs]


@st.composite
def clusters(draw):
    load = workload(draw(st.lists(st.integers(1, 8 * MB), min_size=1, max_size=40)))
    host_bytes = [draw(st.integers(1, 600)) * MB for _ in range(2)]
    workers = []
    for number in range(draw(st.integers(1, 5))):
        name, host = f"{draw(st.sampled_from(['cpu', 'gpu']))}{number}", draw(st.integers(0, 1))
        memory = {"gpu_bytes": draw(st.integers(1, 400)) * MB, "host_bytes": host_bytes[host]}
        workers.append(worker(name, load, draw(st.floats(0.3, 10)), str(host), **memory))
    return load, workers


@settings(max_examples=200)
@given(clusters(), st.none() | st.floats(0, 1))
def test_every_block_has_one_home_within_the_budgets(cluster, share):
    load, workers = cluster
    chosen = (
        placement.best(workers, load) if share is None else placement.fixed(workers, load, share)
    )
    solos = [solo for each in workers if (solo := placement.alone(each, load))]
    if chosen is None:
        assert share is not None or not solos
        return
    team = [each.worker for each in chosen.assignments]
    homes = [(*h.spilled, *h.streamed, *h.resident) for h in chosen.homes.values()]
    assert sorted(block for each in homes for block in each) == list(load.everything)
    for each in chosen.assignments:
        neighbours = [
            other for other in chosen.assignments if other.worker.host == each.worker.host
        ]
        assert (
            sum(budgets.host_use(o.worker, load, o.homes) for o in neighbours)
            <= each.worker.host_bytes
        )
        if each.worker.kind == "gpu":
            used = budgets.gpu_block_use(load, each.homes) + load.needs.vector_bytes
            assert used <= each.worker.gpu_bytes
        else:
            assert not each.homes.streamed
    shares = make_shares(chosen, placement.owners(team, load), load, None)
    owned = sorted(share.owns for share in shares if share.owns)
    assert [0, *(span.stop for span in owned)] == [*(span.start for span in owned), load.vertices]
    assert len(owned) == len({each.host for each in team})
    assert share is not None or chosen.seconds <= min(solo.seconds for solo in solos)


@settings(max_examples=40)
@given(clusters())
def test_steady_timings_give_a_steady_plan(cluster):
    load, workers = cluster
    if placement.best(workers, load):
        simulation = Simulation(load, workers)
        simulation.run(600)
        reasons = [epoch.decision.reason for epoch in simulation.run(300)]
        # An idle worker is tried again now and then, and blocks move back when it does not help.
        assert reasons.count("rebalance") <= 2 * reasons.count("retry")


def test_counts_past_32_bits():
    load = workload([2**30, 2**30, 1])
    assert load.arcs(load.everything) == 2_147_483_649
    chosen = placement.fixed([worker("cpu", load), worker("gpu", load)], load, 0.5)
    assert [load.arcs(homes.blocks) for homes in chosen.homes.values()] == [2**30, 2**30 + 1]


def test_the_least_budget_that_is_asked_for_is_enough():
    load = workload()
    least = budgets.least_gpu_bytes(load, direct=False)
    assert placement.alone(worker("gpu", load, gpu_bytes=least), load)
    assert not placement.alone(worker("gpu", load, gpu_bytes=least - 10), load)


def test_workers_read_only_the_ranges_that_their_blocks_need():
    load = workload()
    team = [worker(f"cpu{i}", load, host=str(i)) for i in range(4)]
    shares = make_shares(placement.fixed(team, load, 1), team, load, None)
    for share in shares:
        [reads], [writes] = share.reads, share.writes
        assert reads.size <= writes.size + 2000 < load.vertices / 1.5


def test_the_cpu_stays_idle_when_the_graph_fits():
    load = workload()
    epochs = Simulation(load, [worker("cpu", load), worker("gpu", load)]).run(20_000, noise=0.05)
    assert teams(epochs) == [{"gpu"}] * len(epochs)


@pytest.mark.parametrize(("cpu", "link"), [(1, 1), (2.5, 1), (1, 3), (0.5, 1.2)])
def test_adaptive_is_near_the_best_fixed_split(cpu, link):
    load = workload()
    team = [worker("cpu", load, cpu), worker("gpu", load, link, gpu_bytes=250 * MB)]
    fixed = [
        Simulation(load, team, cpu_share=share / 40).run(5)[-1].iteration_seconds
        for share in range(36)
    ]
    adaptive = Simulation(load, team).run(200)[-1].iteration_seconds
    assert adaptive <= 1.05 * min(fixed) < fixed[0]


def test_noise_does_not_make_it_oscillate():
    load = workload()
    team = [worker("cpu", load, 1.4), worker("gpu", load, gpu_bytes=250 * MB)]
    epochs = Simulation(load, team).run(5000, noise=0.1)
    assert (
        sum(a.decision.placement.homes != b.decision.placement.homes for a, b in pairwise(epochs))
        <= 3
    )


@pytest.mark.parametrize("start", [0, 30, 75])
def test_a_busy_machine_is_ridden_out_and_a_lasting_slowdown_followed(start):
    record = np.loadtxt(Path(__file__).with_name("busy_machine.txt"))

    def slowdown(name, now):
        lasting = 4 if name == "cpu1" and now > 100 else 1
        return lasting * record[int(20 * (start + now)) % len(record), int(name[-1])]

    load = workload()
    simulation = Simulation(load, [worker("cpu0", load), worker("cpu1", load)])
    epochs = simulation.run(2000, noise=0.05, slowdown=slowdown)
    moves = [each.started for each in epochs if each.decision.reason == "rebalance"]
    assert sum(moment < 100 for moment in moves) <= 10, "with no regard for noise, about 55"
    assert 100 < next(moment for moment in moves if moment > 100) < 103


def test_it_follows_a_slowdown_within_ten_iterations():
    load = workload()
    team = [worker("cpu0", load), worker("cpu1", load)]
    simulation = Simulation(load, team)
    simulation.run(100)
    slow_from = simulation.now + 0.5
    epochs = simulation.run(
        200, slowdown=lambda name, now: 3 if name == "cpu1" and now > slow_from else 1
    )
    best = Simulation(load, [team[0], worker("cpu1", load, 3)]).run(200)[-1].iteration_seconds
    settled = next(e for e in epochs if e.started > slow_from and e.iteration_seconds < 1.15 * best)
    assert settled.started - slow_from < 10 * best


def test_a_dropped_worker_is_tried_again_less_and_less_often():
    load = workload()
    simulation = Simulation(load, [worker("cpu0", load), worker("cpu1", load)])
    epochs = simulation.run(
        6000, slowdown=lambda name, now: 100 if name == "cpu1" and now < 100 else 1
    )
    retries = [epoch.started for epoch in epochs if epoch.decision.reason == "retry"]
    gaps = [later - earlier for earlier, later in pairwise(retries)]
    assert {"cpu0"} in teams(epochs)
    assert 2 <= len(gaps) <= 6
    assert gaps[-1] > 2 * gaps[0]
    assert teams(epochs)[-1] == {"cpu0", "cpu1"}


def test_a_move_must_repay_itself():
    load = workload()
    for iterations, team in ((1, {"cpu0"}), (200, {"cpu0", "cpu1"})):
        simulation = Simulation(load, [worker("cpu0", load)])
        simulation.run(10)
        simulation.workers.append(worker("cpu1", load))
        assert teams(simulation.run(iterations))[-1] == team


def test_memory_is_suspected_when_small_workers_vanish():
    load = workload()
    assert "memory" in str(advice.desertion("it left", [worker("cpu", load, own_bytes=MB)], load))
    assert "memory" not in str(advice.desertion("it left", [worker("cpu", load)], load))


def test_profiles_are_remembered_and_damage_is_ignored():
    load = workload()
    known = Knowledge(worker("cpu", load, 2).rates, measured=True, idle=1.5)
    profiles.remember("test device", load, known)
    assert profiles.recall("test device", load) == known
    assert profiles.recall("test device", workload((4 * MB,) * 240)) == replace(
        known, measured=False
    )
    assert profiles.recall("another device", load) is None
    for damage in ("{", "[]", '{"1 2 3": {"rates": {}}}'):
        profiles._path("test device", load).write_text(damage)
        assert profiles.recall("test device", load) is None
