"""A thread pool for kernels that release the GIL."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.system.cores import CPU_COUNT

T = TypeVar("T")
R = TypeVar("R")
Check = Callable[[], None]  # raises if the task has been stopped

COPY_BYTES = 2 << 20  # a copy this small takes no longer than waking a thread for it
NO_TICKET = 1 << 60
GATHERED_ROWS = 1 << 17


class Pool:
    """Runs work on ``threads`` threads, a number that may be changed between calls.

    Numba's own parallel runtime is not used: it can abort when entered from two threads, and it
    claims every core in every process.
    """

    def __init__(self, threads: int = CPU_COUNT) -> None:
        self.threads = threads
        self._executors: dict[int, ThreadPoolExecutor] = {}  # by process: a fork has no threads
        self._check: Callable[[], None] = lambda: None
        self._tickets: HostArray | None = None
        self._scratch = threading.local()

    @property
    def _executor(self) -> ThreadPoolExecutor:
        if (process := os.getpid()) not in self._executors:
            self._executors.setdefault(process, ThreadPoolExecutor(CPU_COUNT, "gimv"))
        return self._executors[process]

    @contextmanager
    def obeying(self, check: Callable[[], None]) -> Iterator[None]:
        """Once ``check`` raises, so does all work in here. `interrupt` makes that prompt."""
        self._check = check
        try:
            yield
        finally:
            self._check = lambda: None

    def interrupt(self) -> None:
        """From another thread: a running kernel finds no more work to take."""
        if (tickets := self._tickets) is not None:
            tickets[0] = NO_TICKET

    def worth(self, wakings: float) -> int:
        """How many threads finish soonest a job that takes as long as waking ``wakings`` threads.

        They wake one after another, since each needs the GIL, for about 100 microseconds each.
        """
        return min(max(round(math.sqrt(wakings)), 1), self.threads)

    def scratch(self, nbytes: int) -> HostArray:
        """The calling thread's own bytes, which it gets again until `trim`."""
        mine: HostArray | None = getattr(self._scratch, "array", None)
        if mine is None or len(mine) < nbytes:
            mine = self._scratch.array = np.empty(nbytes, np.uint8)
        return mine

    def trim(self) -> None:
        self._scratch = threading.local()

    def spread(self, work: Callable[[], R], most: int, tickets: HostArray | None = None) -> list[R]:
        """Call ``work`` once on each of at most ``most`` threads, this one included.

        ``tickets[0]`` is the counter by which a kernel takes its work.
        """
        self._tickets = tickets
        self._check()
        others = [self._executor.submit(work) for _ in range(min(self.threads, most) - 1)]
        try:
            mine = work()
        finally:
            if others:
                wait(others)  # they hold addresses of the caller's arrays
        self._check()
        return [mine, *(other.result() for other in others)]

    def over(self, work: Callable[[Span], R], span: Span, size: int) -> list[R]:
        """Call ``work`` on each piece of ``span``, and return the results in order."""
        if 0 < span.size <= size:
            self._check()
            return [work(span)]
        pieces = [Span(span.start + a, span.start + b) for a, b in chunks(span.size, size)]
        return self.across(work, pieces)

    def across(
        self, work: Callable[[T], R], pieces: Sequence[T], tickets: HostArray | None = None
    ) -> list[R]:
        """As `over`, for given pieces. After an error or Ctrl-C, no thread starts another."""
        results: dict[int, R] = {}
        numbers = iter(range(len(pieces)))

        def drain() -> None:
            try:
                for number in numbers:
                    self._check()
                    results[number] = work(pieces[number])
            finally:
                deque(numbers, maxlen=0)

        self.spread(drain, len(pieces), tickets)
        return [results[number] for number in range(len(pieces))]

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Like ``map``, working ahead of the reader by one item a thread."""
        if isinstance(items, Sized) and len(items) == 1:
            # Else small jobs would visit each thread's heap in turn, and glibc lets few shrink.
            yield from map(work, items)
            return
        ahead: deque[Future[R]] = deque()
        try:
            for item in items:
                ahead.append(self._executor.submit(work, item))
                if len(ahead) > self.threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            wait([future for future in ahead if not future.cancel()])

    def each(self, work: Callable[[T], object], items: Iterable[T]) -> None:
        deque(self.map(work, items), maxlen=0)

    def copy(self, source: HostArray, target: HostArray) -> None:
        """``target[:] = source``, on several threads."""
        rows = max(COPY_BYTES // max(target[:1].nbytes, 1), len(target) // self.threads + 1)
        self.over(
            lambda part: np.copyto(target[part.slice], source[part.slice], casting="unsafe"),
            Span(0, len(target)),
            rows,
        )

    def gather(self, source: HostArray, order: HostArray, target: HostArray) -> None:
        """``target[:] = source[order]``, on several threads."""
        self.over(
            lambda part: source.take(order[part.slice], 0, target[part.slice], mode="clip"),
            Span(0, len(order)),
            GATHERED_ROWS,
        )

    def touch(self, array: HostArray) -> None:
        """Fault in the pages of a fresh array of bytes, on several threads."""
        self.over(lambda part: array[part.slice][::4096].fill(0), Span(0, len(array)), COPY_BYTES)


@contextmanager
def one_behind() -> Iterator[Callable[..., None]]:
    """Gives a function that starts a call on another thread, once the call before has ended."""
    started: list[Future[object]] = []

    def start(function: Callable[..., object], *arguments: object) -> None:
        if started:
            started.pop().result()
        started.append(executor.submit(function, *arguments))

    with ThreadPoolExecutor(1, thread_name_prefix="gimv") as executor:
        yield start
        if started:
            started.pop().result()
