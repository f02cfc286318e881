"""What clients log on `DASHBOARD_TOPIC`, beside the workers' `LapEvent`.

A message is a list of events. They are plain values, so a scheduler without gimv can take them.
Each names its ``call``, and ``at`` is in seconds since that began. A call may start several runs,
and ``run`` counts them.
"""

from typing import Literal, NotRequired, TypedDict

from gimv.tasks.epochs.progress import LapEvent

MOST_CALLS = 20  # that the page keeps

Phase = Literal[
    "starting", "reading", "building", "compiling", "placing", "computing", "recovering", "writing"
]
State = Literal[
    "running", "done", "converged", "not converged", "failed", "interrupted", "abandoned"
]


class CallEvent(TypedDict):
    """All that is known of a call so far, so only the latest matters."""

    kind: Literal["call"]
    call: str
    at: float
    client: str
    started: float  # by the client's clock
    name: str
    label: str
    options: str
    size: tuple[int, int] | None  # vertices and edges, once there is a graph
    tolerance: float | None
    state: State
    outcome: str
    phase: Phase
    doing: str
    seconds: dict[Phase, float]  # they add up to ``at``


class Member(TypedDict):
    address: str
    name: str
    kind: str
    host: int  # equal for workers that share memory
    arcs: int
    blocks: list[int]  # how many are on disk, streamed and resident
    memory: dict[str, tuple[int, int]]  # planned bytes and the budget, for "GPU" and "host"


class ShardFacts(TypedDict):
    host: int  # as in `Member`
    rows: int  # the vertices whose arcs it has
    arcs: int  # of those that the run reads


class EpochEvent(TypedDict):
    kind: Literal["epoch"]
    call: str
    at: float
    iterates: bool
    arcs: int
    reason: str
    workers: list[Member]
    shards: NotRequired[list[ShardFacts]]  # in order; none if each host has the whole graph


class TimedEvent(TypedDict):
    """The end of an epoch."""

    kind: Literal["timed"]
    call: str
    run: int
    at: float
    curve: list[tuple[int, float]]
    gpu_bytes: dict[str, int]  # measured, by address
    gpu_only: float | None  # the cost model's seconds for an iteration without the CPU workers
    teps: float | None


class FailureEvent(TypedDict):
    """Of a worker. The run tries to go on."""

    kind: Literal["failure"]
    call: str
    at: float
    text: str


Event = CallEvent | EpochEvent | LapEvent | TimedEvent | FailureEvent
