"""What a worker says while an epoch runs, for progress bars and the dashboard."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypedDict

from gimv.tasks.compiler.compiling import process_seconds_compiling
from gimv.tasks.graph.layout import Block
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.plan import DASHBOARD_TOPIC, PROGRESS_TOPIC, EpochPlan, Lap, Watch
from gimv.tasks.worker.state import Worker

PROGRESS_SECONDS = 0.25


class LapEvent(TypedDict):
    """One worker's seconds in an iteration. What the parts leave of the total is waiting."""

    kind: Literal["lap"]
    call: str
    run: int
    at: float
    address: str
    arcs: int
    step: int
    value: float | None  # the residual, or the size of the frontier
    total: float
    compute: float
    copy: float  # on blocks that must first cross the link or be read from disk
    exchange: float


def lap_event(watch: Watch, address: str, homes: Homes, arcs: int, step: int, lap: Lap) -> LapEvent:
    copy = 0.0 if homes.resident == homes.blocks else max(lap.sweep - sum(lap.resident), 0)
    return LapEvent(
        kind="lap",
        call=watch.call,
        run=watch.run,
        at=watch.at,
        address=address,
        arcs=int(arcs),
        step=int(step),
        value=None,
        total=float(lap.total),
        compute=float(lap.sweep - copy + lap.update),
        copy=float(copy),
        exchange=float(lap.copying + lap.merging),
    )


class Trace:
    def __init__(self, worker: Worker, plan: EpochPlan, me: int, *, leads: bool) -> None:
        self._worker, self._plan, self._share, self._leads = worker, plan, plan.shares[me], leads
        self._started = self._told = time.monotonic()
        self._compiled_before = process_seconds_compiling()

    @property
    def compile_seconds(self) -> float:
        return process_seconds_compiling() - self._compiled_before

    @property
    def due(self) -> bool:
        return time.monotonic() - self._told > PROGRESS_SECONDS

    def ready(self, seconds: float) -> None:
        """Only if the blocks are new: a message would delay the answer of a short, warm call."""
        if self._leads and self._plan.watch and self._plan.blocks is not None:
            self._worker.log_event(PROGRESS_TOPIC, {"run": self._plan.run, "ready": seconds})

    def tell(self, step: int, value: float, lap: Lap, blocks: Sequence[Block]) -> None:
        plan, homes, self._told = self._plan, self._share.homes, time.monotonic()
        if self._leads:
            progress = {"run": plan.run, "iteration": int(step), "residual": float(value)}
            self._worker.log_event(PROGRESS_TOPIC, progress)
        if plan.watch:
            now = replace(plan.watch, at=plan.watch.at + self._told - self._started)
            arcs = sum(block.arcs for block in blocks[homes.start : homes.stop])
            event = lap_event(now, self._share.address, homes, arcs, step, lap)
            event["value"] = float(value) if self._leads else None
            self._worker.log_event(DASHBOARD_TOPIC, [event])
