"""How many iterations a run has left, by the way that its residual has been falling. Pure."""

import math
from collections.abc import Mapping

from gimv.tasks.worker.plan import Stopping


def iterations_left(
    done: int, residuals: Mapping[int, float], stopping: Stopping, otherwise: float
) -> float:
    """``residuals`` are by iteration. The early ones fall fastest, so only the later half counts.

    The answer is ``otherwise`` if they do not fall.
    """
    allowed = stopping.limit - done
    if not stopping.tolerance:
        return allowed
    if known := [each for each in sorted(residuals) if each <= done]:
        middle, last = known[(len(known) - 1) // 2], known[-1]
        if 0 < residuals[last] < residuals[middle] < math.inf:
            decay = math.log(residuals[middle] / residuals[last]) / (last - middle)
            to_fall = math.log(residuals[last] / stopping.tolerance)
            return min(allowed, max(to_fall / decay - (done - last), 0))
    return min(allowed, otherwise)
