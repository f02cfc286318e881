"""Where the whole of a graph can be had: on the client's host, or on the one that built it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gimv.scheduler.cluster.session import Session
from gimv.scheduler.dashboard.calls import current_call
from gimv.tasks.arrays import DType, HostArray, Span, chunks
from gimv.tasks.errors import RunError, WorkerError
from gimv.tasks.graph.fingerprint import Fingerprint, fingerprint
from gimv.tasks.graph.private_graph import PrivateGraph
from gimv.tasks.graph.store import VECTOR_BYTES, Manifest, StoredGraph
from gimv.tasks.system.mapped import FileLink
from gimv.tasks.system.scratch import Scratch, new_name
from gimv.tasks.worker import attaching
from gimv.tasks.worker.compile_time import with_compile_time

T = TypeVar("T")
COPY_BYTES = 64 << 20  # of a graph, on their way to another host at once


@dataclass(frozen=True)
class Keeper:
    session: Session
    address: str
    anchor: Any  # the future that keeps its copy


@dataclass(frozen=True)
class Renewal:
    """For a graph that only workers have, once they no longer do."""

    again: Callable[[Session | None], "GraphSource"]  # reads the input once more
    expected: Fingerprint


def array_sizes(graph: StoredGraph) -> dict[str, int]:
    return {name: len(graph.open(name, np.uint8)) for name in graph.manifest.arrays}


def array_bytes(name: str, part: Span, graph: StoredGraph) -> HostArray:
    return graph.open(name, np.uint8)[part.slice].copy()


def _ping(graph: StoredGraph) -> None:
    pass


@dataclass(eq=False)
class GraphSource:
    name: str  # of the graph's folder, on every host
    manifest: Manifest
    local: StoredGraph | None = None
    keeper: Keeper | None = None
    link: FileLink | None = None  # if it lies in a file that other hosts may see as well
    renewal: Renewal | None = None
    tiles_at_once: bool = False  # for a benchmark of steady iterations

    @classmethod
    def of(cls, graph: PrivateGraph) -> "GraphSource":
        return cls(graph.folder.name, graph.manifest, StoredGraph.find(graph.folder.name))

    def allow_renewal(self, again: Callable[[Session | None], "GraphSource"]) -> None:
        self.renewal = Renewal(again, self._fingerprint())

    def share(self) -> None:
        """Let the other processes of this host find the graph."""
        if self.local and self.local.private:
            self.local.private.share()
            self.local = StoredGraph(self.local.folder, self.manifest)  # lets the old arrays go

    def release(self) -> None:
        """Move the graph off the GPU that built it, unless the program is ending."""
        if self.local and self.local.private and threading.main_thread().is_alive():
            with suppress(RunError):  # whoever uses it next is told
                self.local.private.clear()

    def serves(self, session: Session) -> bool:
        return bool(self.local or (self.keeper and self.keeper.session is session))

    def renewed(self, session: Session | None) -> "GraphSource":
        """The same graph, built again. Sessions that this source serves go on using it."""
        assert self.renewal is not None
        graph_source = self.renewal.again(session)
        if not graph_source._fingerprint().matches(self.renewal.expected):
            raise RunError("the workers no longer have the graph, and its input now gives another")
        graph_source.renewal = self.renewal
        return graph_source

    def ask(self, question: Callable[[StoredGraph], T]) -> T:
        """Answer a question about the graph where the graph is. One that is lost is built again."""
        for _ in range(2):
            if not self.local and (not self.keeper or self.keeper.session.closed):
                self._replace_lost(None)
            if self.local:
                return question(self.local)
            assert self.keeper is not None
            try:
                return self._ask_keeper(question)
            except WorkerError as error:
                lost = str(error)
                self._replace_lost(self.keeper.session)
        raise RunError(f"the graph cannot be reached: {lost}")

    def ask_each(self, question: Callable[[StoredGraph], T]) -> list[T]:
        """Of every shard, in the order of their rows. A whole graph is one."""
        return [self.ask(question)]

    def fingerprint(self) -> Fingerprint:
        return self.ask(fingerprint)

    def holder(self) -> str | None:
        """A worker that has the graph, unless this host does."""
        self.ask(_ping)
        return self.keeper.address if self.keeper else None

    def array(self, name: str, dtype: DType) -> HostArray:
        if self.local:
            return self.local.open(name, dtype)
        data = np.empty(self.ask(array_sizes)[name], np.uint8)
        for part in chunks(len(data), COPY_BYTES):
            data[part.slice] = self.ask(partial(array_bytes, name, part))
        return data.view(dtype)

    def fetch(self) -> StoredGraph:
        """The graph on this host. From another, that is a copy for as long as the caller has it."""
        self.ask(_ping)
        if self.local:
            return self.local
        sizes = self.ask(array_sizes)
        nbytes = sum(sizes.values()) + VECTOR_BYTES * self.manifest.vertices
        folder = Scratch.create(new_name(), nbytes, on_disk=True)
        for name, size in sizes.items():
            parts = chunks(size, COPY_BYTES)
            folder.write(name, (self.ask(partial(array_bytes, name, part)) for part in parts))
        return StoredGraph(folder, self.manifest)

    def _replace_lost(self, session: Session | None) -> None:
        fresh = self.renewed(session)
        self.name, self.local, self.keeper = fresh.name, fresh.local, fresh.keeper

    def _fingerprint(self) -> Fingerprint:
        return fingerprint(self.local) if self.local else self._ask_keeper(fingerprint)

    def _ask_keeper(self, question: Callable[[StoredGraph], T]) -> T:
        assert self.keeper is not None
        session, address = self.keeper.session, self.keeper.address
        task = with_compile_time, attaching.ask, self.name, question
        asked = session.submit("gimv-ask", address, *task)
        answer, compile_seconds = session.result(asked, [address])
        current_call().phases.compiled(address, compile_seconds)
        return answer  # type: ignore[no-any-return]
