"""SuiteSparse:GraphBLAS through python-graphblas, on all cores. The algorithms are ours."""

from typing import Any

import graphblas as gb
import numpy as np

from gimv._bench.catalog import ALPHA
from gimv._bench.contenders.arrays import both_ways
from gimv._bench.contenders.protocol import Given, Run, TextFile, iterate

PULL_SHARE = 0.05  # of the arcs: a frontier with more is searched from the unreached side


def start(given: Given) -> None:
    gb.ss.config["nthreads"] = given.threads


def _matrix(given: Given, side: str) -> Any:
    """Without weights it stores one value for all entries."""
    values = given.arrays.get("weights", np.float32(1))
    return gb.Matrix.from_csr(*given.csr(side), values, ncols=given.facts.vertices)


def _outgoing(given: Given) -> Any:
    return _matrix(given, "out")


def _transposed(given: Given) -> Any:
    return _matrix(given, "in")


def _incoming(given: Given) -> Any:
    return given.built(_transposed if given.facts.directed else _outgoing)


def _rank(incoming: Any, degrees: Any, iterations: int | None) -> Any:
    count, plus = len(degrees), gb.binary.plus
    shares = gb.Vector.from_dense((ALPHA / np.maximum(degrees, 1)).astype(np.float32))
    passing = gb.Vector.from_dense(np.where(degrees > 0, ALPHA, 0.0))
    has_sinks = not degrees.all()

    def step(scores: Any) -> Any:
        passed = passing.inner(scores).new().value if has_sinks else ALPHA
        new = gb.Vector.from_scalar((1 - passed) / count, count, "FP32")
        sent = scores.ewise_mult(shares, gb.binary.times).new()
        new(plus) << incoming.mxv(sent, gb.semiring.plus_second)
        return new

    def change(old: Any, new: Any) -> float:
        return float(gb.unary.abs(old.ewise_mult(new, gb.binary.minus)).reduce().new().value)

    return iterate(step, change, gb.Vector.from_scalar(1 / count, count, "FP32"), iterations).wait()


def pagerank(given: Given) -> Run:
    incoming, degrees = _incoming(given), np.diff(given.csr()[0])
    calls = {"plus_second": lambda: _rank(incoming, degrees, given.iterations)}
    return Run("float32 iteration", calls, lambda scores: scores.to_dense())


def from_file(file: TextFile) -> None:
    gb.ss.config["nthreads"] = file.threads
    src, dst, count = file.read()
    if not file.directed:
        src, dst = both_ways(src, dst)
    incoming = gb.Matrix.from_coo(dst, src, np.float32(1), nrows=count, ncols=count)
    file.write(_rank(incoming, np.bincount(src, minlength=count), None).to_dense())


def components(given: Given) -> Run:
    """FastSV: hook each tree under the least grandparent beside it, and halve the paths."""
    sides = [given.built(_outgoing), *([given.built(_transposed)] if given.facts.directed else [])]

    def call() -> Any:
        parents = np.arange(given.facts.vertices, dtype=np.int32)
        grandparents = parents.copy()
        while True:
            offered, least = gb.Vector.from_dense(grandparents), gb.Vector.from_dense(grandparents)
            for matrix in sides:
                least(gb.binary.min) << matrix.mxv(offered, gb.semiring.min_second["INT32"])
            lowest = least.to_dense()
            np.minimum.at(parents, parents.copy(), lowest)
            np.minimum(parents, lowest, out=parents)
            before, grandparents = grandparents, parents[parents]
            if np.array_equal(before, grandparents):
                return grandparents

    return Run("components", {"FastSV": call})


def _distances(found: Any) -> Any:
    return found.to_dense(np.inf, np.float64)


def bfs(given: Given) -> Run:
    outgoing, facts = given.built(_outgoing), given.facts
    incoming = given.built(_transposed) if facts.directed else outgoing
    degrees, reach = gb.Vector.from_dense(np.diff(given.csr()[0])), gb.semiring.any_pair["BOOL"]

    def call(*, pulling: bool) -> Any:
        depths, depth = gb.Vector("INT32", facts.vertices), 0
        frontier = gb.Vector.from_coo([facts.source], True, size=facts.vertices)
        while frontier.nvals:
            depths(frontier.S) << depth
            depth += 1
            arcs = pulling and degrees.inner(frontier, gb.semiring.plus_first).new().value
            if arcs > PULL_SHARE * facts.arcs:
                frontier(~depths.S, replace=True) << incoming.mxv(frontier, reach)
            else:
                frontier(~depths.S, replace=True) << frontier.vxm(outgoing, reach)
        return depths.wait()

    calls = {"push": lambda: call(pulling=False), "push and pull": lambda: call(pulling=True)}
    return Run("bfs", calls, _distances)


def sssp(given: Given) -> Run:
    outgoing, facts = given.built(_outgoing), given.facts

    def call() -> Any:
        distances = gb.Vector.from_scalar(np.inf, facts.vertices, "FP64")
        frontier = gb.Vector.from_coo([facts.source], 0.0, size=facts.vertices)
        while frontier.nvals:
            distances(gb.binary.min) << frontier
            offers = frontier.vxm(outgoing, gb.semiring.min_plus).new()
            frontier = offers.dup(mask=offers.ewise_mult(distances, gb.binary.lt).new().V)
        return distances.wait()

    return Run("sssp", {"Bellman-Ford from a frontier": call}, _distances)
