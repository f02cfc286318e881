"""Divides the time of a call among its phases."""

import threading
import time

from gimv.scheduler.dashboard.events import Phase
from gimv.tasks.compiler.compiling import is_compiling_long, process_seconds_compiling


class Phases:
    """One follows another. Compiling happens inside the others, and is taken out of them."""

    def __init__(self, first: Phase, began: float) -> None:
        self.current = first
        self._closed: dict[Phase, float] = {}
        self._lock = threading.Lock()
        self._open(began)

    def enter(self, phase: Phase) -> None:
        with self._lock:
            now = time.perf_counter()
            self._closed, self.current = self._until(now), phase
            self._open(now)

    def placed(self, seconds: float) -> None:
        """The workers took this long to place their blocks, and have been computing since."""
        with self._lock:
            self.current, self._placing = "computing", seconds

    def compiled(self, worker: str, seconds: float) -> None:
        """Of the current phase. The worker may be in this process, so the longest wait counts."""
        with self._lock:
            self._compiled[worker] = self._compiled.get(worker, 0.0) + seconds

    def sample(self) -> tuple[Phase, dict[Phase, float]]:
        """What goes on now, and the seconds so far."""
        with self._lock:
            phase: Phase = "compiling" if is_compiling_long() else self.current
            return phase, self._until(time.perf_counter())

    def _open(self, now: float) -> None:
        self._since, self._placing = now, 0.0
        self._compiled_before = process_seconds_compiling()
        self._compiled: dict[str, float] = {}

    def _until(self, now: float) -> dict[Phase, float]:
        here, elapsed = process_seconds_compiling() - self._compiled_before, now - self._since
        compiling = min(max([here, *self._compiled.values()]), elapsed)
        placing = max(min(self._placing, elapsed) - compiling, 0.0)
        seconds = self._closed.copy()
        parts: list[tuple[Phase, float]] = [
            ("compiling", compiling),
            ("placing", placing),
            (self.current, elapsed - compiling - placing),
        ]
        for phase, part in parts:
            if part > 0:
                seconds[phase] = seconds.get(phase, 0.0) + part
        return seconds
