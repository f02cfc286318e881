"""A graph that no host has all of: which holds which rows, and how they get them.

The workers' folders are the truth. Whenever one is in doubt, `mend` looks at them all again.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from gimv.scheduler.cluster.session import Session
from gimv.scheduler.dashboard.calls import current_call, warn_of_failure
from gimv.scheduler.graphs.builder import as_run_errors
from gimv.scheduler.graphs.dealing import Dealer
from gimv.scheduler.graphs.graph_source import COPY_BYTES, GraphSource, array_bytes, array_sizes
from gimv.scheduler.graphs.hosts import Host, choose_hosts, meet_hosts, together, workers_of
from gimv.scheduler.graphs.kept import Kept
from gimv.scheduler.planning import sharding
from gimv.tasks.arrays import HostArray, Span, chunks, clip, without
from gimv.tasks.errors import AmnesiaError, RunError, WorkerError
from gimv.tasks.graph import shard
from gimv.tasks.graph.fingerprint import Fingerprint, held_print, joined
from gimv.tasks.graph.store import VECTOR_BYTES, Manifest, StoredGraph
from gimv.tasks.sharding import holding
from gimv.tasks.sharding.building import CHANGED
from gimv.tasks.sharding.holding import NO_ROWS
from gimv.tasks.sharding.summary import summarize
from gimv.tasks.sharding.together import kept_by_first, with_graph
from gimv.tasks.system.scratch import Scratch, new_name
from gimv.tasks.worker import attaching
from gimv.tasks.worker.attaching import Introduction

T = TypeVar("T")
MAX_ATTEMPTS = 8


class Shard(NamedTuple):
    host: str
    address: str  # of the worker that acts for it
    rows: Span


class Origin(Protocol):
    """Where rows come from that no host has."""

    def fill(self, source: "ShardedSource", wanted: Mapping[str, Span]) -> None:
        """Write these rows on those workers' hosts, and the per-vertex arrays where they lack.

        The spans ascend. If no host has the per-vertex arrays, all of ``source.hosts`` are named.
        """


class ShardedSource(GraphSource):
    def __init__(self, session: Session, name: str, manifest: Manifest, origin: Origin) -> None:
        super().__init__(name, manifest)
        self.session = session
        self.hosts: list[Host] = []
        self.shards: list[Shard] = []
        self.parts: list[float] = []  # of the load, for each shard
        self.edition = 0  # grows whenever a host's rows change
        self.lock = threading.RLock()  # while it is held, they do not
        self._origin = origin
        self._count = 0  # of shards, at the most
        self._in_doubt = self._unchecked = False
        self._successor: GraphSource | None = None  # once the session has closed
        session.residents.add(self)

    @classmethod
    def open(
        cls, session: Session, manifest: Manifest, origin: Origin, count: int | None = None
    ) -> "ShardedSource":
        """On ``count`` hosts. By default, as many as the options say, or else all."""
        source = cls(session, new_name(), manifest, origin)
        source._count, source._in_doubt = count or session.options.shards or 0, True
        source.mend(session.available_workers(starting=True))
        return source

    def adopt(self, hosts: Sequence[Host], rows: Sequence[Span]) -> None:
        """These hosts have just built those rows."""
        self.hosts, self._count = list(hosts), len(hosts)
        self._settle(rows, is_new=True)

    @property
    def is_divided(self) -> bool:
        """Even if only one host is left now, because mending may spread the rows again."""
        return self._count != 1

    def release(self) -> None:
        if self.session.closed:
            self.hosts = []

    def serves(self, session: Session) -> bool:
        return session is self.session

    def renewed(self, session: Session | None) -> GraphSource:
        if self.renewal:
            return super().renewed(session)
        if session is None:
            raise RunError("the graph was in shards on a cluster that has closed; read it again")
        return ShardedSource.open(session, self.manifest, self._origin)

    def ask(self, question: Callable[[StoredGraph], T]) -> T:
        """Of any one host, so only about the vertices."""
        if self.session.closed:
            return self._after_closing().ask(question)
        return self._surviving(lambda: self._ask(self.hosts[:1], question))[0]

    def ask_each(self, question: Callable[[StoredGraph], T]) -> list[T]:
        if self.session.closed:
            return self._after_closing().ask_each(question)
        return self._surviving(lambda: self._ask(self.hosts, question))

    def together(self, step: Callable[..., T], *arguments: Any) -> list[T]:
        """``step(context, hosts, graph, *arguments)`` on every host at once."""
        return self._surviving(partial(self._together, step, *arguments))

    def keep(self, make: Callable[[StoredGraph], T]) -> Kept[T]:
        """As `ask`, but the answer stays on that host."""
        there = partial(attaching.ask, self.name, make)
        kept = self._surviving(lambda: Kept.made(self.session, self.hosts[0].address, there))
        return kept.remade_by(self, lambda source: source.keep(make))

    def together_kept(self, step: Callable[..., Any], *arguments: Any) -> Kept[Any]:
        """As `together`, but the first host keeps its answer, and none comes here."""

        def attempt() -> Kept[Any]:
            kept: Kept[Any] = Kept.made(self.session, self.hosts[0].address, tuple)
            calls = [(self.name, kept_by_first, kept.name, step, *arguments)] * len(self.hosts)
            together(self.session, self.hosts, step, with_graph, calls)
            return kept

        kept = self._surviving(attempt)
        return kept.remade_by(self, lambda source: source.together_kept(step, *arguments))

    def holder(self) -> str:
        self.mend()
        return self.shards[0].address

    def fetch(self) -> StoredGraph:
        if self.session.closed:
            return self._after_closing().fetch()
        return self._surviving(self._assemble)

    def fingerprint(self) -> Fingerprint:
        if self.session.closed:
            return self._after_closing().fingerprint()
        return self._surviving(self._held_fingerprint)

    def doubt(self) -> None:
        self._in_doubt = True

    def mend(self, present: Sequence[Introduction] | None = None) -> None:
        """Give any rows whose host is no longer ``present`` to others."""
        addresses = {worker.address for worker in present or ()}
        if present and not all(each.address in addresses for each in self.shards):
            self.doubt()
        self._surviving(lambda: None)

    def move(self, parts: Sequence[float]) -> bool:
        """Divide the rows in another ratio, unless a host lacks the room. Return which it was."""
        with self.lock:
            self.mend()
            found = meet_hosts(self.session, workers_of(self.hosts), self.name)
            spare = {host.seen.host: host.seen.spare for host in found}
            rooms = [spare.get(each.host, 0) for each in self.shards]
            if not sharding.fits(self.parts, parts, rooms, shard.arc_bytes(self.manifest)):
                return False
            self._in_doubt = True
            held = {each.address: each.rows for each in self.shards}
            self._arrange(held, self._divide(self.hosts[0], parts))
            self.parts, self._in_doubt = list(parts), False
            return True

    def _surviving(self, work: Callable[[], T]) -> T:
        with self.lock:
            for _ in range(MAX_ATTEMPTS):
                try:
                    if self._in_doubt:
                        call, phase = current_call(), current_call().phases.current
                        call.enter("recovering" if self.edition else phase)
                        self._look_again()
                        call.enter(phase)
                        self._in_doubt = False
                    return work()
                except WorkerError as error:
                    self._in_doubt, last = True, str(error)
                    if not isinstance(error, AmnesiaError):
                        self.session.dismiss(error)
                        warn_of_failure(last)
        raise RunError(f"the graph's shards cannot be reached: {last}")

    def _look_again(self) -> None:
        """A spare host takes a lost one's rows. Without one, the others divide them all anew."""
        if not (workers := self.session.available_workers(starting=False)):
            raise RunError("no worker is left to hold the graph")
        nbytes = shard.arc_bytes(self.manifest) // (len(self.shards) or self._count or 1)
        found = meet_hosts(self.session, workers, self.name, nbytes + _vertex_room(self.manifest))
        held = {host.address: host.seen.rows for host in found if host.seen.rows is not None}
        known = {host.seen.host: host for host in found}
        staying = [known.pop(each.host, None) for each in self.shards]
        spares = sorted(known.values(), key=lambda host: -host.seen.room)
        self._count = self._count or len(spares)
        staying += [None] * (self._count - len(staying)) if None in staying or not staying else []
        chosen = [host or (spares.pop(0) if spares else None) for host in staying]
        self.hosts = hosts = list(filter(None, chosen))

        rows = [each.rows for each in self.shards]
        if not held:
            self._unchecked = True
            self._origin.fill(self, {host.address: NO_ROWS for host in hosts})
            held = dict(zip((host.address for host in hosts), self._ask(hosts, _rows), strict=True))
        if len(hosts) != len(rows):
            informed = next(host for host in found if host.address in held)
            rows = self._divide(informed, [1.0] * len(hosts))
        standing = [(host.seen.host, held.get(host.address)) for host in hosts]
        if self._unchecked or standing != [(each.host, each.rows) for each in self.shards]:
            self._arrange(held, rows)
        self._name_shards(rows)

    def _arrange(self, held: Mapping[str, Span], rows: Sequence[Span]) -> None:
        """Bring each host its new rows, from a worker that has ``held`` them or from the origin."""
        lost = {}
        for host, wanted in zip(self.hosts, rows, strict=True):
            deal = partial(Dealer, self.session, self.name, address=host.address)
            if host.address not in held:
                deal(next(iter(held))).vertices(self.manifest)
            lacking = without([wanted], held.get(host.address, NO_ROWS))
            for giver, theirs in held.items():
                for part in clip(lacking, theirs):
                    deal(giver).rows(part)
                lacking = without(lacking, theirs)
            if lacking:
                lost[host.address] = Span(lacking[0].start, lacking[-1].stop)
        self._unchecked |= bool(lost) or any(host.address not in held for host in self.hosts)
        if lost:
            self._origin.fill(self, lost)
        self._settle(rows, is_new=self._unchecked)

    def _settle(self, rows: Sequence[Span], *, is_new: bool) -> None:
        self.edition += 1
        self.parts = self.parts if len(self.parts) == len(rows) else [1.0] * len(rows)
        self._name_shards(rows)
        task = holding.hold, self.name
        self._gather(self.hosts, [(*task, each, self.edition) for each in rows])
        if is_new and (self.manifest.weight_dtype or self.manifest.self_loops):
            self._together(summarize)
        if is_new and self.renewal and not self._held_fingerprint().matches(self.renewal.expected):
            raise RunError(CHANGED)
        self._unchecked = False

    def _name_shards(self, rows: Sequence[Span]) -> None:
        pairs = zip(self.hosts, rows, strict=True)
        self.shards = [Shard(host.seen.host, host.address, each) for host, each in pairs]

    def _divide(self, host: Host, parts: Sequence[float]) -> list[Span]:
        return self._ask([host], partial(holding.divide, parts))[0]

    def _fingerprint(self) -> Fingerprint:
        return self.fingerprint()

    def _held_fingerprint(self) -> Fingerprint:
        return joined(self.manifest, self._ask(self.hosts, held_print))

    def _together(self, step: Callable[..., T], *arguments: Any) -> list[T]:
        calls = [(self.name, step, *arguments)] * len(self.hosts)
        return together(self.session, self.hosts, step, with_graph, calls)

    def _ask(self, hosts: Sequence[Host], question: Callable[[StoredGraph], T]) -> list[T]:
        return self._gather(hosts, [(attaching.ask, self.name, question)] * len(hosts))

    def _gather(self, hosts: Sequence[Host], tasks: Sequence[Sequence[Any]]) -> list[Any]:
        session, pairs = self.session, zip(hosts, tasks, strict=True)
        asked = {host.address: session.submit("gimv-ask", host.address, *t) for host, t in pairs}
        with as_run_errors():
            return [session.result(future, [address]) for address, future in asked.items()]

    def _assemble(self) -> StoredGraph:
        """A whole copy on this host's disk."""
        first, manifest = self.hosts[:1], self.manifest
        sizes = self._ask(first, array_sizes)[0]
        nbytes = sum(sizes.values()) + VECTOR_BYTES * manifest.vertices
        folder = Scratch.create(new_name(), nbytes, on_disk=True)
        places = [
            (host, self._ask([host], partial(holding.bytes_of_rows, each.rows))[0])
            for host, each in zip(self.hosts, self.shards, strict=True)
        ]

        def read(name: str, host: Host, part: Span) -> HostArray:
            return self._ask([host], partial(array_bytes, name, part))[0]

        for name, size in sizes.items():
            spans = [(host, held[name]) for host, held in places if name in held]
            pieces = (
                read(name, host, part)
                for host, span in spans or [(first[0], Span(0, size))]
                for part in clip(chunks(size, COPY_BYTES), span)
            )
            folder.write(name, pieces)
        return StoredGraph(folder, manifest)

    def _after_closing(self) -> GraphSource:
        with self.lock:
            self._successor = self._successor or self.renewed(None)
            return self._successor


