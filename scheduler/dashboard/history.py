"""The recent calls, as their events describe them. However long they last, the size is bounded."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from gimv.scheduler.dashboard.events import (
    MOST_CALLS,
    CallEvent,
    EpochEvent,
    Event,
    Member,
    State,
    TimedEvent,
)
from gimv.tasks.epochs.progress import LapEvent

T = TypeVar("T")
MOST_POINTS = 400  # of one line
MOST_CHANGES = 200
MARKED = ("rebalance", "retry", "workers changed")


@dataclass(frozen=True)
class Mark:
    at: float
    kind: Literal["rebalance", "failure"]
    text: str


@dataclass
class Story:
    """One call. A worker's first events may come before its client's."""

    version: int = 0
    seconds: float = 0.0
    step: int = 0
    rebalances: int = 0
    call: CallEvent | None = None
    latest: EpochEvent | None = None
    timed: TimedEvent | None = None
    changes: deque[EpochEvent] = field(default_factory=lambda: deque(maxlen=MOST_CHANGES))
    marks: deque[Mark] = field(default_factory=lambda: deque(maxlen=MOST_CHANGES))
    workers: dict[str, Member] = field(default_factory=dict)  # by address, the lost included
    laps: dict[str, list[LapEvent]] = field(default_factory=dict)
    curve: dict[int, float] = field(default_factory=dict)  # of its latest run
    departed: deque[str] = field(default_factory=lambda: deque(maxlen=MOST_CHANGES))
    has_client: bool = True
    _run: int = 0

    @property
    def state(self) -> State | None:
        state = self.call["state"] if self.call else None
        return "abandoned" if state == "running" and not self.has_client else state

    @property
    def failures(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.kind == "failure"]

    @property
    def recoveries(self) -> int:
        """The failures after which some worker has made progress."""
        return sum(failure.at < self.worked_until for failure in self.failures)

    @property
    def worked_until(self) -> float:
        return max((laps[-1]["at"] for laps in self.laps.values()), default=0.0)

    def is_lost(self, address: str) -> bool:
        planned = self.latest["workers"] if self.latest else []
        return address in self.departed or all(each["address"] != address for each in planned)

    def add(self, event: Event) -> None:
        self.version += 1
        self.seconds = max(self.seconds, event["at"])
        if event["kind"] == "call":
            self.call = event
        elif event["kind"] == "epoch":
            self._begin(event)
        elif event["kind"] == "lap":
            self._lap(event)
        elif event["kind"] == "timed":
            self.timed = event
            self._extend(event["run"], event["curve"])
        elif event["kind"] == "failure":
            self.marks.append(Mark(event["at"], "failure", event["text"]))

    def _begin(self, event: EpochEvent) -> None:
        if not self.latest or _shares(self.latest) != _shares(event):
            self.changes.append(event)
        recovered = self.latest and self.marks and self.marks[-1].at > self.latest["at"]
        if self.latest and event["reason"] in MARKED and not recovered:  # that has its own mark
            self.rebalances += 1
            self.marks.append(Mark(event["at"], "rebalance", event["reason"]))
        self.latest = event
        self.workers |= {each["address"]: each for each in event["workers"]}
        for address in list(self.workers)[: -len(event["workers"]) - MOST_CHANGES]:
            del self.workers[address]
            self.laps.pop(address, None)

    def _lap(self, event: LapEvent) -> None:
        laps = self.laps.setdefault(event["address"], [])
        if laps and event["at"] < laps[-1]["at"]:  # a client's events wait to be sent together
            laps[:] = sorted([*laps, event], key=lambda lap: lap["at"])
        else:
            laps.append(event)
            self.step = event["step"]
        laps[:] = _thinned(laps, lambda lap: lap["at"])
        if event["value"] is not None:
            self._extend(event["run"], [(event["step"], event["value"])])

    def _extend(self, run: int, points: Iterable[tuple[int, float]]) -> None:
        if run > self._run:
            self._run, self.curve = run, {}
        if run == self._run:
            self.curve.update(points)
        if len(self.curve) > MOST_POINTS:
            self.curve = dict(_thinned(sorted(self.curve.items()), lambda point: point[0]))


class History:
    def __init__(self) -> None:
        self.stories: dict[str, Story] = {}  # by call, oldest first

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            self.stories.setdefault(event["call"], Story()).add(event)
            if len(self.stories) > MOST_CALLS:  # a long call outlasts the short ones beside it
                older = [call for call in self.stories if call != event["call"]]
                del self.stories[min(older, key=lambda call: self.stories[call].state == "running")]

    def abandon(self, client: str) -> None:
        for story in self._running():
            if story.call and story.call["client"] == client:
                story.has_client, story.version = False, story.version + 1

    def lose(self, worker: str) -> None:
        for story in self._running():
            story.departed.append(worker)
            story.version += 1

    def _running(self) -> list[Story]:
        return [story for story in self.stories.values() if story.state in ("running", None)]


def _shares(epoch: EpochEvent) -> dict[str, int]:
    return {each["address"]: each["arcs"] for each in epoch["workers"]}


def _thinned(points: list[T], place: Callable[[T], float]) -> list[T]:
    """When there are too many: the first, and the last in each of half as many equal stretches."""
    if len(points) <= MOST_POINTS:
        return points
    stretch = place(points[-1]) / (MOST_POINTS // 2) or 1
    return [points[0], *{place(point) // stretch: point for point in points[1:]}.values()]
