"""What the scripts share."""

import time


def timed(function, *arguments, **named):
    """The seconds that the call takes, and its result."""
    started = time.perf_counter()
    result = function(*arguments, **named)
    return time.perf_counter() - started, result
