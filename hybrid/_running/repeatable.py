"""Refuses a user's function that draws random numbers itself: tracing would freeze them."""

import pickle
import random
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from gimv.tasks.compiler.expression import Node, trace
from gimv.tasks.compiler.program import Tracer
from gimv.tasks.errors import InputError

TRIES = 5  # another thread may happen to draw from a global generator during a few


def checking_tracer(functions: Iterable[Any]) -> Tracer:
    """It traces again, and compares.

    ``1 if rng.random() < 0.01 else 0`` nearly always traces alike, so it also watches the global
    generators, and those that the ``functions`` name.
    """
    generators = [each for function in functions for each in _generators(function)]

    def states() -> bytes:
        return pickle.dumps((random.getstate(), np.random.get_state(legacy=False), generators))

    def checked(name: str, call: Callable[[], Any], dtype: str, width: int) -> tuple[Node, ...]:
        first, problem = trace(name, call, dtype, width), "it draws random numbers"
        for _ in range(TRIES):
            before = states()
            if trace(name, call, dtype, width) != first:
                problem = "it gives another result each time that it is called"
                break
            if states() == before:
                return first
        raise InputError(
            f"cannot compile {name}: {problem}, and one call stands for every vertex and "
            "iteration. For random numbers use v.random, and pass other numbers in parameters"
        )

    return checked


def _generators(function: Any) -> list[Any]:
    """Among its globals, its defaults and what it closes over."""
    if not hasattr(function, "__code__"):
        return []
    named = [*map(function.__globals__.get, function.__code__.co_names)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the name is not bound yet
            named.append(cell.cell_contents)
    kinds = np.random.Generator, np.random.RandomState, random.Random
    return [each for each in [*named, *(function.__defaults__ or ())] if type(each) in kinds]
