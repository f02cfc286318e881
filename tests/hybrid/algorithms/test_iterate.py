"""`gimv.iterate`, starting with the examples in its manual."""

import math
import re

import networkx as nx
import numpy as np
import pytest
from support import ROOT, column, distance, random_matrix, scipy_labels, scipy_pagerank, table

import gimv
from gimv.scheduler.planning import balancer
from gimv.tasks.worker.plan import Pace

MATRIX = random_matrix(3000, 9000, weighted=True)
EXAMPLES = {"gimv": gimv, "math": math}  # no worker can import these functions, as in a notebook
for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/iterate.md").read_text(), re.S):
    exec(example, EXAMPLES)
COPY = {"initial": 0, "combine2": lambda weight, value: value, "combine_all": "max", "assign": max}


@pytest.mark.parametrize(
    "team",
    ["cpu1", *(pytest.param(each, marks=pytest.mark.gpu) for each in ("gpu1", "both2"))],
    indirect=True,
)
@pytest.mark.usefixtures("team")
class TestEveryDevice:
    def test_the_manual(self, monkeypatch):
        monkeypatch.setattr(balancer, "SHORT_EPOCH_SECONDS", 0)
        graph, network = (
            gimv.read(MATRIX),
            nx.from_scipy_sparse_array(MATRIX, create_using=nx.DiGraph),
        )
        katz = nx.katz_centrality(network, 0.01, tol=1e-14, normalized=False, weight="weight")
        assert distance(EXAMPLES["katz"](graph, 0.01), [katz[v] for v in range(3000)]) < 1e-5
        assert distance(EXAMPLES["pagerank"](graph), scipy_pagerank(MATRIX)) < 1e-5
        labels = EXAMPLES["least_label"](gimv.read(MATRIX != 0, undirected=True))
        np.testing.assert_array_equal(column(labels), scipy_labels(MATRIX))
        roads = gimv.read(table(("a", "b", 4), ("a", "c", 5), ("c", "b", -3), ("d", "a", 1)))
        assert column(EXAMPLES["bellman_ford"](roads, "a")).tolist() == [0, 2, 5, math.inf]
        with pytest.raises(gimv.ConvergenceError):
            EXAMPLES["katz"](graph, 1e30)
        with pytest.raises(gimv.ConvergenceError):
            EXAMPLES["bellman_ford"](gimv.read(table((1, 2, 1), (2, 1, -2))), 1)

    def test_vectors_and_arithmetic_are_pythons(self):
        def assign(old, arriving, v):
            a, b = old[0], v.b
            real = np.floor(np.sqrt(abs(a)) + np.log2(2.0**b) // 2 + a / 4 % 1.5)
            return [a // b, a % b, ~a + b**3, real, *np.minimum(old, arriving)[4:]]

        start = np.array([[a, 0, 0, 0, a, -a] for a in (-7, 7, -7, 7)])
        options = {"initial": start, "assign": assign, "arrays": {"b": [3, 3, -3, -3]}, "width": 6}
        found = gimv.iterate(table((0, 1), (2, 3)), **COPY | options, dtype="int64", iterations=1)
        expected = [
            assign(
                old,
                start[row - row % 2] if row % 2 else np.full(6, -(2**63)),
                type("V", (), {"b": b}),
            )
            for row, (old, b) in enumerate(zip(start, [3, 3, -3, -3], strict=True))
        ]
        assert found.to_pandas().iloc[:, 1:].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("initial", "factors", "epoch"),
    [([1, 1e-12], [-1, 0.9], 8), ([1, 1e-100], [0.5, -1e20], 1)],
    ids=["falls by its last digit", "falls and then overflows"],
)
def test_a_residual_that_predicts_no_end(initial, factors, epoch, monkeypatch):
    """The run estimates the iterations left from the residual's fall in an epoch."""
    monkeypatch.setattr(balancer.Balancer, "_pace", lambda *_: Pace(0, least_iterations=epoch))
    options = {
        "initial": initial,
        "assign": lambda old, _, v: old * v.by,
        "arrays": {"by": factors},
    }
    with gimv.Cluster(devices="cpu", dashboard=False), pytest.raises(gimv.ConvergenceError):
        gimv.iterate(table((0, 1)), **COPY | options, max_iter=200)


@pytest.mark.parametrize(
    ("alpha", "message"),
    [
        (100, r"^value diverged, and was stopped at iteration 1\d\d\. Check"),
        (0.55, "in 1000 iterations, and seems to diverge: the residual grew from"),
        (0.4999, "Raise max_iter or tol"),
    ],
)
def test_only_a_run_that_could_converge_is_told_to_go_on(cpu, alpha, message):
    with pytest.raises(gimv.ConvergenceError, match=message) as caught:
        EXAMPLES["katz"]("grid:2", alpha)
    assert ("max_iter" in str(caught.value)) == (alpha < 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"assign": lambda old, new: math.exp(old)},
            "cannot compile assign of value: .*math module",
        ),
        ({"assign": lambda old, new, v: v.missing}, "cannot compile assign of value: .*missing"),
        ({"combine_all": "or"}, "combine_all of float64 must be sum, min or max"),
        ({"dtype": "int8"}, "dtype must be"),
        ({"initial": [1, 2, 3]}, "initial needs a number for each of the 2 vertices"),
        ({"initial": {"z": 1}}, "initial names the vertex z"),
        ({"initial": [0.5, 1], "dtype": "int32"}, "initial has 0.5, which is no int32"),
        ({"initial": lambda v: v.id}, "v.id needs integer ids"),
        ({"parameters": {"id": 1}}, "v.id cannot be defined"),
        (
            {"combine2": lambda weight, value: weight, "dtype": "int64"},
            "the weights do not fit in int64",
        ),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gimv.InputError, match=message):
        gimv.iterate(table(("a", "b", 0.5)), **COPY | options)
