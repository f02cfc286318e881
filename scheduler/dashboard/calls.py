"""What a client knows of a call: one public function, or one whole command.

The caller only notes facts here. A `Watcher` collects them on another thread, or never.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from gimv.scheduler.dashboard.events import CallEvent, Event, FailureEvent, Phase, State
from gimv.scheduler.dashboard.phases import Phases
from gimv.tasks.messages import warn

MOST_WAITING = 1000  # events that a call keeps while no scheduler takes them


class Watcher(Protocol):
    @property
    def wanted(self) -> bool: ...

    def watch(self, *calls: "Call", at_once: bool = False) -> None: ...


class Call:
    def __init__(self, phase: Phase = "computing", began: float | None = None) -> None:
        self.id = os.urandom(6).hex()
        self.name = self.label = self.options = self.outcome = self.doing = ""
        self.size: tuple[int, int] | None = None
        self.tolerance: float | None = None
        self.verdict: State = "done"  # the state that it will end in
        self.describe: Callable[[], str] | None = None  # gives the outcome, if that takes time
        self.runs = 0
        self.watcher: Watcher | None = None
        self._began = time.perf_counter() if began is None else began
        self._started = time.time() - self.at
        self.phases = Phases(phase, self._began)
        self._final: tuple[Phase, dict[Phase, float]] | None = None
        self._waiting: deque[Event] = deque(maxlen=MOST_WAITING)
        self._was_collected = False

    @property
    def at(self) -> float:
        return time.perf_counter() - self._began

    @property
    def has_ended(self) -> bool:
        return self._final is not None

    def report_to(self, watcher: Watcher | None) -> None:
        if watcher is not self.watcher and watcher and watcher.wanted and self is _current.get():
            self.watcher = watcher
            watcher.watch(self)

    def enter(self, phase: Phase) -> None:
        if phase != self.phases.current:
            self.doing = ""
        self.phases.enter(phase)

    def send(self, event: Event) -> None:
        self._waiting.append(event)

    def note_failure(self, text: str) -> None:
        if self.watcher:
            self.send(FailureEvent(kind="failure", call=self.id, at=self.at, text=text))

    def end(self) -> None:
        self._final = self.phases.current, self.phases.sample()[1]
        if self.watcher and self._was_collected:  # the program may close its client next
            self.watcher.watch(self, at_once=True)

    def settle_outcome(self) -> None:
        if describe := self.describe:
            self.outcome, self.describe = describe(), None

    def collect(self, client: str) -> tuple[CallEvent, list[Event]]:
        """How it stands, and the events since it was last collected."""
        final, self._was_collected = self._final, True
        phase, seconds = final or self.phases.sample()
        self.settle_outcome()
        latest = CallEvent(
            kind="call",
            call=self.id,
            at=sum(seconds.values()),
            client=client,
            started=self._started,
            name=self.name,
            label=self.label,
            options=self.options,
            size=self.size,
            tolerance=self.tolerance,
            state=self.verdict if final else "running",
            outcome=self.outcome,
            phase=phase,
            doing=self.doing,
            seconds=seconds,
        )
        return latest, [self._waiting.popleft() for _ in range(len(self._waiting))]


_current: ContextVar[Call | None] = ContextVar("call", default=None)


def under_way() -> Call | None:
    """A copy of a context may outlive its call."""
    call = _current.get()
    return call if call and not call.has_ended else None


def current_call() -> Call:
    """Outside any call, one that nobody sees."""
    return under_way() or Call()


def warn_of_failure(text: str) -> None:
    """Of a worker's, which the call survives. The dashboard lists it too."""
    current_call().note_failure(text)
    warn(text)


@contextmanager
def making(call: Call) -> Iterator[None]:
    token = _current.set(call)
    try:
        yield
    finally:
        _current.reset(token)
        call.end()


@contextmanager
def in_phase(name: Phase) -> Iterator[None]:
    """A call that fails stays in the phase that failed."""
    call = current_call()
    call.enter(name)
    yield
    call.enter("computing")
