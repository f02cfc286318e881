"""Similarity, against sets of neighbours and against SciPy's matrix product."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import random_matrix, start_team, table

import gimv
from gimv._running import on_host
from gimv.tasks.operators import common_neighbours, slab_layout

pytestmark = pytest.mark.usefixtures("cpu")
MEASURES = {
    "jaccard": lambda a, b, near: len(a & b) / len(a | b),
    "overlap": lambda a, b, near: len(a & b) / min(len(a), len(b)),
    "cosine": lambda a, b, near: len(a & b) / math.sqrt(len(a) * len(b)),
    "adamic-adar": lambda a, b, near: sum(1 / math.log(len(near[w])) for w in a & b),
}
PAIRS = st.lists(st.tuples(st.integers(0, 14), st.integers(0, 14)), min_size=1, max_size=50)


@settings(max_examples=60)
@given(PAIRS, PAIRS, st.sampled_from(list(MEASURES)), st.sampled_from([None, 1, 3, 6]), st.data())
def test_any_small_graph(edges, pairs, measure, top, data):
    graph = gimv.read(table(*edges), directed=data.draw(st.booleans()), vertices=range(15))
    near = [{u + w - v for u, w in edges if v in (u, w)} - {v} for v in range(15)]
    options = {"measure": measure, "exclude_adjacent": data.draw(st.booleans())}

    def rows(pairs):
        return [
            (u, v, MEASURES[measure](near[u], near[v], near) if near[u] & near[v] else 0)
            for u, v in pairs
            if u != v and not (options["exclude_adjacent"] and v in near[u])
        ]

    def check(result, expected):
        found = list(result.to_pandas().itertuples(index=False, name=None))
        assert [row[2] for row in found] == pytest.approx([row[2] for row in expected])
        if measure != "adamic-adar":  # whose ties depend on the order of a sum
            assert [row[:2] for row in found] == [row[:2] for row in expected]

    check(gimv.similarity(graph, pairs=pairs, **options), rows(pairs))
    sources = data.draw(st.none() | st.sets(st.integers(0, 14), min_size=1))
    ranked = [
        sorted(rows((u, v) for v in range(15)), key=lambda row: -row[2])
        for u in sorted(sources or range(15))
    ]
    best = [row for each in ranked for row in each[:top] if row[2]]
    check(gimv.similarity(graph, source=sources, top=top, **options), best)


def test_hubs_in_many_steps(monkeypatch):
    monkeypatch.setattr(common_neighbours, "LANE_LOAD", 1 << 14)
    arcs = random_matrix(2000, 8000)
    edges = sparse.csr_array(
        sparse.triu(arcs + arcs.T, 1) + sparse.tril(arcs + arcs.T, -1), dtype=float
    )
    shared, degrees = (edges @ edges).toarray(), edges.sum(axis=1)
    scores = shared / np.maximum(degrees[:, None] + degrees - shared, 1)
    np.fill_diagonal(scores, 0)
    found = gimv.similarity(graph := gimv.read(arcs), top=5).to_pandas()
    best = np.argsort(-scores, kind="stable")[:, :5]
    assert found["vertex"].tolist() == best[np.take_along_axis(scores, best, 1) > 0].tolist()
    np.testing.assert_array_equal(found["score"], scores[found["source"], found["vertex"]])
    assert gimv.similarity(graph, pairs=found).to_pandas().equals(found)


@pytest.mark.gpu
@pytest.mark.parametrize("gpu_memory", [None, 500_000, 1000])
def test_a_gpu_gives_the_same_rows_within_its_budget(cpu, distributed, gpu_memory):
    arcs, pairs = (
        random_matrix(5000, 120_000),
        np.random.default_rng(0).integers(0, 5000, (9000, 2)),
    )
    calls = [{"measure": each, "source": range(0, 5000, 50)} for each in MEASURES]
    calls += [{"measure": "adamic-adar", "pairs": pairs, "exclude_adjacent": True}]
    expected = [gimv.similarity(arcs, cluster=cpu, **call).to_arrow() for call in calls]
    graph = gimv.read(arcs + arcs.T, undirected=True, cluster=cpu)
    with start_team(0, 1, distributed=distributed, gpu_memory=gpu_memory):
        for call, rows in zip(calls, expected, strict=True):
            found = gimv.similarity(graph, **call)
            assert found.to_arrow() == rows
            story, report = found.report.explain(), found.report
            assert ("on the GPU" in story, report.recoveries) == (gpu_memory != 1000, 0)
            assert ("do not fit" in story) == (gpu_memory == 500_000)
            assert all(each.gpu_bytes <= (gpu_memory or 1e12) for each in report.workers)


@pytest.mark.gpu
def test_a_gpu_uses_the_arcs_that_it_has_built(cpu, monkeypatch):
    monkeypatch.setattr("gimv.scheduler.graphs.input.SMALL_EDGES", 0)
    edges = table(*np.random.default_rng(0).integers(0, 400, (3000, 2)))
    expected = gimv.similarity(gimv.read(edges, undirected=True, cluster=cpu), cluster=cpu)
    with start_team(0, 1):
        gimv.components("grid:2")  # so that it is awake
        graph = gimv.read(edges, undirected=True)
        assert gimv.similarity(graph).to_arrow() == expected.to_arrow()
        assert graph._stored.private.on_device


@pytest.mark.gpu
def test_a_gpu_is_chosen_only_for_work_that_repays_it(monkeypatch):
    monkeypatch.setattr(on_host, "LEAST_GPU_WORK", 10_000)
    with start_team(1, 1):
        graph = gimv.read("rmat:10", undirected=True)
        assert "on the GPU" in gimv.similarity(graph).report.explain()
        for call in ({"source": 0}, {"pairs": [(0, 1)]}, {"top": None}):
            assert "on the cores" in gimv.similarity(graph, **call).report.explain()


def test_what_a_gpu_would_gain():
    def work(name, sources=1 << 20, top=10, gpu_memory=None):
        stored = gimv.read(name, undirected=True)._stored
        sample = np.arange(stored.manifest.vertices)
        return slab_layout.gpu_work_of_sources(top, sample, sources, gpu_memory, stored)

    assert work("rmat:12") > work("rmat:12", gpu_memory=100_000) > 0
    assert work("rmat:12", sources=1) == work("rmat:12", top=None) == work("grid:60") == 0


def test_accounts_that_share_devices():
    logins = pd.DataFrame({"account": [1, 1, 2, 2, 3], "device": [1, 2, 1, 2, 2]})
    found = gimv.similarity(gimv.read(logins, bipartite=True), source="account:1")
    assert found.to_pandas().to_numpy().tolist() == [
        ["account:1", 2, "account", 1.0],
        ["account:1", 3, "account", 0.5],
    ]
    assert found.plot().axes[0].get_xlabel() == "jaccard"


def test_what_is_refused():
    with pytest.raises(gimv.InputError, match="either source or pairs"):
        gimv.similarity("grid:2", source=0, pairs=[(0, 1)])
    with pytest.raises(gimv.InputError, match="measure must be jaccard, overlap"):
        gimv.similarity("grid:2", measure="dice")
    star = gimv.read(table(*((0, leaf) for leaf in range(1, 5000))), undirected=True)
    with gimv.Cluster(host_memory="20MB"), pytest.raises(gimv.InputError, match="result so far"):
        gimv.similarity(star, top=None)


def test_the_command(python):
    done = python("-m", "gimv", "similarity", "grid:3", "--source", "0", "--top", "1", "-o", "-")
    assert done.stdout == "source,vertex,score\n0,4,0.5\n"
