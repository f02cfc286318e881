"""How far timings stray for no lasting reason, and how much caution that calls for. Pure."""

from collections import deque

from gimv.tasks.worker.plan import Pace

WINDOW_SECONDS = 60.0
EXCUSED = 2  # of the largest surprises: a slowdown and its end are not noise
QUIET = 0.1  # the cost model's own error, which more epochs mend
MOST = 1.0

MOST_PATIENCE = 1.4  # seconds, so that a lasting slowdown is followed in about two
MEMORY = 0.5  # the weight of a new measurement against the ones before
WORTH_A_MOVE = 0.03  # a smaller predicted gain is within the noise of any timings


class Noise:
    """A surprise is the fraction by which an epoch's sweeps differed from what was predicted.

    The level is 0 on a quiet machine, and near 1 where workers often lose half a core. The factors
    on it were chosen in the simulator, on the record in tests/scheduler/busy_machine.txt.
    """

    def __init__(self) -> None:
        self._now = self._level = 0.0
        self._surprises: deque[tuple[float, float]] = deque(maxlen=200)

    def note(self, surprise: float, seconds: float) -> None:
        self._now += seconds
        self._surprises.append((self._now, surprise))
        recent = sorted(each for at, each in self._surprises if at > self._now - WINDOW_SECONDS)
        typical = recent[-1 - EXCUSED] if len(recent) > EXCUSED else 0.0
        self._level = min(max(typical - QUIET, 0.0), MOST)

    @property
    def drift(self) -> float:
        """Iterations that take so many times longer than expected are slow."""
        return Pace.drift + 0.3 * self._level

    @property
    def patience(self) -> float:
        """The seconds for which they must stay so to end an epoch."""
        return min(10 * self._level, MOST_PATIENCE)

    @property
    def memory(self) -> float:
        return MEMORY / (1 + 3 * self._level)

    @property
    def worth_a_move(self) -> float:
        return WORTH_A_MOVE + 0.25 * self._level