class WholeOrigin:
    """A graph that the client has, or that one host keeps."""

    def __init__(self, whole: GraphSource) -> None:
        self._whole = whole

    def fill(self, source: ShardedSource, wanted: Mapping[str, Span]) -> None:
        for address, rows in wanted.items():
            dealer = Dealer(source.session, source.name, self._whole, address)
            if rows.size:
                dealer.rows(rows)
            else:
                dealer.vertices(source.manifest)


def dealt_out(whole: GraphSource, session: Session) -> GraphSource:
    """In shards if those are asked for, or if no host either has it or has room for a copy."""
    manifest, test = whole.manifest, partial(holding.sees, whole.name, whole.link)
    for attempts_left in reversed(range(MAX_ATTEMPTS)):
        try:
            hosts = choose_hosts(session, shard.arc_bytes(manifest) + _vertex_room(manifest), test)
            break
        except WorkerError as error:
            if not attempts_left:
                raise
            session.dismiss(error)
            warn_of_failure(str(error))
    if not hosts or (not session.options.shards and any(host.seen.passes for host in hosts)):
        return whole
    return ShardedSource.open(session, manifest, WholeOrigin(whole), len(hosts))


def _rows(graph: StoredGraph) -> Span:
    return graph.held_rows


def _vertex_room(manifest: Manifest) -> int:
    return shard.vertex_bytes(manifest) + VECTOR_BYTES * manifest.vertices
