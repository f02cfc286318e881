"""A line of progress on a terminal's standard error, for work that lasts."""

import math
import sys
import threading
from typing import Any, Self

DELAY_SECONDS = 0.5


class Progress:
    def __init__(self, text: str) -> None:
        self._state: dict[str, Any] = {"description": text}
        self._bar: Any = None
        self._timer = threading.Timer(DELAY_SECONDS, self._appear)

    def __enter__(self) -> Self:
        if sys.stderr is not None and sys.stderr.isatty():
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        if self._timer.ident:
            self._timer.join()
        if self._bar:
            self._bar.stop()

    def show(self, text: str, fraction: float | None = None) -> None:
        self._state = {"description": text}
        if fraction is not None:
            self._state |= {"completed": fraction, "total": 1}
        if self._bar:
            self._bar.update(self._bar.task_ids[0], **self._state)

    def _appear(self) -> None:
        from rich import console, progress

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        bar.update(bar.add_task("", total=None), **self._state)
        bar.start()
        self._bar = bar


def fraction_done(iteration: int, limit: int, residual: float, tolerance: float | None) -> float:
    """A residual falls geometrically from about 1, so its logarithm measures the way."""
    by_residual = 0.0
    if tolerance and tolerance < 1 and 0 < residual < 1:
        by_residual = math.log(residual, tolerance)
    return min(max(iteration / max(limit, 1), by_residual), 1.0)
