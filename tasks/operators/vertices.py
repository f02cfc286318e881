"""The operators that call a function on some vertices. It may write its own vertex's fields."""

from typing import Any

import numpy as np

from gimv.tasks.compiler.functions import TOTALS, Field, Signature, VertexFunction, bind
from gimv.tasks.devices.operator_kernels import GREATEST, Fold
from gimv.tasks.operators.context import Among, VertexSet

_SIGNATURE = Signature(1, results=TOTALS)


def for_each(among: Among | VertexSet, function: VertexFunction) -> None:
    _map(among, function, None, None)


def select(among: Among | VertexSet, test: VertexFunction, *, into: VertexSet) -> None:
    """``into`` becomes those that pass the test. It may be the set that they are among."""
    _map(among, test, into, None)


def totals(among: Among | VertexSet, function: VertexFunction) -> tuple[int, ...]:
    """The sums of the integers that it returns: up to three, and otherwise zeros."""
    return _map(among, function, None, "sum")


def count(among: Among | VertexSet, test: VertexFunction = lambda v: True) -> int:
    return totals(among, test)[0]


def least(among: Among | VertexSet, field: Field) -> Any:
    """Or None if there are no vertices. Floats must not be negative."""
    is_real = field.dtype == "float64"
    values = among.graph.wrap(field.array.view(np.int64)) if is_real else field
    if (found := _map(among, lambda v: values[v], None, "min")[0]) == GREATEST:
        return None
    return np.int64(found).view(np.float64).item() if is_real else found


def _map(
    among: Among | VertexSet, function: VertexFunction, kept: VertexSet | None, fold: Fold | None
) -> tuple[int, ...]:
    graph, call = among.graph, bind(function, _SIGNATURE)
    address = 0 if kept is None else kept.address
    found = graph.kernels.map(call, among.addresses, graph.manifest.vertices, address, fold)
    for field in call.written if kept is None else (*call.written, kept):
        field.was_written()
    return found
