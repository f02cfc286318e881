"""Decides when an epoch should hand control back, and sums up its iterations."""

import time
from collections.abc import Callable, Sequence
from statistics import median

from gimv.tasks.plan import Lap, Outcome, Pace

DRIFT = 1.2  # times the expected time
DRIFT_LAPS = 3  # in a row: one slow iteration is noise
DRIFT_SECONDS = 0.025  # lost in them, about what ending an epoch costs
SEVERE_SECONDS = 0.5  # lost even in one iteration


class Pacer:
    def __init__(self, pace: Pace, clock: Callable[[], float] = time.perf_counter) -> None:
        self._pace = pace
        self._clock = clock
        self._started = clock()
        self.laps: list[Lap] = []
        self._slow: list[Lap] = []

    def record(self, lap: Lap) -> None:
        self.laps.append(lap)
        if lap.total > DRIFT * self._pace.expected:
            self._slow.append(lap)
        else:
            self._slow.clear()

    def halt(self, *, counting: int) -> Outcome | None:
        """Whether to stop, with ``counting`` more iterations done than have been recorded."""
        lost = sum(lap.total - self._pace.expected for lap in self._slow)
        lasting = len(self._slow) + counting >= DRIFT_LAPS
        if lost > (DRIFT_SECONDS if lasting else SEVERE_SECONDS):
            return "drift"
        enough = len(self.laps) + counting >= self._pace.least_iterations
        return "time" if enough and self._clock() - self._started >= self._pace.seconds else None

    def typical(self, outcome: Outcome) -> Lap:
        """Medians. After drift only the last iterations tell; the first warms caches."""
        laps = (
            self.laps[-max(min(len(self._slow), DRIFT_LAPS), 1) :]
            if outcome == "drift"
            else self.laps[len(self.laps) > 2 :]
        )
        return _medians(laps) if laps else Lap()


def _medians(laps: Sequence[Lap]) -> Lap:
    return Lap(
        total=median(lap.total for lap in laps),
        sweep=median(lap.sweep for lap in laps),
        resident=(median(lap.resident[0] for lap in laps), median(lap.resident[1] for lap in laps)),
        update=median(lap.update for lap in laps),
        copying=median(lap.copying for lap in laps),
        merging=median(lap.merging for lap in laps),
        turnaround={
            peer: median(lap.turnaround[peer] for lap in laps) for peer in laps[0].turnaround
        },
    )
