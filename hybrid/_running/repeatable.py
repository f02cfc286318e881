"""Refuses a user's function that draws random numbers itself: tracing would freeze them."""

import pickle
import random
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gimv.tasks.compiler.expression import Node, trace
from gimv.tasks.compiler.jit.source import names_in
from gimv.tasks.compiler.program import Tracer
from gimv.tasks.errors import InputError

TRIES = 5  # another thread may happen to draw from a global generator during a few
DEPTH = 4  # of the names that are followed in looking for generators


def checking_tracer(functions: Iterable[Any]) -> Tracer:
    """It traces again, and compares.

    ``1 if rng.random() < 0.01 else 0`` nearly always traces alike, so it also watches the global
    generators, and those that the ``functions`` can reach by name.
    """
    generators = [each for function in functions for each in _generators(function, set())]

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


def _generators(value: Any, seen: set[int], depth: int = DEPTH) -> list[Any]:
    """Among what a function names, what those functions name, and their objects' attributes."""
    if (kind := type(value)) in (np.random.Generator, np.random.RandomState, random.Random):
        return [value]
    if not depth or id(value) in seen or issubclass(kind, ModuleType | type):
        return []
    seen.add(id(value))
    named: list[Any] = []
    with suppress(AttributeError):  # asked in this way, no code of the object's own runs
        named += object.__getattribute__(value, "__dict__").values()
    if kind is FunctionType:
        named += [
            *map(value.__globals__.get, names_in(value.__code__)),
            *(value.__defaults__ or ()),
        ]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # the name is not bound yet
                named.append(cell.cell_contents)
    elif kind in (MethodType, BuiltinMethodType):
        named += [value.__self__, getattr(value, "__func__", None)]
    elif kind is partial:
        named += [value.func, *value.args, *value.keywords.values()]
    return [found for each in named for found in _generators(each, seen, depth - 1)]
