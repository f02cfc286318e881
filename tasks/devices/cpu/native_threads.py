"""Threads that wait for C calls inside a kernel, so that waking them takes no turns at the GIL.

A pool's threads wake and finish one after another. That is a large part of a short sweep on many
cores, above all while a GPU's worker wants the GIL too. These wake each other in a binary tree.
They sleep on Python's own C locks, which need no GIL and exist on every system.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray, chunks
from gimv.tasks.compiler.jit import call_address, fetch_add, kernel, pointer, prepared
from gimv.tasks.compiler.jit.loader import Call
from gimv.tasks.system.threads import Pool

LEAST_THREADS = 3  # fewer wake as soon in a pool, and need nothing compiled
MOST_THREADS = 1024
PIECE_BYTES = 256 << 10  # a copy this small takes no longer than waking a thread for it
# The words that the threads share. Each has a lock, and the caller's is the first.
ACQUIRE, RELEASE, CALLS, COUNT, NEXT, THREADS, BUSY, LOCKS = range(8)


@kernel
def _serve(shared: int, me: int) -> None:
    """A call is four words: a function and its arguments. Its status replaces the first."""
    words = pointer(shared, np.int64)
    while True:
        if me:
            call_address(words[ACQUIRE], words[LOCKS + me], 1, 0)
        for child in range(2 * me + 1, min(2 * me + 3, words[THREADS])):
            call_address(words[RELEASE], words[LOCKS + child], 0, 0)
        calls = pointer(words[CALLS], np.int64)
        while True:
            at = 4 * fetch_add(words, NEXT, 1)
            if at >= 4 * words[COUNT]:
                break
            calls[at] = call_address(calls[at], calls[at + 1], calls[at + 2], calls[at + 3])
        is_last = fetch_add(words, BUSY, -1) == 1
        if not me:
            if not is_last:
                call_address(words[ACQUIRE], words[LOCKS], 1, 0)
            return
        if is_last:
            call_address(words[RELEASE], words[LOCKS], 0, 0)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class _Threads:
    def __init__(self) -> None:
        api = ctypes.pythonapi
        self._words = np.zeros(LOCKS + MOST_THREADS, np.int64)
        self._words[ACQUIRE] = _address(api.PyThread_acquire_lock)
        self._words[RELEASE] = _address(api.PyThread_release_lock)
        self._new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", api))
        self._count = 0
        self._turn = threading.Lock()

    def run(self, calls: HostArray, threads: int) -> None:
        threads = min(threads, MOST_THREADS)
        with self._turn:
            while self._count < threads:
                self._add()
            self._words[CALLS:LOCKS] = calls.ctypes.data, len(calls), 0, threads, threads
            _serve(self._words.ctypes.data, 0)

    def _add(self) -> None:
        self._words[LOCKS + self._count] = lock = self._new_lock()
        ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
        given = self._words.ctypes.data, self._count
        if self._count:
            threading.Thread(target=_serve, args=given, name="gimv-native", daemon=True).start()
        else:  # a thread that failed to load the kernel would be waited for in vain
            prepared(_serve, *given)
        self._count += 1


@functools.cache
def _threads_of(process: int) -> _Threads:
    """A fork has none of its parent's. They never end, so their words are never freed."""
    return _Threads()


def _run(pool: Pool, words: Any, threads: int, tickets: HostArray | None = None) -> HostArray:
    table = np.array(words, np.int64)
    pool.spread(lambda: _threads_of(os.getpid()).run(table, threads), 1, tickets)
    return table[:, 0]


def call_all(pool: Pool, calls: Sequence[Call], tickets: HostArray | None = None) -> list[Any]:
    """The results of kernels' calls, made on the pool's number of threads. It may be stopped."""
    threads = min(pool.threads, len(calls))
    if len(calls) == 1:
        return pool.spread(calls[0].make, 1, tickets)
    if threads < LEAST_THREADS:
        return pool.across(Call.make, calls, tickets)
    statuses = _run(pool, [call.words for call in calls], threads, tickets)
    return [call.result(status) for call, status in zip(calls, statuses.tolist(), strict=True)]


def copy(pool: Pool, source: HostArray, target: HostArray) -> None:
    is_alike = (source.dtype, source.shape) == (target.dtype, target.shape)
    if not (is_alike and source.flags.c_contiguous and _by_bytes(pool, target, source)):
        pool.copy(source, target)


def clear(pool: Pool, target: HostArray) -> bool:
    """Set its bytes to 0, or return False if it is too small or scattered for these threads."""
    return _by_bytes(pool, target, None)


def _by_bytes(pool: Pool, target: HostArray, source: HostArray | None) -> bool:
    threads = min(pool.threads, target.nbytes // PIECE_BYTES)
    if threads < LEAST_THREADS or not (target.flags.c_contiguous and target.flags.writeable):
        return False
    function = _address(ctypes.memset if source is None else ctypes.memmove)
    parts, start = chunks(target.nbytes, -(-target.nbytes // threads)), target.ctypes.data
    first = None if source is None else source.ctypes.data
    calls = [(function, start + at, first + at if first else 0, end - at) for at, end in parts]
    _run(pool, calls, threads)
    return True
