"""What the scheduler tells the workers for one epoch, and what they tell it back."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gimv.tasks.arrays import Span
from gimv.tasks.devices.protocol import Kind
from gimv.tasks.graph.layout import Block
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.spec import Spec

# Why an epoch ended. After the first three, so does the run.
Outcome = Literal["converged", "limit", "stalled", "time", "drift", "paused"]
FINAL: tuple[Outcome, ...] = ("converged", "limit", "stalled")
PROGRESS_TOPIC = "gimv-progress"
DASHBOARD_TOPIC = "gimv-dashboard"
STALL_ITERATIONS = 4  # without a new least residual


@dataclass(frozen=True)
class Share:
    """One worker's part in an epoch."""

    address: str
    kind: Kind
    host: str  # equal for workers that share memory
    signal_socket: str | None
    threads: int
    homes: Homes
    reads: tuple[Span, ...]  # the ranges of the vector that its blocks read
    writes: tuple[Span, ...]
    owns: Span | None
    gpu_memory: int | None
    device_bytes: int  # planned for what it keeps between runs: blocks and per-vertex arrays
    spare_device: int  # bytes that it may fill with blocks that this epoch does not need
    spare_host: int


@dataclass(frozen=True)
class Cursor:
    """How far a run has come. Every worker derives the same one from the same sums."""

    iteration: int = 0
    sums: tuple[float, ...] = ()
    residual: float = math.inf
    least: float = math.inf
    since_least: int = 0

    def advance(self, sums: tuple[float, ...], residual: float) -> "Cursor":
        since = 0 if residual < self.least else self.since_least + 1
        return Cursor(self.iteration + 1, sums, residual, min(self.least, residual), since)

    def forget_least(self) -> "Cursor":
        return replace(self, least=math.inf, since_least=0)


@dataclass(frozen=True)
class Stopping:
    limit: int  # iterations
    tolerance: float | None = None
    on_stall: bool = False

    def outcome(self, cursor: Cursor) -> Outcome | None:
        if self.tolerance is not None and cursor.residual < self.tolerance:
            return "converged"
        if cursor.iteration >= self.limit or math.isnan(cursor.residual):
            return "limit"
        return "stalled" if self.on_stall and cursor.since_least >= STALL_ITERATIONS else None


@dataclass(frozen=True)
class Snapshot:
    """The whole vector in id order, or a paused traversal, on each host that had an owner."""

    cursor: Cursor
    dtype: str
    buffers: dict[str, str]  # by host


@dataclass(frozen=True)
class Pace:
    """When the first owner ends an epoch that the run would outlast."""

    seconds: float
    least_iterations: int = 1
    expected: float = math.inf  # seconds an iteration
    drift: float = 1.2  # times that: a longer iteration is slow
    patience: float = 0.0  # seconds for which slow ones must last
    most_iterations: float = math.inf


@dataclass(frozen=True)
class Watch:
    """Where an epoch belongs on the dashboard."""

    call: str
    run: int  # of that call's
    at: float  # seconds into the call


@dataclass(frozen=True)
class EpochPlan:
    graph: str
    run: str
    generation: int  # grows when the owners start afresh, from `snapshot` or from the beginning
    number: int
    spec: Spec
    blocks: tuple[Block, ...] | None  # None when every worker has them already
    shares: tuple[Share, ...]
    cursor: Cursor
    stopping: Stopping
    pace: Pace
    fresh: bool  # the first epoch of its generation
    snapshot: Snapshot | None
    publish: bool  # end with a snapshot, even if the run goes on
    direct: bool  # GPUs of one host copy from each other's memory
    deadline: float  # seconds to wait for a peer, until iterations have been timed
    watch: Watch | None = None
    edition: int = 0  # of the division of the rows between hosts

    @property
    def tag(self) -> str:
        return f"{self.run}/{self.generation}/{self.number}"


@dataclass(frozen=True)
class Lap:
    """One worker's seconds in one iteration."""

    total: float = 0.0
    sweep: float = 0.0
    resident: tuple[float, float] = (0.0, 0.0)  # the part of `sweep` on dense and sparse blocks
    update: float = 0.0
    copying: float = 0.0  # vectors, in and out
    merging: float = 0.0
    # For an owner, by share: from the end of its last update until that share's results arrived.
    turnaround: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Timing:
    """One worker's account of an epoch."""

    cursor: Cursor
    outcome: Outcome
    typical: Lap  # medians
    kernel_seconds: float
    prepare_seconds: float
    ready_seconds: float  # until the first iteration: that, and the barrier
    moved_arcs: int  # of the blocks that it had to prepare
    held: frozenset[int]  # the blocks that it could now take at no cost
    device_bytes: int  # all that gimv holds on its GPU
    snapshot: str | None
    is_typical: bool = True  # False: its time says more about its source than about its team
    streamed_bytes: int | None = None  # in all, by a traversal: it moves only what it needs
    traversed_edges: int | None = None
    residuals: tuple[tuple[int, float], ...] = ()  # by iteration: all, or an even sample
    findings: Mapping[str, Any] = field(
        default_factory=dict
    )  # of the whole graph, beside the values
    frontiers: tuple[tuple[int, float], ...] = ()  # of a traversal, by step: all, or a sample
    compile_seconds: float = 0.0
