"""The operators on each device, with cores and betweenness. This is a file to sanitize."""

import networkx as nx
import numpy as np
import pytest
from compilers import check_compiles
from hypothesis import given, settings
from hypothesis import strategies as st
from support import as_networkx, from_arcs, random_matrix, run_alone

import gimv
from gimv.tasks.algorithms import strong_components
from gimv.tasks.algorithms.betweenness import Betweenness
from gimv.tasks.algorithms.bfs import Bfs
from gimv.tasks.algorithms.closeness import Closeness
from gimv.tasks.algorithms.communities import LabelPropagation
from gimv.tasks.algorithms.core_number import CoreNumber
from gimv.tasks.algorithms.push_pagerank import PushPageRank
from gimv.tasks.algorithms.radius import Radius
from gimv.tasks.algorithms.sssp import Sssp
from gimv.tasks.arrays import Span
from gimv.tasks.compiler.functions import Field, Signature, bind
from gimv.tasks.devices.cpu import operators, tarjan
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.devices.gpu.sources import operator_source
from gimv.tasks.devices.operator_kernels import Advance, FrontierSize
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.operators import levels, search
from gimv.tasks.system.threads import NO_TICKET, Pool


def thin_up_to(patch, load):
    for module in (levels, search):
        patch.setattr(module, "HOST_LOAD", load)
        patch.setattr(module, "ONE_CORE_LOAD", 0)


def check_cores(graph, device, streamed):
    plain = as_networkx(graph)
    plain.remove_edges_from(nx.selfloop_edges(plain))
    found = run_alone(CoreNumber(), graph, device, streamed)[0]["core_number"]
    assert dict(enumerate(found)) == nx.core_number(plain)


def check_betweenness(graph, sources, device, streamed):
    theirs = as_networkx(graph).to_directed()
    for weighted in {False, graph.weighted}:
        algorithm = Betweenness(np.array(sources), weighted=weighted)
        found, answer, _ = run_alone(algorithm, graph, device, streamed)
        expected = np.zeros(graph.vertices)
        for source in sources:  # NetworkX's public functions cannot be given the sources
            steps = nx.algorithms.centrality.betweenness
            paths = steps._single_source_dijkstra_path_basic(theirs, source, weighted and "weight")
            steps._accumulate_basic(expected, *paths[:3], source)
        np.testing.assert_allclose(found["betweenness"], expected, rtol=1e-9)
        assert not answer.findings["lost"]


@settings(max_examples=40)
@given(
    edges=st.lists(
        st.tuples(st.integers(0, 70), st.integers(0, 70), st.integers(1, 4)),
        min_size=1,
        max_size=200,
    ),
    fold=st.sampled_from([5, 33, 99]),
    dtype=st.sampled_from([bool, "int64", "float32"]),
    directed=st.booleans(),
    sources=st.sets(st.integers(0, 99), min_size=1, max_size=4),
    streamed=st.sampled_from([0, 0.5]),
    thin=st.sampled_from([0, 12, 1000]),
)
def test_any_graph(device, edges, fold, dtype, directed, sources, streamed, thin):
    src, dst, weights = np.array(edges).T
    matrix = from_arcs(src % fold, dst % fold, weights.astype(dtype))
    graph = gimv.read(matrix, directed=directed, duplicates="min")
    with pytest.MonkeyPatch.context() as patch:
        thin_up_to(patch, thin)
        check_betweenness(graph, sorted({s % graph.vertices for s in sources}), device, streamed)
        if not directed:
            check_cores(graph, device, streamed)


@pytest.mark.parametrize("streamed", [0, 0.5])
def test_hubs_and_a_long_tail(device, streamed, monkeypatch):
    if streamed and device.kind == "cpu":
        pytest.skip("a CPU has all its rows")
    thin_up_to(monkeypatch, 100)
    monkeypatch.setattr(operators, "THREAD_LOAD", 100)
    head, rng = random_matrix(6000, 40_000).tocoo(), np.random.default_rng(0)
    src, dst = np.r_[head.row, 5999:6500], np.r_[head.col, 6000:6501]
    matrix = from_arcs(src, dst, rng.integers(1, 4, len(src)))
    graph = gimv.read(matrix, undirected=True, duplicates="min")
    check_cores(graph, device, streamed)
    check_betweenness(graph, [7, 6500], device, streamed)
    check_betweenness(gimv.read(matrix), [int(head.row[0])], device, streamed)


