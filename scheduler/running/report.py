"""The account of a run: who did what in each epoch, and how long it took."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from dask.utils import format_bytes, format_time


class _Record:
    def __getitem__(self, name: str) -> Any:
        """Fields can be read by name as well, as in the JSON form."""
        try:
            return getattr(self, name)
        except AttributeError:
            raise KeyError(name) from None


@dataclass(frozen=True)
class Seconds(_Record):
    load: float  # reading and building the graph, whenever that was done
    prepare: float  # starting workers, compiling, and placing blocks before the first iteration
    compute: float  # everything after that, including Dask, moves and fetching the result
    kernel: float  # the part of `compute` that the busiest worker spent in sweeps and updates
    total: float  # load + prepare + compute


@dataclass(frozen=True)
class WorkerReport(_Record):
    name: str
    kind: str
    threads: int
    block_bytes: int  # of its resident blocks, in the last epoch
    gpu_bytes: int  # the most that gimv held on its GPU at the end of an epoch


@dataclass(frozen=True)
class EpochReport(_Record):
    iterations: int
    seconds: float
    shares: dict[str, float]  # each worker's fraction of the arcs, by name
    reason: str  # why it has this placement
    iteration_seconds: float  # measured: the median, or the last three after a slowdown
    predicted_seconds: float  # the same, by the cost model before the epoch
    streamed_bytes: int  # copied to GPUs in each iteration
    disk_bytes: int  # read from disk in each iteration


@dataclass(frozen=True)
class Report(_Record):
    """What a run did. docs/algorithms.md describes the fields."""

    algorithm: str
    dtype: str
    iterations: int
    converged: bool
    residual: float | None
    seconds: Seconds
    workers: tuple[WorkerReport, ...]
    epochs: tuple[EpochReport, ...]
    recoveries: int
    _notes: tuple[str, ...] = ()
    levels: int | None = None
    traversed_edges: int | None = None
    teps: float | None = None
    _findings: Mapping[str, Any] = field(default_factory=dict)
    resumed_from: int | None = None  # the iteration of the checkpoint that it started from
    _residuals: tuple[tuple[int, float], ...] = ()  # by iteration; a sample in long epochs

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, ready for `json.dump`."""
        return {name: value for name, value in asdict(self).items() if name[0] != "_"}

    def explain(self) -> str:
        """A few sentences on how the work was divided, and why."""
        if not self.epochs:
            return " ".join(self._notes) or "The graph already held the answer, so no epoch ran."
        last = self.epochs[-1]
        shares = ", ".join(f"{name} {share:.0%}" for name, share in last.shares.items() if share)
        epochs = f"{len(self.epochs)} epoch{'s' * (len(self.epochs) > 1)}"
        iterations = f"{self.iterations} iteration{'s' * (self.iterations != 1)}"
        sentences = [
            f"{iterations} ran in {epochs}. In the last, one took "
            f"{format_time(last.iteration_seconds)}, with the arcs on {shares or 'no worker'}."
        ]
        if self.resumed_from is not None:
            sentences.append(f"It resumed from a checkpoint of iteration {self.resumed_from}.")
        if last.streamed_bytes:
            sentences.append(
                f"The blocks do not fit in GPU memory, so {format_bytes(last.streamed_bytes)} "
                "crossed the link in each iteration."
            )
        if last.disk_bytes:
            sentences.append(
                f"The blocks do not fit in host memory, so {format_bytes(last.disk_bytes)} "
                "was read from disk in each iteration."
            )
        reasons = [epoch.reason for epoch in self.epochs[1:]]
        if moves := reasons.count("rebalance"):
            sentences.append(
                f"Blocks moved {_times(moves)}, when the measured gain repaid the move."
            )
        if retries := reasons.count("retry"):
            sentences.append(f"An idle worker was tried again {_times(retries)}.")
        return " ".join([*sentences, *self._notes])


def joined(reports: Sequence[Report]) -> Report:
    """Of runs on one graph that came one after another."""
    load = reports[0].seconds.load
    prepare, compute, kernel = (
        sum(each.seconds[name] for each in reports) for name in ("prepare", "compute", "kernel")
    )
    return replace(
        max(reports, key=lambda each: math.inf if each.residual is None else each.residual),
        iterations=sum(each.iterations for each in reports),
        seconds=Seconds(load, prepare, compute, kernel, load + prepare + compute),
        epochs=tuple(epoch for each in reports for epoch in each.epochs),
        recoveries=sum(each.recoveries for each in reports),
    )


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
