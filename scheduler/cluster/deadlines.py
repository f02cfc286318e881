"""Deadlines for calls of Dask's that would wait for ever on a stopped process."""

import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, wait
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
TIMEOUT = 15.0  # seconds; a worker's first task imports Numba, and perhaps CuPy


def in_time(call: Callable[[], T]) -> T:
    """Raises `TimeoutError` if it outlasts the timeout."""
    answer = all_in_time({None: call})[None]
    if isinstance(answer, Exception):
        raise answer
    return answer


def all_in_time(calls: Mapping[K, Callable[[], T]]) -> dict[K, T | Exception]:
    """Each call's answer or error. One that outlasts the timeout is left to its daemon thread."""

    def work(call: Callable[[], T], outcome: Future[T | Exception]) -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_result(error)

    outcomes: dict[K, Future[T | Exception]] = {key: Future() for key in calls}
    for key, call in calls.items():
        threading.Thread(target=work, args=(call, outcomes[key]), daemon=True).start()
    wait(outcomes.values(), TIMEOUT)
    late = TimeoutError(f"no answer in {TIMEOUT:.0f} s")
    return {key: each.result() if each.done() else late for key, each in outcomes.items()}
