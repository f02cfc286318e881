"""The Dask tasks that run one step on every host at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from gimv.tasks.building.context import Allowance, BuildContext, run_step
from gimv.tasks.errors import AmnesiaError, emptying_tracebacks
from gimv.tasks.exchange.hosts import Hosts
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.worker import keeping
from gimv.tasks.worker.attaching import graph_here
from gimv.tasks.worker.current import current_state

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    tag: str  # of its messages
    addresses: tuple[str, ...]
    incarnations: tuple[str, ...]


def run_together(
    team: Team, me: int, allowance: Allowance, step: Callable[..., T], *arguments: Any
) -> T:
    """Dask runs it again on a worker that restarts at its address, when the others have gone on."""
    worker_state = current_state()
    if worker_state.incarnation != team.incarnations[me]:
        raise AmnesiaError(team.addresses[me], "has restarted")

    def with_hosts(context: BuildContext) -> T:
        hosts = Hosts(worker_state, team.tag, team.addresses, me, context.check)
        return step(context, hosts, *arguments)

    try:
        with emptying_tracebacks():
            return run_step(allowance, with_hosts)
    finally:
        worker_state.mailbox.discard(team.tag)


def with_graph(
    context: BuildContext, hosts: Hosts, name: str, step: Callable[..., T], *arguments: Any
) -> T:
    return step(context, hosts, graph_here(name), *arguments)


def kept_by_first(
    context: BuildContext,
    hosts: Hosts,
    graph: StoredGraph,
    name: str,
    step: Callable[..., Any],
    *arguments: Any,
) -> None:
    found = step(context, hosts, graph, *arguments)
    if not hosts.me:
        keeping.replace(name, found)


def in_order(*results: T) -> tuple[T, ...]:
    """The task that waits for them all, and so fails as soon as any does."""
    return results
