"""The ``v`` that a user's functions take, and what a sweep program must hold to provide it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from gimv.tasks.compiler.expression import Lanes, Symbol, cast
from gimv.tasks.compiler.program import (
    ITERATION,
    SEED,
    GraphArray,
    SparseArray,
    SweepProgram,
    Tracer,
)
from gimv.tasks.compiler.uniform import seed_parameter, uniform

FLOAT32_RANKS = 1 << 24  # that it holds exactly
_RANK, _HIGH_RANK = "the rank", "the rank's high bits"  # no name of the user's can be these


@dataclass(frozen=True)
class Scope:
    """Turns a sweep program's ``v`` into the user's."""

    dtype: str
    sums: Collection[str]
    vectors: Mapping[str, Collection[str]]  # the names of each one's lanes

    def __call__(self, v: Any, *, ahead: bool = False, totals: bool = False) -> SimpleNamespace:
        """A function is ``ahead`` if it is computed at the end of the iteration before its own."""
        names = {name: each for name, each in vars(v).items() if totals or name not in self.sums}
        for name, lanes in self.vectors.items():
            symbols = [Symbol(cast(names.pop(lane), self.dtype)) for lane in lanes]
            names[name] = np.array(symbols, dtype=object).view(Lanes)
        return _Vertex(**names, **{"the scope": (self, ahead)})


class _Vertex(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        """Only for a name that the user has not defined."""
        held = vars(self)
        scope, ahead = held.get("the scope", (None, False))
        if scope and name in scope.sums:
            raise AttributeError(f"v.{name} is one of the sums, which only assign can read")
        if name not in ("iteration", "random"):
            raise AttributeError(f"there is no v.{name}")
        # One that the program lacks has been found to make no difference.
        iteration, seed, rank, high = (
            Symbol(cast(held.get(each, 0), "int64"))
            for each in (ITERATION, SEED, _RANK, _HIGH_RANK)
        )
        iteration = iteration + 1 if ahead else iteration
        if name == "random":
            return uniform(seed, iteration, high * FLOAT32_RANKS + rank)
        return Symbol(cast(iteration, scope.dtype)) if "int" in scope.dtype else iteration


def inputs_read(program: SweepProgram, tracer: Tracer) -> set[Any]:
    """Its `Traced.inputs`, with `ITERATION` and `SEED` if its functions read them."""
    probe = replace(program, counts=True, parameters={SEED: 0, **program.parameters})
    traced = probe.trace(tracer)
    read = traced.inputs(traced.terms[:-1])  # without the term that counts
    places = {SEED: 0, ITERATION: traced.scalars - 1}
    return {*read, *(name for name, place in places.items() if ("scalar", place) in read)}


def seeded(program: SweepProgram, vertices: int, seed: int) -> SweepProgram:
    """With what ``v.random`` needs, besides the iteration."""
    ranks: dict[str, GraphArray | SparseArray] = {_RANK: GraphArray.RANK}
    if program.dtype == "float32" and vertices > FLOAT32_RANKS:
        high, low = np.divmod(np.arange(vertices, dtype=np.uint32), FLOAT32_RANKS)
        ranks = {_RANK: SparseArray(slice(None), low), _HIGH_RANK: SparseArray(slice(None), high)}
    return replace(
        program,
        arrays={**program.arrays, **ranks},
        parameters={**program.parameters, SEED: seed_parameter(seed)},
    )
