"""A line of progress in a notebook or on a terminal's standard error, for work that lasts."""

import contextvars
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any, Self

from gimv.scheduler.dashboard.calls import current_call
from gimv.tasks.compiler.compiling import is_compiling_long

DELAY_SECONDS = 0.5
REFRESH_SECONDS = 0.25
COMPILING = "Compiling kernels (only the first run waits for this)"

Draw = Callable[[str, float | None, float], None]  # the text, the fraction done and the seconds

_is_covered = contextvars.ContextVar("is_covered", default=False)


class Progress:
    """Only its own thread draws, so `show` costs nothing wherever it is called.

    One that is ``covering`` is for many runs in turn, whose own lines are then not drawn.
    """

    def __init__(self, text: str, *, covering: bool = False) -> None:
        self._covering = covering
        self._state: tuple[str, float | None] = text, None
        self._call = current_call()
        self._done = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        is_covered = _is_covered.get()
        self._token = _is_covered.set(is_covered or self._covering)
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        in_notebook = hasattr(shell, "kernel")
        if not is_covered and (in_notebook or (sys.stderr is not None and sys.stderr.isatty())):
            context = contextvars.copy_context()  # it tells a kernel which cell this is
            arguments = self._run, _in_notebook if in_notebook else _on_terminal
            self._thread = threading.Thread(target=context.run, args=arguments, daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        _is_covered.reset(self._token)
        self._done.set()
        if self._thread:
            self._thread.join()

    def show(self, text: str, fraction: float | None = None) -> None:
        self._state = text, fraction
        self._call.doing = text.rpartition(": ")[2]  # the dashboard names the call and the phase

    def _run(self, bar: Callable[[], Any]) -> None:
        started = time.monotonic()
        if self._done.wait(DELAY_SECONDS):
            return
        with bar() as draw:
            while not self._done.is_set():
                text, fraction = self._state
                draw(
                    COMPILING if is_compiling_long() else text, fraction, time.monotonic() - started
                )
                self._done.wait(REFRESH_SECONDS)


@contextmanager
def _on_terminal() -> Iterator[Draw]:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    task = bar.add_task("", total=None)

    def draw(text: str, fraction: float | None, seconds: float) -> None:
        total = None if fraction is None else 1
        bar.update(task, description=text, completed=fraction, total=total, refresh=True)

    with bar:
        yield draw


@contextmanager
def _in_notebook() -> Iterator[Draw]:
    """Plain HTML needs no widgets. It is emptied, as clearing would take the cell's prints."""
    handle = sys.modules["IPython.display"].display({"text/html": ""}, raw=True, display_id=True)

    def draw(text: str, fraction: float | None, seconds: float) -> None:
        value = "" if fraction is None else f' value="{fraction:.3f}"'
        line = f"<progress{value}></progress> {escape(text)} ({seconds:.0f} s)"
        handle.update({"text/html": line}, raw=True)

    try:
        yield draw
    finally:
        handle.update({"text/html": ""}, raw=True)


def fraction_done(iteration: int, limit: int, residual: float, tolerance: float | None) -> float:
    """A residual falls geometrically from about 1, so its logarithm measures the way."""
    by_residual = 0.0
    if tolerance and tolerance < 1 and 0 < residual < 1:
        by_residual = math.log(residual, tolerance)
    return min(max(iteration / max(limit, 1), by_residual), 1.0)
