"""Runs one epoch as a Dask task graph: the plan, a task for each worker, and the merge."""

from dataclasses import dataclass
from typing import Any

from gimv.scheduler.session import Session
from gimv.tasks.epoch import PREPARE_SECONDS_PER_ARC, merge_timings, receive_plan
from gimv.tasks.errors import GimvError, RunError
from gimv.tasks.iteration import IteratedEpoch
from gimv.tasks.plan import EpochPlan, Timing
from gimv.tasks.traversal.epoch import TraversalEpoch


@dataclass(frozen=True)
class Finished:
    timings: dict[str, Timing]  # by address, in the order of the shares
    anchors: list[Any]  # the workers keep this epoch's state and snapshot while these live


def execute(session: Session, plan: EpochPlan, arcs: int) -> Finished:
    """Leaving early, for any reason, cancels the tasks, which is what tells them to stop."""
    addresses = [share.address for share in plan.shares]
    leader = next(share.address for share in plan.shares if share.owns)
    # Longer than the workers' own deadlines, because they know better who is to blame.
    patience: float | None = 3 * (plan.deadline + PREPARE_SECONDS_PER_ARC * arcs) + min(
        plan.pace.seconds, 600
    )
    epoch = IteratedEpoch if plan.spec.iterates else TraversalEpoch
    patience = (
        patience if plan.spec.iterates else None
    )  # no time bounds it; its workers are watched
    anchors: list[Any] = []
    tasks: list[Any] = []
    with session.lease():
        try:
            for me, share in enumerate(plan.shares):
                anchors.append(session.submit("gimv-plan", share.address, receive_plan, plan))
                name = f"{plan.spec.name}-{share.kind}"
                tasks.append(session.submit(name, share.address, epoch.task, anchors[-1], me))
            tasks.append(session.submit("gimv-merge", leader, merge_timings, *tasks))
            timings = session.result(tasks[-1], [leader, *addresses], patience)
        except BaseException as error:
            for future in anchors:
                future.release()
            if isinstance(error, Exception) and not isinstance(error, GimvError):
                raise RunError(f"a worker failed: {type(error).__name__}: {error}") from error
            raise
        finally:
            for future in tasks:
                future.release()
    return Finished(dict(zip(addresses, timings, strict=True)), anchors)
