"""Times calls, for the other scripts."""

import time
from statistics import median


def timed(function, *arguments, **named):
    """The seconds that the call takes, and its result."""
    started = time.perf_counter()
    result = function(*arguments, **named)
    return time.perf_counter() - started, result


def race(*calls, rounds=5, warm_up=True):
    """Each call's median seconds. They take turns, and one that is None gives None."""
    times = [[] for _ in calls]
    for _ in range(rounds + warm_up):
        for call, mine in zip(calls, times, strict=True):
            if call:
                started = time.perf_counter()
                call()
                mine.append(time.perf_counter() - started)
    return [median(each[warm_up:]) if each else None for each in times]
