"""Runs one epoch as a Dask task graph: the plan, a task for each worker, and the merge.

A worker that is alone needs only its own task.
"""

from dataclasses import dataclass
from typing import Any

from gimv.scheduler.cluster.session import Session
from gimv.tasks.epochs.epoch import PREPARE_SECONDS_PER_ARC, merge_timings, receive_plan
from gimv.tasks.epochs.iteration import IteratedEpoch
from gimv.tasks.epochs.traversal import TraversalEpoch
from gimv.tasks.errors import GimvError, RunError
from gimv.tasks.worker.plan import EpochPlan, Timing

LONGEST_EPOCH_SECONDS = 600  # allowed for one whose pace sets no end


@dataclass(frozen=True)
class Finished:
    timings: dict[str, Timing]  # by address, in the order of the shares
    anchors: list[Any]  # the workers keep this epoch's state and snapshot while these live


def execute(session: Session, plan: EpochPlan, arcs: int) -> Finished:
    """Leaving early, for any reason, cancels the tasks, which is what tells them to stop."""
    addresses = [share.address for share in plan.shares]
    leader = next(share.address for share in plan.shares if share.owns)
    epoch = IteratedEpoch if plan.spec.iterates else TraversalEpoch
    timeout = None  # no time bounds a traversal, but its workers are watched
    if plan.spec.iterates:
        # Longer than the workers' own deadlines, because they know better who is to blame.
        timeout = 3 * (plan.deadline + PREPARE_SECONDS_PER_ARC * arcs)
        timeout += min(plan.pace.seconds, LONGEST_EPOCH_SECONDS)

    def submit(me: int, received: Any) -> Any:
        share = plan.shares[me]
        return session.submit(
            f"{plan.spec.name}-{share.kind}", share.address, epoch.task, received, me
        )

    def wait(future: Any) -> Any:
        return session.result(future, [leader, *addresses], timeout, urgent=timeout is None)

    anchors: list[Any] = []
    tasks: list[Any] = []
    with session.lease(brief=len(plan.shares) == 1 and plan.blocks is None):
        try:
            if len(plan.shares) == 1:
                anchors.append(submit(0, (plan, None)))
                timings = [wait(anchors[0])]
            else:
                for me, share in enumerate(plan.shares):
                    anchors.append(session.submit("gimv-plan", share.address, receive_plan, plan))
                    tasks.append(submit(me, anchors[-1]))
                tasks.append(session.submit("gimv-merge", leader, merge_timings, *tasks))
                timings = wait(tasks[-1])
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