@pytest.mark.parametrize("balance", ["local", "even", "strided"])
def test_arcs_are_numbered_past_32_bits(device, balance):
    """As those of a worker whose rows come late in a graph of 5 G arcs."""
    first, count, kernels = 5 * 2**30 + 3, 3000, device.operators
    offsets = device.upload(first + np.array([0, count - 1, count]))
    columns = device.upload(np.r_[2 : count + 1, 0].astype(np.uint32))
    weights = device.upload(np.arange(count) + 0.5)
    rows = Rows(Span(0, 2), offsets, columns, weights, first)
    sums, reached = device.xp.zeros(count + 1), device.xp.zeros(1, np.uint32)

    offer = bind(lambda u, v, weight: weight, Signature(3, "float64", weight="float64"))
    listed = rows._replace(vertices=device.upload(np.array([1, 0], np.uint32)))
    step = Advance(offer, "sum", kernels.address(sums), 0)
    kernels.advance(step, listed, FrontierSize(2, count, count - 1), balance)
    assert sums.tolist() == [count - 0.5, 0, *(np.arange(count - 1) + 0.5)]

    firsts = device.upload(np.array([2, 0], np.uint32))
    last = bind(lambda u, v, _: u == count, Signature(3))
    kernels.find(last, rows, kernels.address(reached), firsts, 0)
    assert reached.tolist() == [1]


def test_tarjan_stops_when_its_tickets_are_taken_away():
    class Stopping(Pool):
        def spread(self, work, most, tickets=None):
            tickets[0] = NO_TICKET  # as `interrupt` does
            return super().spread(work, most, tickets)

    stored = gimv.read(from_arcs(np.arange(50_000), np.arange(1, 50_001), None))._stored
    for pool, labelled in ((Stopping(), 0), (Pool(), 50_001)):
        labels = np.full(50_001, NO_VERTEX, np.uint32)
        tarjan.label_depth_first(stored.outgoing, labels, pool)
        assert np.count_nonzero(labels != NO_VERTEX) == labelled


def test_a_function_is_traced_once_whatever_it_closes_over():
    def call(field, shift):
        return bind(lambda v: field[v] + shift, Signature(1))

    one, other = (Field(None, address, "int64", None) for address in (64, 128))
    assert call(one, 1).traced is call(other, 2).traced is not call(one, 1.0).traced
    assert call(other, 2).words() == (128, 2)


def test_what_a_function_may_not_do_is_named():
    field, table = Field(None, 0, "int64", None), {}
    with pytest.raises(TypeError, match="only at its own vertex"):
        bind(lambda v: field.__setitem__(v + 1, 0), Signature(1))
    with pytest.raises(TypeError, match="only a vertex function"):
        bind(lambda u, v, _: field.__setitem__(u, 0), Signature(3))
    with pytest.raises(TypeError, match="cannot close over a dict"):
        bind(lambda v: table[v], Signature(1))


@pytest.mark.extended
@pytest.mark.parametrize("architecture", ["sm_75", "gfx90a", "gfx1100"])
def test_every_algorithms_functions_compile_for_a_gpu(monkeypatch, architecture):
    device, sources = CpuDevice(), set()

    def watch(name, source):
        real = getattr(device.operators, name)
        spy = lambda *given: (sources.add(source(*given)), real(*given))[1]  # noqa: E731
        monkeypatch.setattr(device.operators, name, spy)

    watch("map", lambda call, *rest: ("map.cu", call.traced, rest[-1] or "sum", False))
    watch("advance", lambda step, *_: ("expand.cu", step.offer.traced, step.merge, step.pulls))
    watch("find", lambda call, *_: ("find.cu", call.traced, "first", False))
    thin_up_to(monkeypatch, 0)
    monkeypatch.setattr(strong_components, "SERIAL_LOAD", 0)
    monkeypatch.setattr("gimv.tasks.algorithms.sssp.MOST_IN_HEAP", 0)
    graph = gimv.read(random_matrix(3000, 9000, weighted=True))
    hub = gimv.degrees(graph).top(1)["vertex"].to_numpy()
    for algorithm in (
        *(Bfs(hub), Sssp(hub, "float64"), strong_components.StrongComponents()),
        *(PushPageRank(0.85, 0.1, 9, None, weighted=True), LabelPropagation(1), Radius(False)),
        *(Betweenness(hub), Betweenness(hub, weighted=True)),
        *(Closeness(hub), Closeness(hub, harmonic=True, weighted=True), Closeness(np.arange(99))),
    ):
        run_alone(algorithm, graph, device)
    run_alone(CoreNumber(), graph.to_undirected(duplicates="min"), device)
    assert len(sources) > 30
    for each in sources:
        check_compiles(architecture, operator_source, *each)
