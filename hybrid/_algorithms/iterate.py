"""`gimv.iterate`: a user's own sweep program."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from gimv import _checks
from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs.graph import Graph
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.result import Columns, ConvergenceError, Result
from gimv._running import engine
from gimv._running.repeatable import checking_tracer
from gimv._running.vertex_arrays import MAX_WIDTH, OWN_ARRAYS, id_array, vertex_array, vertex_lanes
from gimv._running.vertex_scope import Scope, inputs_read, seeded
from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.expression import Symbol, cast, select
from gimv.tasks.compiler.program import (
    ITERATION,
    SEED,
    Function,
    GraphArray,
    Reduction,
    SparseArray,
    SweepProgram,
)
from gimv.tasks.errors import InputError
from gimv.tasks.operators.sweep import least_sweep_needs

DTYPES = ("float64", "float32", "int64", "int32", "uint64", "uint32")
_CHANGE = "the change"  # no name of the user's can be this
_DIVERGING = "Check that its functions have a fixed point, and neither overflow nor give NaN"


@recorded
def iterate(
    graph: Any,
    *,
    initial: Any,
    combine2: Callable[..., Any],
    combine_all: Reduction,
    assign: Callable[..., Any],
    send: Callable[..., Any] | None = None,
    arrays: Mapping[str, Any] | None = None,
    parameters: Mapping[str, float] | None = None,
    sums: Mapping[str, Callable[..., Any]] | None = None,
    change: Callable[..., Any] | None = None,
    tol: float = 1e-6,
    max_iter: int = 1000,
    iterations: int | None = None,
    seed: int = 0,
    dtype: Any = "float64",
    width: int = 1,
    name: str = "value",
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Result:
    """Run a generalized iterated matrix-vector product. Each iteration computes, for every vertex::

        combined = combine_all(combine2(weight, send(value[j])) for each edge j -> i)
        value[i] = assign(value[i], combined)

    The functions are plain Python on numbers, compiled once for CPU and GPU workers. All but
    ``combine2`` may take a last argument ``v``. It has the vertex's ``id``, ``in_degree``,
    ``out_degree`` and ``out_weight``, the number of ``vertices``, and each of ``arrays`` and
    ``parameters``. In ``assign`` it also has ``sums``. docs/iterate.md says what compiles.

    ``v.iteration`` is 1 in the first iteration, and 0 in ``initial``. ``v.random`` is a uniform
    float64 from 0 up to 1: one number for each vertex in each iteration, which all the functions
    share. A name in ``arrays``, ``parameters`` or ``sums`` hides either.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes.
    initial
        A value for all, a function of ``v``, or values given as ``arrays`` are. With a ``width``,
        those are in the order of a result.
    combine2, assign, send
        As above. Without weights, or if ``unweighted``, ``weight`` is 1.
    combine_all
        ``"sum"``, ``"min"`` or ``"max"``; for integers also ``"or"`` or ``"and"``. A vertex that no
        edge enters gets the reduction's identity.
    arrays
        By name: a number for each vertex in the order of a result, or a mapping or pandas Series
        from id to number, with 0 for the others. They are held as ``dtype``. With the shape
        ``(vertices, k)``, as a mapping to vectors, or as a DataFrame indexed by id, ``v`` has a
        NumPy vector of 2 to 32 numbers.
    parameters
        Floats by name. Unlike a number that a function closes over, one changes without compiling.
    sums
        By name, functions of a value. Each is totalled over the vertices before every iteration.
    change, tol, max_iter
        Stop when the total of ``change(old, new)`` is under ``tol``. By default that is the
        absolute difference, so integers stop when none changes.
    iterations
        Run exactly this many instead. Not converging is then no error. A random program needs this,
        or its own ``change``, for an iteration may change nothing by chance.
    seed
        With the iteration and the vertex's row in the result, it alone decides ``v.random``, on
        any devices and after a resume. It changes without compiling.
    dtype, width
        A value is one float or integer of 32 or 64 bits, or a NumPy vector of up to 32 of them.
    name
        Of the result's column, or with a ``width`` of its columns ``NAME_0``, ``NAME_1`` and so on.

    Raises
    ------
    InputError
        Before the run, naming what cannot be compiled. That includes a function that draws its own
        random numbers, or for another reason gives a different result when it is called again.
    ConvergenceError
        After ``max_iter`` iterations, or once the change is NaN, as it is when a sum has
        overflowed. Its ``result`` has the last values.

    Examples
    --------
    >>> least = iterate(
    ...     "grid:2", initial=lambda v: v.id, combine2=lambda weight, label: label,
    ...     combine_all="min", assign=min, dtype="int64",
    ... )
    >>> least.to_pandas()["value"].tolist()
    [0, 0, 0, 0]

    A rumour that each neighbour who knows it passes on with a chance of 0.3 a day, and the day on
    which each vertex hears it:

    >>> def hear(day, tellers, v):
    ...     return v.iteration if day < 0 and v.random > 0.7**tellers else day
    >>> heard = iterate(
    ...     "grid:2", initial=[0, -1, -1, -1], send=lambda day: day >= 0,
    ...     combine2=lambda weight, knows: knows, combine_all="sum", assign=hear,
    ...     dtype="int32", iterations=30, seed=1,
    ... )
    >>> heard.to_pandas()["value"].tolist()
    [0, 1, 2, 3]
    """
    _checks.stopping(tol, max_iter, iterations)
    _checks.count("seed", seed, 0)
    dtype = _check_types(dtype, width, combine_all, name)
    arrays, parameters, sums = arrays or {}, parameters or {}, sums or {}
    _check_names([*arrays, *parameters, *sums], parameters)
    graph = as_graph(graph, cluster, least_sweep_needs)
    if name == "side" and graph._sides:
        raise InputError("name cannot be side, which a bipartite graph's result has already")
    given, vectors = _arrays(graph, arrays, dtype)
    scope = Scope(dtype, sums.keys(), vectors)
    ahead = partial(scope, ahead=True)
    start, starting = _initial(graph, initial, dtype, width, scope)
    terms = {key: _of_new(_with_v(f"the sum {key}", term, 1, ahead)) for key, term in sums.items()}
    difference = _with_v("change", change or partial(_difference, combine_all), 2, scope)
    program = SweepProgram(
        name=name,
        dtype=dtype,
        width=width,
        weighted=graph.weighted and not unweighted,
        initial=start,
        send=_with_v("send", send or (lambda value: value), 1, ahead),
        combine2=combine2,
        combine_all=combine_all,
        assign=_with_v("assign", assign, 2, partial(scope, totals=True)),
        sums={**terms, _CHANGE: difference},
        residual=_total_change,
        residual_floor=_CHANGE,
        arrays={**OWN_ARRAYS, **given, **starting},
        parameters={"vertices": graph.vertices, **parameters},
    )
    tracer = checking_tracer([initial, send, combine2, assign, change, *sums.values()])
    read = inputs_read(program, tracer)
    program = replace(_pruned(program, read, graph), counts=ITERATION in read)
    if SEED in read:
        program = seeded(program, graph.vertices, int(seed))
    values, report = engine.iterate(
        graph,
        program,
        {
            "seed": seed if SEED in read else None,
            "program": program.trace(),
            "arrays": program.arrays,
            "parameters": program.parameters,
        },
        name=f"iterate-{name}",
        tol=tol,
        max_iter=max_iter,
        iterations=iterations,
        cluster=cluster,
    )
    names = [name] if width == 1 else [f"{name}_{lane}" for lane in range(width)]

    def build(graph: BuiltGraph, values: HostArray) -> Result:
        return Columns(graph._ids, dict(zip(names, values.T, strict=True)), names[0], report)

    result = assemble(graph, values, build)
    if iterations is None and not report.converged:
        raise ConvergenceError(result, tol, _DIVERGING)
    return result


def _check_types(dtype: Any, width: Any, combine_all: Any, name: Any) -> str:
    try:
        chosen = str(np.dtype(dtype).name)
    except TypeError:
        chosen = str(dtype)
    _checks.choice("dtype", chosen, DTYPES)
    _checks.count("width", width, 1)
    if width > MAX_WIDTH:
        raise InputError(f"width must be at most {MAX_WIDTH}, not {width}")
    reductions = get_args(Reduction)
    _checks.choice(
        f"combine_all of {chosen}", combine_all, reductions[:3] if "float" in chosen else reductions
    )
    if not (isinstance(name, str) and name.isidentifier()) or name == "vertex":
        raise InputError(f"name must be an identifier other than vertex, not {name!r}")
    return chosen


def _check_names(names: list[Any], parameters: Mapping[str, Any]) -> None:
    taken = {"vertices", *OWN_ARRAYS}
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()) or name in taken:
            raise InputError(f"v.{name} cannot be defined: it is no identifier, or it is taken")
        taken.add(name)
    for name, value in parameters.items():
        if not isinstance(value, int | float | np.integer | np.floating):
            raise InputError(f"the parameter {name} must be a number, not {value!r}")


def _arrays(
    graph: Graph, arrays: Mapping[str, Any], dtype: str
) -> tuple[dict[str, SparseArray], dict[str, list[str]]]:
    """With an array for each lane of a vector; and by vector, the names of those."""
    held: dict[str, SparseArray] = {}
    vectors: dict[str, list[str]] = {}
    for key, values in arrays.items():
        lanes = vertex_lanes(graph, values, dtype, f"the array {key}")
        if len(lanes) > 1:
            vectors[key] = [f"{key}[{lane}]" for lane in range(len(lanes))]
        held |= dict(zip(vectors.get(key, [key]), lanes, strict=True))
    return held, vectors


def _with_v(role: str, function: Any, arguments: int, scope: Function) -> Function:
    """A function that takes ``v`` last, whether or not the user's does."""
    if not callable(function):
        raise InputError(f"{role} must be a function, not {function!r}")
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return lambda *given: function(*given[:arguments], scope(given[arguments]))
    except ValueError:  # min, max and NumPy's functions have no signature
        pass
    return lambda *given: function(*given[:arguments])


