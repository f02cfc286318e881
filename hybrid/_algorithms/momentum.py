"""PageRank in fewer sweeps, by Richardson's second-order method (Golub and Varga 1961).

With G a power iteration, it takes ``x[k+1] = x[k-1] + weight * (G(x[k]) - x[k-1])``. If power
iterations shrink the change by ``radius`` and the spectrum is real, as an undirected graph's is,
the best weight is ``2 / (1 + sqrt(1 - radius^2))``. A radius of 0.85 then acts as one of 0.56.

The weight starts at 1, and rises with the radius that the changes imply (Hageman and Young 1981).
Complex eigenvalues can make that diverge. So once the change is above what power iterations would
have guaranteed, they finish the run.

It needs no more memory: ``x[k]`` is what the vertices sent, and their values are ``x[k-1]``.
The change is that of one power iteration, ``G(x[k]) - x[k]``, which bounds the error of any x.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gimv.tasks.compiler.expression import Symbol, cast, select
from gimv.tasks.compiler.program import POSITION, Ahead, SweepProgram

LEAST_ARCS = 1 << 19  # a smaller graph's sweeps are too quick to repay compiling another program
LEAST_ALPHA = 0.5  # under it, too few sweeps are left to save
OVERESTIMATE = 1.1  # the changes understate the radius, and too low a weight loses the most
MOST_RISE = 0.1  # of the weight in one iteration, so that divergence shows before it costs much
LEEWAY = 1.2  # times the change that power iterations guarantee
# Iterations before the weight may rise. While mass spreads from a few vertices, or along one-way
# arcs, the changes fall slowly whatever the radius, and too high a weight never shows.
EARLY, LATE = 2, 6
STATE = "age", "before", "guaranteed", "weight"  # sums that only the first vertex adds to


def is_worthwhile(arcs: int, alpha: float) -> bool:
    return arcs >= LEAST_ARCS and LEAST_ALPHA <= alpha < 1


def with_momentum(
    program: SweepProgram, vertices: int, connected: int, *, directed: bool
) -> SweepProgram:
    """PageRank's ``program``, for a run to a tolerance. It keeps the same bound on the error."""
    alpha, personalized = program.parameters["alpha"], "restart" in program.arrays
    # Isolated vertices have no momentum, so they start where an undirected graph's end.
    isolated = (1 - alpha) / (vertices - alpha * (vertices - connected))

    def initial(v: Any) -> Any:
        return select(v.connected > POSITION, v.isolated / v.restart_chance, v.isolated)

    def assign(old: Any, arriving: Any, v: Any) -> Any:
        """Restarts also take back the mass that clipping at 0 or rounding has added."""
        restarting = v.restart_chance + v.alpha * (v.dangling - v.excess)
        arrived = v.alpha * arriving + restarting * (v.restart if personalized else v.uniform)
        return _greater(arrived, 0)

    return replace(
        program,
        parameters={
            **program.parameters,
            "connected": connected,
            "isolated": isolated,
            "wait": LATE if directed or personalized else EARLY,
        },
        initial=program.initial if personalized or "start" in program.arrays else initial,
        assign=assign,
        sums={
            "change": lambda old, new, v: abs(new - old) / v.alpha,
            "dangling": program.sums["dangling"],
            "excess": lambda old, new, v: _excess(new),
            **dict.fromkeys(STATE, lambda old, new, v: 0),
        },
        residual=lambda sums: sums.change,
        ahead=_step,
        rising="weight",
        is_fixed=True,
    )


def _step(previous: Any, iterated: Any, sent: Any, v: Any) -> Ahead:
    divisor = v.out_weight + (v.out_weight == 0)
    current, state = sent * divisor, _next_state(v)
    has_momentum = state["weight"] > 0
    moved = _greater(previous + state["weight"] * (iterated - previous), 0)
    following = select(has_momentum, moved, iterated)
    # The bound on the error of `current` is 1 / alpha times that on the error of `iterated`.
    change = abs(iterated - current) + _once(abs(v.excess))
    return Ahead(
        value=select(has_momentum, current, iterated),
        sent=following / divisor,
        terms={
            "change": change * select(has_momentum, 1 / v.alpha, 1),
            "dangling": select(v.out_weight == 0, following, 0),
            "excess": _excess(following),
            **{name: _once(value) for name, value in state.items()},
        },
    )


def _next_state(v: Any) -> dict[str, Any]:
    """From the last iteration's sums, which start at 0. The weight is 0 once it has failed."""
    guaranteed = select(v.age > 1, _less(v.alpha * v.guaranteed, v.change), v.change)
    failed = (v.age > 0) & ((v.weight == 0) | (v.change > LEEWAY * guaranteed))
    # Each eigenvalue `radius` falls by a root of fall^2 - weight * radius * fall + weight - 1.
    weight, fall = _greater(v.weight, 1), v.change / v.before
    radius = _less(OVERESTIMATE * (fall * fall + weight - 1) / (weight * fall), v.alpha)
    best = _less(2 / (1 + np.sqrt(1 - radius * radius)), weight + MOST_RISE)
    rises = (v.age >= v.wait) & (fall * fall > weight - 1)
    return {
        "age": v.age + 1,
        "before": v.change,
        "guaranteed": guaranteed,
        "weight": select(failed, 0, select(rises, _greater(best, weight), weight)),
    }


def _excess(score: Any) -> Any:
    """Adds up to the total less 1, which float32 would round away."""
    return Symbol(cast(score, "float64")) - _once(1)


def _once(term: Any) -> Any:
    return select(POSITION == 0, term, 0)


def _less(a: Any, b: Any) -> Any:
    return select(a < b, a, b)


def _greater(a: Any, b: Any) -> Any:
    return select(a < b, b, a)
