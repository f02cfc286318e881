"""Makes a public function, or a whole command, an entry on the dashboard."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from gimv._built_graph import BuiltGraph
from gimv._cluster import open_feed
from gimv._display import labels
from gimv.scheduler.dashboard.calls import Call, current_call, making, under_way

P = ParamSpec("P")
T = TypeVar("T")
# Counting a result's groups takes about 5 ns a row, so at this rate it adds 1% to the call.
ROWS_A_SECOND = 2e6


def recorded(function: Callable[P, T]) -> Callable[P, T]:
    """The first such function in a command names its entry, and any that it calls join that."""
    defaults = function.__kwdefaults__ or {}

    def run(call: Call, arguments: Any, options: Any) -> T:
        call.name, call.options = function.__name__, labels.of_options(options, defaults)
        call.report_to(open_feed(options.get("cluster")))
        call.enter("computing")
        found = function(*arguments, **options)
        if call.watcher:
            _note_outcome(call, found)
        return found

    @wraps(function)
    def record(*arguments: P.args, **options: P.kwargs) -> T:
        if call := under_way():
            return function(*arguments, **options) if call.name else run(call, arguments, options)
        with recording(call := Call()):
            return run(call, arguments, options)

    return record


@contextmanager
def recording(call: Call) -> Iterator[None]:
    with making(call):
        try:
            yield
        except BaseException as error:
            call.describe = None
            if isinstance(error, KeyboardInterrupt):
                call.verdict, call.outcome = "interrupted", ""
            elif hasattr(getattr(error, "result", None), "report"):  # a `ConvergenceError`
                call.verdict, call.outcome = "not converged", str(error)
            else:
                call.verdict, call.outcome = "failed", labels.of_error(error)
            raise


def note_label(label: str) -> None:
    call = current_call()
    call.label = call.label or (label if labels.shows_names() else labels.HIDDEN)


def note_graph(graph: BuiltGraph) -> None:
    """The first is the one that the call is about."""
    note_label(graph._label)
    call = current_call()
    call.size = call.size or (int(graph.vertices), int(graph.edges))


def _note_outcome(call: Call, found: Any) -> None:
    if isinstance(found, BuiltGraph):
        call.outcome = f"a graph of {found.vertices:,} vertices and {found.edges:,} edges"
    elif isinstance(found, float):
        call.outcome = f"{call.name} {found:.4f}"
    elif report := getattr(found, "report", None):
        if not report.converged:
            call.verdict = "not converged"
        if call.tolerance is not None:
            call.verdict = "converged" if report.converged else "not converged"
            call.outcome = _against_tolerance(report, call.tolerance)
        elif len(found) < ROWS_A_SECOND * call.at:
            call.outcome = found._outcome()
        else:  # only if the caller still has it by then: nothing is kept alive for the page
            kept = weakref.ref(found)
            call.describe = lambda: "" if (result := kept()) is None else result._outcome()


def _against_tolerance(report: Any, tolerance: float) -> str:
    residual = "not finite" if report.residual is None else f"{report.residual:.2g}"
    return (
        f"after {report.iterations:,} iteration{'s' * (report.iterations != 1)} the residual is "
        f"{residual}, {'under' if report.converged else 'against'} the tolerance of {tolerance:g}"
    )
