"""Decides when an epoch should hand control back, and sums up its iterations."""

import time
from collections.abc import Callable, Sequence
from statistics import median

from gimv.tasks.worker.plan import Lap, Outcome, Pace

DRIFT_LAPS = 3  # in a row: one slow iteration is noise
DRIFT_SECONDS = 0.025  # lost in them, about what ending an epoch costs
SEVERE_SECONDS = 0.5  # lost even in one iteration
LEAST_DEADLINE = 4.0
DEADLINE_LAPS = 20  # of the slowest so far: a peer that takes longer has stalled
LEAST_DEADLINE_SHARE = 1 / 6  # longer than the client's watch, which knows better who is to blame


class Pacer:
    def __init__(self, pace: Pace, clock: Callable[[], float] = time.perf_counter) -> None:
        self._pace = pace
        self._clock = clock
        self._started = clock()
        self.laps: list[Lap] = []
        self._slow: list[Lap] = []
        self._slowest = 0.0

    def record(self, lap: Lap) -> None:
        self.laps.append(lap)
        self._slowest = max(self._slowest, lap.total)
        if lap.total > self._pace.drift * self._pace.expected:
            self._slow.append(lap)
        else:
            self._slow.clear()

    def deadline(self, unmeasured: float) -> float:
        """Seconds to wait for a peer in the next iteration."""
        if len(self.laps) < DRIFT_LAPS:
            return unmeasured
        least = min(max(LEAST_DEADLINE_SHARE * unmeasured, LEAST_DEADLINE), unmeasured)
        return max(least, DEADLINE_LAPS * self._slowest)

    def halt(self) -> Outcome | None:
        """Whether to stop, at the end of an iteration that has not been recorded yet."""
        lost = sum(lap.total - self._pace.expected for lap in self._slow)
        lasting = len(self._slow) + 1 >= DRIFT_LAPS
        outlasts = sum(lap.total for lap in self._slow) >= self._pace.patience
        if outlasts and lost > (DRIFT_SECONDS if lasting else SEVERE_SECONDS):
            return "drift"
        is_undecided = self._slow and not outlasts
        enough = len(self.laps) + 1 >= self._pace.least_iterations and not is_undecided
        is_due = enough and self._clock() - self._started >= self._pace.seconds
        return "time" if is_due or len(self.laps) + 1 >= self._pace.most_iterations else None

    def typical(self, outcome: Outcome) -> Lap:
        """Medians. After drift only the last iterations tell; the first warms caches."""
        telling = len(self._slow) if self._pace.patience else min(len(self._slow), DRIFT_LAPS)
        laps = (
            self.laps[-max(telling, 1) :] if outcome == "drift" else self.laps[len(self.laps) > 2 :]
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
