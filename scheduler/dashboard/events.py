"""What clients log on `DASHBOARD_TOPIC`, beside the workers' `LapEvent`.

A message is a list of events. They are plain values, so a scheduler without gimv can take them.
``at`` is in seconds since the run began.
"""

from typing import Literal, TypedDict

from gimv.tasks.epochs.progress import LapEvent

MOST_WAITING = 1000  # events that a client keeps while no scheduler takes them


class Member(TypedDict):
    address: str
    name: str
    kind: str
    arcs: int
    blocks: list[int]  # how many are on disk, streamed and resident
    memory: dict[str, tuple[int, int]]  # planned bytes and the budget, for "GPU" and "host"


class EpochEvent(TypedDict):
    kind: Literal["epoch"]
    run: str
    at: float
    client: str
    started: float  # the run, by the client's clock
    algorithm: str
    iterates: bool
    vertices: int
    arcs: int
    reason: str
    workers: list[Member]


class TimedEvent(TypedDict):
    """The end of an epoch."""

    kind: Literal["timed"]
    run: str
    at: float
    curve: list[tuple[int, float]]
    gpu_bytes: dict[str, int]  # measured, by address
    gpu_only: float | None  # the cost model's seconds for an iteration without the CPU workers
    teps: float | None


class NewsEvent(TypedDict):
    kind: Literal["recovery", "end"]
    run: str
    at: float
    text: str


Event = LapEvent | EpochEvent | TimedEvent | NewsEvent
