"""gimv's errors as NetworkX's."""

from collections.abc import Iterator
from contextlib import contextmanager

import networkx as nx

import gimv


@contextmanager
def handing_back() -> Iterator[None]:
    """Input that gimv refuses, such as a negative weight, may still mean something to NetworkX."""
    try:
        yield
    except gimv.InputError as error:
        raise NotImplementedError(str(error)) from error


@contextmanager
def converging(max_iter: int) -> Iterator[None]:
    if max_iter <= 0:
        raise nx.PowerIterationFailedConvergence(max_iter)
    try:
        yield
    except gimv.ConvergenceError as error:
        raise nx.PowerIterationFailedConvergence(max_iter) from error
