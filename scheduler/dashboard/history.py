"""The recent runs, as their events describe them. However long they last, the size is bounded."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from gimv.scheduler.dashboard.events import EpochEvent, Event, Member, TimedEvent
from gimv.tasks.epochs.progress import LapEvent

T = TypeVar("T")
MOST_RUNS = 20
MOST_POINTS = 400  # of one line
MOST_CHANGES = 200
MARKED = ("rebalance", "retry", "workers changed")


@dataclass(frozen=True)
class Mark:
    at: float
    kind: str
    text: str


@dataclass
class Story:
    """One run."""

    version: int = 0
    state: str = "running"
    seconds: float = 0.0
    step: int = 0
    rebalances: int = 0
    recoveries: int = 0
    latest: EpochEvent | None = None
    timed: TimedEvent | None = None
    changes: deque[EpochEvent] = field(default_factory=lambda: deque(maxlen=MOST_CHANGES))
    marks: deque[Mark] = field(default_factory=lambda: deque(maxlen=MOST_CHANGES))
    workers: dict[str, Member] = field(default_factory=dict)  # by address, the lost included
    laps: dict[str, list[LapEvent]] = field(default_factory=dict)
    curve: dict[int, float] = field(default_factory=dict)

    @property
    def is_running(self) -> bool:
        return self.state == "running" and self.latest is not None

    def add(self, event: Event) -> None:
        self.version += 1
        self.seconds = max(self.seconds, event["at"])
        if event["kind"] == "epoch":
            self._begin(event)
        elif event["kind"] == "lap":
            self._lap(event)
        elif event["kind"] == "timed":
            self.timed = event
            self._extend(event["curve"])
        elif event["kind"] == "recovery":
            self.recoveries += 1
            self.marks.append(Mark(event["at"], "recovery", event["text"]))
        elif event["kind"] == "end":
            self.state = event["text"]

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
            self._extend([(event["step"], event["value"])])

    def _extend(self, points: Iterable[tuple[int, float]]) -> None:
        self.curve.update(points)
        if len(self.curve) > MOST_POINTS:
            self.curve = dict(_thinned(sorted(self.curve.items()), lambda point: point[0]))


class History:
    def __init__(self) -> None:
        self.runs: dict[str, Story] = {}  # oldest first

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            self.runs.setdefault(event["run"], Story()).add(event)
            if len(self.runs) > MOST_RUNS:  # a long run outlasts the short ones beside it
                older = [run for run in self.runs if run != event["run"]]
                del self.runs[min(older, key=lambda run: self.runs[run].is_running)]

    def abandon(self, client: str) -> None:
        for story in self.runs.values():
            if story.is_running and story.latest and story.latest["client"] == client:
                story.state, story.version = "abandoned", story.version + 1


def _shares(epoch: EpochEvent) -> dict[str, int]:
    return {each["address"]: each["arcs"] for each in epoch["workers"]}


def _thinned(points: list[T], place: Callable[[T], float]) -> list[T]:
    """When there are too many: the first, and the last in each of half as many equal stretches."""
    if len(points) <= MOST_POINTS:
        return points
    stretch = place(points[-1]) / (MOST_POINTS // 2) or 1
    return [points[0], *{place(point) // stretch: point for point in points[1:]}.values()]
