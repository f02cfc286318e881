"""Runs a sharded build: every host reads some of the input, and then all sort their own rows."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any

from gimv.scheduler.cluster.session import Session, threads_for
from gimv.scheduler.dashboard.calls import current_call
from gimv.scheduler.graphs.builder import Builder, always
from gimv.scheduler.graphs.hosts import Host, choose_hosts, meet_hosts, together, workers_of
from gimv.scheduler.graphs.input import Input
from gimv.scheduler.graphs.sharded_source import ShardedSource
from gimv.tasks.arrays import Span
from gimv.tasks.building import batches
from gimv.tasks.building.context import Allowance
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.errors import AmnesiaError, RunError
from gimv.tasks.graph.edges import Generated
from gimv.tasks.graph.store import Manifest
from gimv.tasks.sharding.building import CHANGED, Order, build_shard, scan_on_host
from gimv.tasks.sharding.holding import NO_ROWS
from gimv.tasks.system.scratch import new_name
from gimv.tasks.worker.attaching import Introduction

Say = Callable[[str], None]
PARTS_EACH = 4  # if there are fewer for each host, they are divided


def load_in_shards(
    source: Input, session: Session, say: Say, *, outgrown: bool
) -> ShardedSource | None:
    """None if one host is to build it, or only the client can read it.

    One that has ``outgrown`` a host's scratch space is spread over as many as there are.
    """
    if source.beside:
        source.beside.mend()
        chosen = source.beside.hosts
    elif source.can_read:
        chosen = choose_hosts(
            session, 2**62 if outgrown else source.building_bytes, source.can_read
        )
    else:
        return None
    if not any(host.seen.passes for host in chosen):
        return None
    name = new_name()
    hosts = meet_hosts(session, workers_of(chosen), name, source.building_bytes // len(chosen))
    built = _build(source, session, name, hosts, None, say)
    graph_source = ShardedSource(session, name, built[0][0], InputOrigin(source))
    graph_source.adopt(hosts, [rows for _, rows in built])
    return graph_source


class InputOrigin:
    """All the input is read again, but only the arcs of the wanted rows travel and are sorted."""

    def __init__(self, source: Input) -> None:
        self._input = source

    def fill(self, source: ShardedSource, wanted: Mapping[str, Span]) -> None:
        if self._input.beside:
            self._input.beside.doubt()
            self._input.beside.mend()
        lacking = wanted if any(rows.size for rows in wanted.values()) else None
        built = _build(self._input, source.session, source.name, source.hosts, lacking, _silence)
        if built[0][0] != source.manifest:
            raise RunError(CHANGED)


class _Readers(Builder):
    """A worker on each of some hosts, with that host's budget to itself."""

    def __init__(self, session: Session, hosts: Sequence[Host]) -> None:
        super().__init__(session)
        self._workers = [host.worker for host in hosts]

    def _allowance(self, worker: Introduction | None) -> Allowance:
        assert worker is not None
        return Allowance("cpu", threads_for(worker, self._workers), self.budget)


def _build(
    source: Input,
    session: Session,
    name: str,
    holders: Sequence[Host],
    wanted: Mapping[str, Span] | None,
    say: Say,
) -> list[tuple[Manifest, Span]]:
    """What each of the ``holders`` has built: the ``wanted`` rows, or else an even share of all."""
    others = source.beside.hosts if source.beside else []
    work, workers = new_name(), workers_of([*holders, *others])
    nbytes = source.building_bytes // len(holders)
    found = meet_hosts(session, workers, work, nbytes, source.can_read or always)
    team = [_host_of(holder.worker, found) for holder in holders]
    team += [host for host in found if host not in team]
    readers = [_host_of(other.worker, found) for other in others]
    if not (readers := readers or [host for host in team if host.seen.passes]):
        raise RunError(
            "some of the graph was lost with a host, and no other can read its input: the files "
            "have changed or gone since gimv.read, or only the lost host could see them"
        )

    edges: list[Any] = [source.parts] * len(team)
    if isinstance(source.parts, Generated):
        recipe, weight_dtype = source.conclude(iter(())), None
    else:
        by_host, recipe = _scan(source, _Readers(session, readers), work, say)
        if strays := by_host.keys() - {host.seen.host for host in team}:
            raise AmnesiaError(by_host[strays.pop()][0], "has restarted")
        edges = [by_host.get(host.seen.host, ("", []))[1] for host in team]
        everything = [edge_batch for each in edges for edge_batch in each]
        weight_dtype = recipe.weight_dtype(everything, sum(each.edges for each in everything))
    if wanted is None:
        current_call().enter("building")
    say(f"Sorting the edges on {len(holders)} hosts")
    addresses = [holder.address for holder in holders] + [""] * (len(team) - len(holders))
    rows = [wanted.get(address, NO_ROWS) if wanted else None for address in addresses]
    orders = [
        [Order(name, work, mine, recipe, weight_dtype, len(holders), each)]
        for mine, each in zip(edges, rows, strict=True)
    ]
    return together(session, team, build_shard, build_shard, orders)[: len(holders)]


def _scan(
    source: Input, readers: Builder, work: str, say: Say
) -> tuple[dict[str, tuple[str, list[batches.EdgeBatch]]], Recipe]:
    """By host: a worker that read there, and the batches."""
    assert not isinstance(source.parts, Generated)
    by_host: dict[str, tuple[str, list[batches.EdgeBatch]]] = {}
    lazy = [(work, *pair) for pair in zip(source.parts, source.lazy, strict=False)]
    parts = list(source.parts[len(lazy) :])
    if source.beside:
        parts *= readers.size
    elif len(parts) < PARTS_EACH * readers.size:
        parts = [piece for part in parts for piece in batches.divided(part, readers.size)]

    def scanned() -> Generator[Any, None, None]:
        if lazy:
            yield from readers.map_lazy(scan_on_host, lazy)
        yield from readers.map(scan_on_host, [(work, part) for part in parts])

    results = scanned()

    def learned() -> Iterator[Any]:
        edges = 0
        for host, address, made, facts in results:
            by_host.setdefault(host, (address, []))[1].extend(made)
            edges += sum(edge_batch.edges for edge_batch in made)
            say(f"Reading: {edges:,} edges")
            yield facts

    try:
        return by_host, source.conclude(learned())
    finally:
        results.close()


def _host_of(worker: Introduction, hosts: Sequence[Host]) -> Host:
    return next(host for host in hosts if worker in host.workers)


def _silence(text: str) -> None:
    pass
