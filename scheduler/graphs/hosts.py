"""Finds a cluster's hosts, and runs a step on them all at once."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, TypeVar

from gimv.scheduler.cluster.session import Session, deadline, threads_for
from gimv.scheduler.dashboard.calls import current_call
from gimv.scheduler.graphs.builder import always, as_run_errors, in_a_task, task_name
from gimv.scheduler.planning import sharding
from gimv.tasks.building.context import Allowance
from gimv.tasks.errors import InputError
from gimv.tasks.messages import warn
from gimv.tasks.sharding.holding import Sighting, look
from gimv.tasks.sharding.together import Team, in_order, run_together
from gimv.tasks.system.scratch import new_name
from gimv.tasks.worker.attaching import Introduction
from gimv.tasks.worker.compile_time import with_compile_time

T = TypeVar("T")


@dataclass(eq=False)
class Host:
    """It keeps a folder for as long as this object lasts."""

    seen: Sighting
    workers: list[Introduction] = field(default_factory=list)
    anchors: list[Any] = field(default_factory=list)  # on each, so that any may be lost

    @property
    def worker(self) -> Introduction:
        """The one that acts for it: a CPU worker, if it has one."""
        return self.workers[0]

    @property
    def address(self) -> str:
        return self.worker.address


def workers_of(hosts: Sequence[Host]) -> list[Introduction]:
    return list(dict.fromkeys(worker for host in hosts for worker in host.workers))


def choose_hosts(session: Session, nbytes: int, test: Callable[[], bool]) -> list[Host]:
    """Those that are to share so many bytes, or none if one host is to have them all."""
    asked = session.options.shards
    if session.in_process or asked == 1 or in_a_task():
        return []
    if not asked and (nbytes < sharding.LEAST_BYTES or len(session.workers(wait=True)) < 2):
        return []
    workers = session.available_workers(starting=True) if asked else session.workers(wait=False)
    hosts = meet_hosts(session, workers, new_name(), 0, test)
    hosts.sort(key=lambda host: (not host.seen.passes, -host.seen.room))
    if asked and len(hosts) < asked:
        if not session.had_enough_hosts:
            raise InputError(
                f"--shards {asked} needs as many hosts, and the cluster has {len(hosts)}; workers "
                "that share their scratch space are one host"
            )
        warn(f"only {len(hosts)} of the {asked} hosts that were asked for are left")
    session.had_enough_hosts = True
    chosen = hosts[: asked or sharding.count_shards(nbytes, [host.seen.room for host in hosts])]
    return chosen if len(chosen) > 1 else []


def meet_hosts(
    session: Session,
    workers: Sequence[Introduction],
    name: str,
    nbytes: int = 0,
    test: Callable[[], bool] = always,
) -> list[Host]:
    """Find or make a folder on each. Workers that then see the same one are of one host.

    Those of a machine are asked in turn, or two might each make it.
    """
    machines: dict[str, list[Introduction]] = {}
    for worker in sorted(workers, key=lambda worker: (worker.kind, -worker.cores, worker.address)):
        machines.setdefault(worker.machine, []).append(worker)
    task = look, name, nbytes, session.options.host_memory is not None, test
    hosts: dict[str, Host] = {}
    with session.lease(), as_run_errors():
        for turn in zip_longest(*machines.values()):
            asked = {each: session.keep(each.address, *task) for each in filter(None, turn)}
            for worker, future in asked.items():
                seen = session.result(future, [worker.address], deadline())
                host = hosts.setdefault(seen.host, Host(seen))
                host.workers.append(worker)
                host.anchors.append(future)
    return list(hosts.values())


def together(
    session: Session,
    hosts: Sequence[Host],
    name: Callable[..., Any],
    step: Callable[..., T],
    calls: Sequence[Sequence[Any]],
) -> list[T]:
    """``step(context, Hosts, *call)`` on each, with a task named for the function ``name``."""
    workers, addresses = [host.worker for host in hosts], tuple(host.address for host in hosts)
    team = Team(uuid.uuid4().hex, addresses, tuple(host.seen.incarnation for host in hosts))
    tasks: list[Any] = []
    with session.lease(), as_run_errors():
        try:
            for me, (worker, call) in enumerate(zip(workers, calls, strict=True)):
                allowance = Allowance(
                    "cpu", threads_for(worker, workers), session.options.host_memory
                )
                task = run_together, team, me, allowance, step, *call
                tasks.append(
                    session.submit(task_name(name), worker.address, with_compile_time, *task)
                )
            tasks.append(session.submit("gimv-merge", addresses[0], in_order, *tasks))
            results = session.result(tasks[-1], addresses)
        finally:
            for future in tasks:
                future.release()
    for address, (_, compile_seconds) in zip(addresses, results, strict=True):
        current_call().phases.compiled(address, compile_seconds)
    return [result for result, _ in results]