def _of_new(term: Function) -> Function:
    return lambda old, new, v: term(new, v)


def _total_change(totals: Any) -> float:
    return float(getattr(totals, _CHANGE))


def _difference(combine_all: Reduction, old: Any, new: Any) -> Any:
    """An infinite sum has diverged, but an infinite minimum may be final.

    Integers too large for a float to tell apart still differ.
    """
    total: Any = 0.0
    for before, after in zip(np.atleast_1d(old), np.atleast_1d(new), strict=True):
        if after.node.dtype.startswith("float"):
            total += select(combine_all != "sum" and after == before, 0.0, abs(after - before))
        else:
            gap = abs(Symbol(cast(after, "float64")) - Symbol(cast(before, "float64")))
            total += select(after == before, 0.0, select(gap < 1, 1.0, gap))
    return total


def _initial(
    graph: Graph, initial: Any, dtype: str, width: int, scope: Scope
) -> tuple[Function, dict[str, SparseArray]]:
    if callable(initial):
        return _with_v("initial", initial, 0, scope), {}
    if not hasattr(initial, "items") and np.shape(initial) in [(), (width,)][: 1 + (width > 1)]:
        return lambda v: initial, {}
    if width > 1 and np.shape(initial) != (graph.vertices, width):
        raise InputError(f"initial must be {width} numbers, or that many for each vertex")
    lanes = [initial] if width == 1 else np.asarray(initial).T
    arrays = {
        f"initial {lane}": vertex_array(graph, each, dtype, "initial")
        for lane, each in enumerate(lanes)
    }
    return lambda v: [getattr(v, name) for name in arrays], arrays


def _pruned(program: SweepProgram, read: set[Any], graph: Graph) -> SweepProgram:
    """Without the arrays and the weights that its functions never read."""
    arrays = {
        name: each
        for index, (name, each) in enumerate(program.arrays.items())
        if ("array", index) in read
    }
    if "id" in arrays:
        arrays["id"] = id_array(graph, program.dtype)
    weighted = program.weighted and (
        ("weight", 0) in read or GraphArray.OUT_WEIGHT in arrays.values()
    )
    if weighted and "int" in program.dtype:
        least, _, greatest = graph._weight_extremes
        limits = np.iinfo(program.dtype)
        if graph._manifest.weight_dtype != "int64" or least < limits.min or greatest > limits.max:
            raise InputError(
                f"the weights do not fit in {program.dtype}; use a float type, or unweighted=True"
            )
    unread = dict.fromkeys(
        program.arrays.keys() - arrays.keys(), 0.0
    )  # a function may still name them
    return replace(
        program,
        weighted=weighted,
        arrays=arrays,
        parameters={**program.parameters, **dict(sorted(unread.items()))},
    )
