"""Placing blocks on shards, routing the vector, and moving rows between hosts."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_planner import MB, worker, workload

from gimv.scheduler.planning import placement, sharding
from gimv.scheduler.planning.shares import make_shares
from gimv.scheduler.planning.simulation import Simulation
from gimv.scheduler.planning.workload import HostBlocks, Workload
from gimv.tasks.arrays import Span, clip, union, without
from gimv.tasks.exchange.routes import routes_of
from gimv.tasks.graph.shard import ROW_ARCS, divide_rows


def in_shards(load, cuts):
    rows = load.connected // len(load.blocks)
    shards = [
        HostBlocks(str(host), Span(rows * start, rows * stop), range(start, stop))
        for host, (start, stop) in enumerate(pairwise([0, *cuts, len(load.blocks)]))
    ]
    return Workload(load.blocks, load.needs, load.vertices, load.connected, shards)


@st.composite
def clusters(draw):
    arcs = draw(st.lists(st.integers(1, 8 * MB), min_size=1, max_size=30))
    cuts = sorted(draw(st.lists(st.integers(0, len(arcs)), min_size=1, max_size=4)))
    load = in_shards(workload(arcs), cuts)
    kinds = st.lists(st.sampled_from(["cpu", "gpu"]), min_size=1, max_size=3)
    workers = [
        worker(f"{kind}{shard.host}{number}", load, draw(st.floats(0.3, 10)), shard.host)
        for shard in load.shards
        for number, kind in enumerate(draw(kinds))
    ]
    return load, workers


@given(clusters(), st.none() | st.floats(0, 1))
def test_blocks_stay_on_their_hosts_and_the_vector_crosses_to_each_once(cluster, cpu_share):
    load, workers = cluster
    chosen = placement.best(workers, load)
    if cpu_share is not None:
        chosen = placement.fixed(workers, load, cpu_share)
    for shard in load.shards:
        theirs = [each for each in chosen.assignments if each.worker.host == shard.host]
        assert [block for each in theirs for block in each.homes.blocks] == list(shard.blocks)

    team = [each.worker for each in chosen.assignments]
    shares = make_shares(chosen, placement.owners(team, load), load, None)
    routes = [routes_of(shares, me) for me in range(len(shares))]
    has, crossed = [[share.owns] if share.owns else [] for share in shares], Counter()
    for phase in ("first", "then"):
        for me, route in enumerate(routes):
            for peer, spans in getattr(route, phase).items():
                assert me in routes[peer].senders
                assert union([*has[me], *spans]) == union(has[me])
                has[peer] += spans
                if shares[peer].host != shares[me].host:
                    crossed[shares[peer].host] += sum(span.size for span in spans)
    assert all(union([*has[me], *share.reads]) == union(has[me]) for me, share in enumerate(shares))
    assert max(crossed.values(), default=0) < load.connected


def test_a_gpu_and_a_cpu_share_each_hosts_blocks():
    load = in_shards(workload(), [60])
    memory = {"gpu_bytes": 100 * MB}
    workers = [
        worker(kind + host, load, host=host, **memory) for host in "01" for kind in ("cpu", "gpu")
    ]
    assert len(Simulation(load, workers).run(300)[-1].decision.placement.assignments) == 4


@pytest.mark.parametrize(
    ("slower", "remaining", "parts"),
    [(3, 10**4, [3, 1]), (3, 10, None), (1.1, 10**6, None)],
)
def test_rows_move_only_when_that_repays(slower, remaining, parts):
    load = workload()
    blocks = [replace(block, work=block.arcs, sparse=False) for block in load.blocks]
    load = in_shards(Workload(blocks, load.needs, load.vertices, load.connected), [60])
    chosen = placement.best([worker("cpu0", load, 1, "0"), worker("cpu1", load, slower, "1")], load)
    found = sharding.better_parts(chosen, load, [1, 1], remaining)
    assert found is None if parts is None else found[0] / found[1] == pytest.approx(3)


def test_a_host_without_room_takes_no_rows():
    assert sharding.fits([1, 1], [3, 1], [400, 0], 1000)
    assert not sharding.fits([1, 1], [3, 1], [200, 10**6], 1000)
    assert sharding.count_shards(1000, [999, 500, 500]) == 3
    assert sharding.count_shards(1000, [999, 800, 10]) == 2
    assert sharding.count_shards(1000, [1000, 500, 500]) == 1


@given(
    st.lists(st.integers(0, 99), max_size=50), st.lists(st.floats(0.1, 9), min_size=1, max_size=5)
)
def test_rows_are_divided_to_within_one(degrees, parts):
    offsets = np.cumsum([0, *degrees])
    spans = divide_rows([offsets], parts)
    assert [row for span in spans for row in range(*span)] == list(range(len(degrees)))
    loads = np.array(degrees) + ROW_ARCS
    for span, part in zip(spans, parts, strict=True):
        assert abs(loads[span.slice].sum() - loads.sum() * part / sum(parts)) <= 99 + ROW_ARCS


@given(*[st.tuples(st.integers(0, 9), st.integers(0, 9)).map(lambda ends: Span(*sorted(ends)))] * 2)
def test_a_span_is_what_lies_in_a_window_and_what_lies_outside(span, window):
    parts = [*clip([span], window), *without([span], window)]
    assert sorted(index for part in parts for index in range(*part)) == list(range(*span))
